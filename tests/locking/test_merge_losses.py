"""Every change of either side survives a merge or is named, and a resolved hunk stays resolved."""

import random
import re
import shutil
import tomllib

import pytest
from support import graphs
from support.branches import commit_in, merge
from support.compiling import uv
from support.uv_projects import assert_uv_is_content, pyproject

FILES = ["requirements/cpu.txt", "pylock.cpu.toml", "uv.lock"]
NAMES = ["alpha", "beta", "gamma", "omega"]


class Team:
    """A committed project at version 1 of everything, in one format of lock."""

    def __init__(self, project, index, file, lines=NAMES, settings=""):
        self.project, self.file = project, file
        for name in NAMES:
            index.add(f"{name} 1")
        project.write("pyproject.toml", pyproject(lines, settings))
        project.configure(f'[targets.cpu]\noutput = "{file}"\ninputs = ["pyproject.toml"]')
        project.lock()
        project.commit()
        project.git("branch", "--move", "ours")
        for name in NAMES:
            index.add_versions(name, "2", "3", "4")

    def conflict(self, ours, theirs):
        assert not merge(self.project, *(self.bump(*each.split()) for each in (ours, theirs)))

    def bump(self, *pins):
        options = [f"-P{pin}" for pin in pins]
        if self.file == "uv.lock":
            return lambda: uv(self.project, f"lock {' '.join(options)}")
        return lambda: self.project.lock(*options)

    def releases(self, revision=None):
        """Each package with its version, or with its commit."""
        project = self.project
        text = (
            project.git("show", f"{revision}:{self.file}") if revision else project.read(self.file)
        )
        if self.file.endswith(".txt"):
            return set(re.findall(r"^(\w+)(?:==| @ git.*@)([\w.]+)", text, re.MULTILINE))
        document, found = tomllib.loads(text), set()
        for each in document.get("package") or document["packages"]:
            commit = re.search(r"\b[0-9a-f]{40}\b", str([each.get("source"), each.get("vcs")]))
            found.add((each["name"], commit[0] if commit else each["version"]))
        return found - {("app", "1")}

    def resolve_first_hunks(self, package, side):
        """Settle the conflicts about one package for a side, as in an editor."""

        def settle(hunk):
            is_its = re.findall("|".join(NAMES), hunk.string[: hunk.end()])[-1] == package
            return hunk[side] if is_its else hunk[0]

        pattern = r"(?s)<{7} .*?\n(?P<ours>.*?)={7}\n(?P<theirs>.*?)>{7} .*?\n"
        self.project.write(
            self.file, re.sub(pattern, settle, self.project.read(self.file)).encode()
        )


@pytest.mark.parametrize("file", FILES)
def test_a_hunk_that_was_resolved_by_hand_stays_resolved(project, index, file):
    team = Team(project, index, file)
    team.conflict("alpha==2 omega==2", "alpha==3 omega==3")
    team.resolve_first_hunks("alpha", "ours")
    assert "<<<<<<<" in project.read(file)

    run = project.plan()

    assert team.releases() >= {("alpha", "2"), ("omega", "3")}
    assert run.json["merged"][0]["reason"] == "the file was resolved that way"
    project.lock("-P", "omega==1")
    project.lock()
    assert team.releases() >= {("alpha", "2"), ("omega", "1")}


def test_so_does_the_only_one_though_that_leaves_our_side_whole(project, index):
    team = Team(project, index, FILES[0])
    team.conflict("alpha==2", "alpha==3")
    team.resolve_first_hunks("alpha", "ours")

    project.lock()

    assert ("alpha", "2") in team.releases()


@pytest.mark.parametrize("file", FILES[::2])
@pytest.mark.parametrize("how", ["-merge", "conflict-marker-size=12", "--ours", "--theirs"])
@pytest.mark.sampled
def test_the_index_says_that_a_merge_is_open(project, index, file, how):
    project.write(".gitattributes", "" if how.startswith("--") else f"{file} {how}")
    team = Team(project, index, file)
    team.conflict("alpha==2 gamma==2", "alpha==3 omega==2")
    if how.startswith("--"):
        project.git("checkout", how, file)

    project.lock()

    assert team.releases() == {("alpha", "3"), ("beta", "1"), ("gamma", "2"), ("omega", "2")}
    assert project.check().codes == []


def test_no_other_verb_writes_over_a_side_that_is_yet_to_be_merged(project, index):
    project.write(".gitattributes", "*.txt -merge")
    Team(project, index, FILES[0]).conflict("alpha==2", "omega==2")
    before = project.read(FILES[0])

    assert "run `lockmatrix lock` first" in project.run("refresh", "--no-probes", expect=2).err
    assert project.read(FILES[0]) == before


@pytest.mark.parametrize("markers_taken", [0, 3], ids=["every hunk", "one hunk"])
def test_a_file_that_was_resolved_to_no_lock_is_left_as_it_is(project, index, markers_taken):
    Team(project, index, FILES[0]).conflict("alpha==2 omega==2", "alpha==3 omega==3")
    text = re.sub(r"(?m)^[<=>]{7}.*\n", "", project.read(FILES[0]), count=markers_taken)
    project.write(FILES[0], text.encode())

    assert "`alpha` is also pinned at" in project.refused(status=2).err


def test_so_is_one_with_a_typed_version_that_its_files_do_not_have(project, index):
    Team(project, index, FILES[1]).conflict("alpha==2 omega==2", "alpha==3 omega==3")
    project.write(FILES[1], project.read(FILES[1]).replace('version = "2"', 'version = "4"', 1))

    assert "mend your edit" in project.refused(status=2).err


OUTSIDE = '[dependency-groups]\ndev = ["gamma"]'


def test_a_uv_lock_keeps_the_upgrades_that_no_target_has(project, index):
    team = Team(project, index, "uv.lock", ["alpha", "omega; os_name == 'nt'"], OUTSIDE)
    team.conflict("alpha==2", "alpha==3 gamma==2 omega==3")

    rows = project.plan().json["merged"]

    assert team.releases() == {("alpha", "3"), ("gamma", "2"), ("omega", "3")}
    assert [(row["target"], row["package"], row["reason"]) for row in rows[1:]] == [
        ("uv.lock", "gamma", "their side moved it"),
        ("uv.lock", "omega", "their side moved it"),
    ]
    assert_uv_is_content(project)


def test_and_names_one_that_does_not_fit(project, index):
    team = Team(project, index, "uv.lock", ["alpha"], OUTSIDE)
    index.add("gamma 5", "alpha<3")
    team.conflict("alpha==3", "alpha==2 gamma==5")

    row = project.plan().json["merged"][-1]

    assert ("alpha", "3") in team.releases()
    assert (row["theirs"], row["reason"]) == ("5", "5 does not fit the merged inputs and pins")


def test_a_choice_by_hand_wins_there_too(project, index):
    team = Team(project, index, "uv.lock", ["alpha"], OUTSIDE)
    index.add("gamma 5", "alpha<3")
    index.add("gamma 6")
    team.conflict("alpha==2 gamma==5", "alpha==3 gamma==6")
    team.resolve_first_hunks("gamma", "ours")

    assert "3 does not fit" in project.lock().out
    assert team.releases() == {("alpha", "2"), ("gamma", "5")}


def test_their_commit_survives_a_change_of_branch(project, index, tmp_path):
    folder = tmp_path / "forked"
    team = Team(project, index, "uv.lock", ["alpha", f"forked @ git+{commit_in(project, folder)}"])
    before = team.releases()

    def theirs():
        project.edit("pyproject.toml", f"{folder.as_uri()}", f"{folder.as_uri()}@main")
        team.bump("alpha==3")()

    assert not merge(project, team.bump("alpha==2"), theirs)
    commit_in(project, folder, "# later")

    project.lock()

    assert team.releases() == before - {("alpha", "1")} | {("alpha", "3")}


def test_a_file_that_was_replaced_since_their_side_locked_it_is_refused(project, index, tmp_path):
    Team(project, index, "uv.lock").conflict("alpha==2", "alpha==3 omega==2")
    index.add("omega 2", files={"omega/other.py": ""})
    shutil.rmtree(tmp_path / "cache")

    assert "omega" in project.refused(status=2).err


def test_a_sides_new_hashes_survive(project, index):
    team = Team(project, index, FILES[0])
    index.add("omega 1", tag="py2.py3-none-any")
    team.conflict("alpha==2", "alpha==3 omega==1")

    project.lock()

    assert len(project.hashes("cpu", "omega")) == 2


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("seed", graphs.seeds([1, 7], [0, *range(2, 7), *range(8, 60)]))
def test_random_changes_survive_or_are_named(project, index, tmp_path, file, seed):
    dice = random.Random(seed)
    repository = commit_in(project, tmp_path / "forked")
    index.add_versions("split", "1", "11")
    lines = [*NAMES[:2], "omega; os_name == 'nt'", f"forked @ git+{repository}@main"]
    lines += ["split<10; os_name == 'nt'", "split>10; os_name != 'nt'"]
    project.write(".gitattributes", f"{file} {dice.choice(['-merge', 'text', 'text'])}")
    team = Team(project, index, file, lines, OUTSIDE)
    index.add("beta 5", "alpha<3")
    index.add("gamma 5", "alpha<4")
    index.add_versions("extra", "1", "2")
    index.add("alpha 0.5", "extra")

    def change():
        for name in dice.sample(sorted({name for name, _ in team.releases()}), 3):
            if name == "forked":
                commit_in(project, tmp_path / "forked", f"# {dice.random()}")
            elif name == "split":
                index.add(f"split {dice.choice([1, 11]) + dice.random():.3f}")
            bound = {"alpha": ["==0.5", "==2"], "beta": ["==2", "==5"]}.get(name, ["", "<3"])
            team.bump(name + dice.choice([""] if name in ("forked", "split") else bound))()
        project.write(f"{dice.random()}.md", "")

    is_clean = merge(project, change, change, dice.choice(["merge", "diff3"]))
    sides = ("ours~", "theirs") if is_clean else ("ours", "theirs")
    base = team.releases("theirs~")
    moves = (team.releases(sides[0]) | team.releases(sides[1])) - base
    undone = base - (team.releases(sides[0]) & team.releases(sides[1]))

    if is_clean and project.read(file).count('\nname = "extra"') > 1:
        # git has kept the entry that each side added, and uv cannot read that either.
        assert "`extra`" in project.refused(status=2).err
        return
    report = project.plan().json

    rows = [(r["package"], r[side]) for r in report["merged"] for side in ("ours", "theirs")]
    rows += [(change["package"], change["old"]) for change in report["changes"]]
    named = {(name, release.rpartition("@")[2]) for name, release in rows if release}
    assert moves - team.releases() <= named
    assert not undone & team.releases()
    for name, release in moves - team.releases():
        has_rival = len([move for move in moves if move[0] == name]) > 1
        assert has_rival or name == "extra", (name, release)  # which only one `alpha` needs
    assert project.check().status == 0
