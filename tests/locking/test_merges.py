"""Two branches change the locks, and git merges them."""

import random

import pytest
from packaging.requirements import Requirement
from support import graphs
from support.branches import merge
from support.torches import publish

FORMATS = ["requirements/{target}.txt", "pylock.{target}.toml"]
INPUT = "alpha\n\nbeta\n\ngamma\n\nomega\n"


@pytest.fixture
def team(project, index):
    """A project at version 1 of everything, though there are newer ones."""
    for name in ("alpha", "beta", "gamma", "omega", "tiny"):
        index.add(f"{name} 1", *(["tiny"] if name == "gamma" else []))

    def start(config=""):
        project.configure(config, cpu=INPUT)
        project.lock()
        project.commit()
        project.git("branch", "--move", "ours")
        for name in ("alpha", "beta", "omega", "tiny", "added", "more"):
            index.add_versions(name, "2", "3")
        return project

    return start


def bump(project, *requirements):
    return lambda: project.lock(*(f"-P{each}" for each in requirements))


def edit(project, old, new, file="requirements/cpu.in"):
    def change():
        project.edit(file, old, new)
        project.lock()

    return change


def chosen(run):
    return {c["package"]: (c["ours"], c["theirs"], c["chosen"]) for c in run.json["merged"]}


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("kind", ["bumps", "input lines", "addition and removal"])
def test_unrelated_changes_merge_into_the_lock_that_both_would_make(team, output, kind):
    project = team(f'output = "{output}"')
    changes = {
        "bumps": (bump(project, "alpha"), bump(project, "beta")),
        "input lines": (edit(project, "alpha", "alpha>=2"), edit(project, "omega", "omega==3")),
        "addition and removal": (
            edit(project, "alpha", "added\nalpha"),
            edit(project, "gamma", ""),
        ),
    }

    assert merge(project, *changes[kind])

    assert project.check().codes == []
    assert project.plan().json["files"] == []


@pytest.mark.parametrize("output", FORMATS)
def test_both_sides_may_give_a_package_its_first_dependent(team, index, output):
    project = team(f'output = "{output}"')
    index.add("alpha 4", "beta")
    index.add("omega 4", "beta")
    bump_and_removal = edit(project, "alpha\n\nbeta", "alpha==4")
    merge(project, bump_and_removal, bump(project, "omega"))

    project.lock()

    assert project.check().codes == []
    pins = project.pins("cpu", output.format(target="cpu"))
    assert pins.items() >= {"alpha": "4", "beta": "1", "omega": "4"}.items()


def test_a_package_and_its_dependency_merge_if_they_fit(team, index):
    project = team()
    index.add("gamma 2", "tiny<3")
    assert merge(project, bump(project, "gamma"), bump(project, "tiny==2"))
    assert project.check().codes == []


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("needs", [["tiny<3"], ["tiny", 'tiny<3; extra == "fast"']])
def test_a_clean_merge_of_pins_that_do_not_fit_is_found_offline(team, index, output, needs):
    project = team(f'output = "{output}"')
    index.add("gamma 2", *needs)
    assert merge(project, edit(project, "gamma", "gamma[fast]==2"), bump(project, "tiny"))
    index.failure = 503

    [finding] = project.check().json["findings"]

    assert finding["code"] == "stale-lock"
    assert finding["message"] == "`gamma==2` needs `tiny<3`, and the lock has `tiny==3`"
    index.failure = None
    assert project.plan().moves == {("cpu", "tiny"): ("3", "2")}
    assert project.check().codes == []


def test_needs_follow_the_extras_that_other_packages_ask_for(project, index):
    index.add("tiny 1")
    index.add(
        "lib 1", "tiny", 'lib[b]; extra == "a"', 'tiny<2; extra == "b"', 'tiny>5; extra == "c"'
    )
    index.add("app 1", "lib")
    project.configure(cpu="app")
    project.lock()
    index.add("app 2", "lib[a]")

    project.lock("-P", "app")

    assert "# needs lib[a]\n" in project.read("requirements/cpu.txt")
    assert "# needs tiny<2\n" in project.read("requirements/cpu.txt")


def test_an_override_is_no_unmet_need(project, index):
    index.add_versions("tiny", "1", "2")
    index.add("app 1", "tiny<2")
    project.configure('overrides = ["forced.txt"]', cpu="app")
    project.write("forced.txt", "tiny==2")
    project.lock()
    assert project.check().codes == []


def test_a_pin_that_was_locked_for_another_python_is_not_trusted(team):
    project = team()
    another_python = edit(
        project, "[targets.cpu]", '[targets.cpu]\npython = "3.10"', "lockmatrix.toml"
    )
    old = project.read("requirements/cpu.txt")
    another_python()
    new = project.read("requirements/cpu.txt")
    project.write("requirements/cpu.txt", new.split("omega==")[0] + old[old.index("omega==") :])

    assert [each["package"] for each in project.check().findings("edited-lock")] == [
        "omega",
        "tiny",
    ]


def test_a_package_that_one_side_adds_and_the_other_excludes_is_found(team, index):
    project = team()
    index.add("omega 4", "more")
    exclusion = edit(
        project, "[targets.cpu]", '[targets.cpu]\nexclude = ["more"]', "lockmatrix.toml"
    )
    assert merge(project, exclusion, bump(project, "omega"))
    assert [each["package"] for each in project.check().findings("stale-lock")] == ["more"]


def test_packages_that_only_need_each_other_after_a_merge_are_found(team, index):
    index.add("alpha 1", "p1")
    index.add("omega 1", "r1")
    index.add("p1 1", "r1")
    index.add("r1 1", "p1")
    project = team()
    assert merge(project, edit(project, "alpha", ""), edit(project, "omega", ""))
    assert {each["package"] for each in project.check().findings("stale-lock")} == {"p1", "r1"}


def test_deleting_what_only_a_provided_torch_needs_is_found(project, index, vendor):
    publish(index, vendor)
    project.configure('torch.provided = "2.13.0"\nhashes = false', cpu="torch")
    project.lock()
    project.write("requirements/cpu.txt", project.read("requirements/cpu.txt").split("sympy==")[0])
    assert [each["package"] for each in project.check().findings("edited-lock")] == ["sympy"]


@pytest.mark.parametrize("output", FORMATS)
def test_lock_finishes_a_merge_with_both_sides_moves(team, output):
    project = team(f'output = "{output}"')
    assert not merge(project, bump(project, "alpha==2", "beta==2"), bump(project, "alpha", "omega"))
    assert "`lockmatrix lock` does that" in project.run("check", expect=2).err

    run = project.plan()

    assert chosen(run) == {
        "alpha": ("2", "3", "3"),
        "beta": ("2", "1", "2"),
        "omega": ("1", "3", "3"),
    }
    assert run.json["merged"][0]["reason"] == "both sides moved it; this is the newer"
    text = project.run("diff", "ours~").out
    assert [line.split()[:4:3] for line in text.splitlines()[-3:]] == [
        ["alpha", "3"],
        ["beta", "2"],
        ["omega", "3"],
    ]
    assert project.check().codes == []


@pytest.mark.parametrize(
    ("style", "is_open", "kept"),
    [("merge", True, "0.5"), ("diff3", False, "0.5"), ("merge", False, "1")],
)
def test_a_downgrade_is_kept_wherever_the_base_is_known(team, index, style, is_open, kept):
    project = team()
    index.add("alpha 0.5")
    assert not merge(project, edit(project, "alpha", "alpha<9"), bump(project, "alpha==0.5"), style)
    if not is_open:
        project.commit()

    out = project.lock().out

    assert project.pins("cpu")["alpha"] == kept
    assert ("their side moved it" if kept == "0.5" else "nothing tells which side") in out
    assert "git add requirements/cpu.txt" in out


def test_a_sides_move_that_cannot_be_kept_is_reported(team, index):
    project = team()
    index.add("omega 4", "alpha==2")
    index.add("alpha 4", "omega<4")
    assert not merge(project, bump(project, "omega==4"), bump(project, "alpha==4"))

    run = project.plan()

    assert run.moves == {("cpu", "omega"): ("4", "3")}
    assert run.reasons["cpu", "omega"] == "alpha 4 needs omega<4"
    assert project.check().codes == []


def test_a_pin_that_one_side_had_to_move_does_not_undo_the_others_bump(team, index):
    project = team()
    index.add("beta 4", "added==2")
    index.add("omega 4", "added>=2")
    assert not merge(project, bump(project, "beta==4"), bump(project, "omega==4"))

    assert chosen(project.plan())["added"] == ("2", "3", "2")
    assert project.pins("cpu").items() >= {"beta": "4", "omega": "4"}.items()


@pytest.mark.parametrize(
    ("before", "after"),
    [('exclude = ["more"]', ""), ("no-deps = true", ""), ("#", 'no-build = ["omega"]')],
)
def test_a_bump_that_was_made_under_other_settings_does_not_pass(team, index, before, after):
    project = team(before)
    index.add("omega 4", "more")
    merge(project, edit(project, before, after, "lockmatrix.toml"), bump(project, "omega"))
    assert project.check().status != 0

    project.lock()

    assert project.pins("cpu").items() >= {"omega": "4", "more": "3"}.items()
    assert project.check().codes == []


def test_nor_does_one_that_was_made_without_an_extra(team, index):
    index.add("alpha 1", "tiny")
    project = team()
    index.add("alpha 4", "tiny[fast]")
    index.add("tiny 4", 'more; extra == "fast"')
    merge(project, bump(project, "alpha"), bump(project, "tiny"))
    assert project.check().status != 0

    project.lock()

    assert project.pins("cpu").items() >= {"alpha": "4", "tiny": "4", "more": "3"}.items()


def test_a_pin_that_is_pasted_from_a_siblings_lock_is_found(project, index):
    index.add("app 1", "tiny")
    index.add_versions("tiny", "1")
    index.add("six 1")
    project.configure('accelerator = "cpu"', one="six", other="app")
    project.lock()
    pasted = "tiny==" + project.read("requirements/other.txt").split("tiny==")[1]
    project.write("requirements/one.txt", project.read("requirements/one.txt") + pasted)
    assert [each["package"] for each in project.check().findings("stale-lock")] == ["tiny"]


def test_a_lock_that_merged_cleanly_keeps_the_same_move_as_one_that_did_not(project, index):
    index.add("zed 1", "base")
    index.add_versions("base", "1")
    index.add("six 1")
    project.configure('accelerator = "cpu"', one="zed\nsix", other="zed")
    project.lock()
    project.commit()
    project.git("branch", "--move", "ours")
    index.add("zed 2", "base<2")
    index.add("base 2")
    index.add_versions("six", "2", "3")
    assert not merge(project, bump(project, "zed", "six==2"), bump(project, "base", "six==3"))

    project.lock()

    assert project.pins("other") == {"base": "1", "zed": "2"}
    assert project.pins("one") == {"base": "1", "six": "3", "zed": "2"}


@pytest.mark.parametrize("output", FORMATS)
def test_a_lock_that_has_both_sides_pins_of_one_package_is_refused(team, output):
    project = team(f'output = "{output}"')
    file = output.format(target="cpu")
    old = project.read(file)
    project.lock("-P", "tiny")
    start = old.rindex("[[packages]]" if file.endswith(".toml") else "tiny==")
    project.write(file, project.read(file) + old[start:])

    assert "`tiny` is also pinned at" in project.run("check", expect=2).err


def test_a_half_merged_input_or_broken_markers_change_nothing(team):
    project = team()
    assert not merge(
        project, edit(project, "alpha", "alpha==2"), edit(project, "alpha", "alpha==3")
    )
    assert "requirements/cpu.in:1: a git conflict marker" in project.refused(status=2).err

    project.write("requirements/cpu.in", INPUT)
    project.commit()
    project.edit("requirements/cpu.txt", "=======\n", "")
    assert "missing or out of place" in project.refused(status=2).err


def input_text(roots):
    """Each package has a place of its own, so that git merges the lines on different ones."""
    return "".join(f"# {name}\n{roots.get(name, '')}\n\n" for name in graphs.NAMES)


def with_one_change(dice, roots, name):
    changed = {**roots, name: graphs.requirement(dice, name)}
    if name in roots and dice.random() < 0.5:
        del changed[name]
    return changed


def two_changes(dice):
    """A graph, inputs, and two edits of them that can each be locked; then both edits at once."""
    while True:
        graph = graphs.random_graph(dice)
        base = {name: Requirement(name) for name in dice.sample(graphs.NAMES, 3)}
        one, other = dice.sample(graphs.NAMES, 2)
        ours, theirs = with_one_change(dice, base, one), with_one_change(dice, base, other)
        both = {name: line for name, line in ours.items() if name != other}
        both.update({other: theirs[other]} if other in theirs else {})
        is_possible = all(graphs.solutions(graph, each.values()) for each in (base, ours, theirs))
        if is_possible and base not in (ours, theirs):
            return graph, base, ours, theirs, both


@pytest.mark.parametrize("output", FORMATS)
@pytest.mark.parametrize("seed", graphs.seeds(range(3), range(3, 200)))
def test_any_merge_passes_only_if_it_fits_and_lock_mends_it(project, index, output, seed):
    graph, base, ours, theirs, both = two_changes(random.Random(seed))
    answers = graphs.solutions(graph, both.values())
    graphs.publish(index, graph)
    project.configure(f'output = "{output}"', cpu=input_text(base))
    project.lock()
    project.commit()
    project.git("branch", "--move", "ours")
    file = output.format(target="cpu")
    changes = [edit(project, input_text(base), input_text(each)) for each in (ours, theirs)]

    if merge(project, *changes):
        assert (project.check().status == 0) == (project.pins("cpu", file) in answers)
    project.run("lock", expect=0 if answers else 1)

    if answers:
        assert project.pins("cpu", file) in answers
        assert project.check().codes == []


@pytest.fixture
def uv_team(project, index):
    for name in ("alpha", "beta"):
        index.add(f"{name} 1")
    project.write(
        "pyproject.toml",
        '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.10"\n'
        'dependencies = ["alpha", "beta"]\n',
    )
    project.configure('[targets.cpu]\noutput = "uv.lock"')
    project.lock()
    project.commit()
    project.git("branch", "--move", "ours")
    return project


def test_a_clean_merge_of_a_uv_lock_is_judged_online(uv_team, index):
    project = uv_team
    index.add("alpha 2", "beta<3")
    index.add_versions("beta", "2", "3")
    assert merge(project, bump(project, "alpha"), bump(project, "beta"))

    [finding] = project.check("--online").json["findings"]

    assert (finding["code"], finding["package"]) == ("conflict", "beta")
    project.lock("-P", "beta")
    assert project.check("--online").codes == []


def test_a_half_merged_uv_lock_is_finished_by_uv(uv_team, index):
    project = uv_team
    for name in ("alpha", "beta"):
        index.add_versions(name, "3", "4")
    index.add_versions("added", "1", "2")
    index.add("alpha 2", "added==1")
    index.add("beta 2", "added")
    assert not merge(project, bump(project, "alpha==2"), bump(project, "beta==2"))

    choices = chosen(project.plan())

    assert choices == {"added": ("1", "2", "1"), "alpha": ("2", "1", "2"), "beta": ("1", "2", "2")}
    assert project.check().codes == []
