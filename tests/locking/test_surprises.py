"""Forced moves stay near, layers are solved with their bases, and groups move together."""

import pytest
from packaging.version import Version

from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_states
from lockmatrix.locking.nearness import by_nearness
from lockmatrix.system.files import Files
from lockmatrix.upgrade.holds import layers_under

TOGETHER = '[[rules]]\ntogether = ["kernels", "cubins"]\nreason = "they abort at import"\n'


def test_nearness_goes_by_leading_numbers_and_then_upwards():
    order = list(map(Version, ["2.61.1", "2.62.0", "2.70.0", "2.60.0", "2.0", "3.0.0", "1.9.0"]))
    assert by_nearness(sorted(order), Version("2.61.0")) == order


def test_a_vanished_pin_takes_its_neighbour_and_not_a_siblings_ancient_version(project, index):
    index.add_versions("six", "0.1.0", "2.59.0", "2.60.0", "2.61.0", "3.0.0")
    project.configure(cpu="six", cuda="six")
    project.seed("requirements/cpu.txt", "six==2.61.0")
    project.seed("requirements/cuda.txt", "six==0.1.0")
    project.lock()
    index.remove("six 2.61.0")
    project.forget_pages()

    assert project.plan().moves == {("cpu", "six"): ("2.61.0", "2.60.0")}


def test_an_edit_takes_the_release_that_moves_no_other_pin(project, index, resolver):
    index.add_versions("b", "1.0", "2.0")
    index.add_versions("c", "1.0", "2.0")
    index.add_versions("a", "1.0", "2.0")
    index.add("a 3.0", "b>1")
    index.add("a 4.0", "c>1")
    project.configure(resolver, cpu="a>1\nb\nc")
    project.seed("requirements/cpu.txt", "a==1.0\nb==1.0\nc==1.0")

    assert project.plan().moves == {("cpu", "a"): ("1.0", "2.0")}


def test_the_nearest_release_that_fits_is_found_among_many(project, index):
    for version in range(1, 20):
        index.add(f"a {version}", *(["gone"] if 1 < version < 7 else []))
    project.configure(cpu="a>1")
    project.seed("requirements/cpu.txt", "a==1")

    assert project.plan().moves == {("cpu", "a"): ("1", "7")}


def test_a_bound_on_a_dependency_does_not_send_its_dependent_back_to_do_without(project, index):
    index.add("app 0.1")
    index.add("app 1", "lib")
    index.add("lib 1", "tiny")
    index.add("lib 2", "tiny>=2")
    index.add_versions("tiny", "1", "2")
    project.configure(cpu="app\n-c floors.txt")
    project.write("requirements/floors.txt", "lib>=2")
    project.seed("requirements/cpu.txt", "app==1\nlib==1\ntiny==1")

    project.lock()

    assert project.pins("cpu") == {"app": "1", "lib": "2", "tiny": "2"}


@pytest.mark.parametrize("layer", ["a<2", "tool"])
def test_a_base_makes_room_for_its_layer(project, index, layer):
    index.add_versions("a", "1.0", *(f"2.{minor}" for minor in range(40)))
    index.add("tool 1", "a<2")
    project.configure(cpu="a", cuda=f"-c cpu.txt\n{layer}")
    project.seed("requirements/cpu.txt", "a==2.39")

    run = project.plan()

    assert project.pins("cpu")["a"] == project.pins("cuda")["a"] == "1.0"
    assert "`cuda` is layered on this lock" in run.reasons["cpu", "a"]
    assert "cuda" not in project.read("requirements/cpu.txt")
    assert project.plan("--upgrade").json["files"] == []


def test_a_base_that_is_not_being_locked_stays(project, index):
    index.add_versions("a", "1", "2")
    project.configure(cpu="a", cuda="-c cpu.txt\na")
    project.lock()
    project.write("requirements/cuda.in", "-c cpu.txt\na<2")

    assert "no version of `a`" in project.refused("-t", "cuda").out


def test_a_package_that_a_base_gains_comes_at_its_layers_version(project, index):
    index.add_versions("a", "1")
    index.add("b 1")
    project.configure(cpu="b", cuda="-c cpu.txt\na")
    project.lock()
    index.add("a 2")
    project.write("requirements/cpu.in", "a\nb")

    assert project.plan().moves == {("cpu", "a"): (None, "1")}


@pytest.fixture
def group(project, index):
    index.add_versions("kernels", "1", "2", "3", "4")
    index.add_versions("cubins", "1+x", "2+x", "3+x")
    project.configure(TOGETHER, cpu="kernels\ncubins")
    project.seed("requirements/cpu.txt", "kernels==1\ncubins==1+x")
    return project


def test_check_holds_a_group_and_lock_mends_it(group):
    group.seed("requirements/cpu.txt", "kernels==2\ncubins==1+x")
    [finding] = group.check().json["findings"]
    assert (finding["code"], finding["package"]) == ("broken-rule", "cubins")
    assert "lockmatrix.toml:3" in finding["message"]
    assert "they abort at import" in finding["message"]

    run = group.plan()

    assert run.moves == {("cpu", "cubins"): ("1+x", "2+x")}
    assert run.reasons["cpu", "cubins"] == "a rule holds it to the version of kernels"
    assert "holds it to the version of cubins" in group.run("why", "kernels").out


@pytest.mark.parametrize(
    ("arguments", "version"),
    [([], "1"), (["-P", "kernels"], "3"), (["-P", "kernels==2"], "2"), (["--upgrade"], "3")],
)
def test_a_group_moves_as_one_to_a_version_that_all_have(group, arguments, version):
    group.lock(*arguments)
    assert group.pins("cpu") == {"kernels": version, "cubins": f"{version}+x"}


@pytest.mark.parametrize(("needs", "status"), [("cubins", 0), ("cubins<20", 1)])
def test_a_group_with_many_releases_takes_few_runs(project, index, needs, status):
    for name in ("kernels", "cubins"):
        index.add_versions(name, *map(str, range(1, 65)))
    index.add("app 2", "kernels==60", needs)
    project.configure(TOGETHER, cpu="app")
    project.seed("requirements/cpu.txt", "app==2\nkernels==1\ncubins==1")

    assert project.run("lock", "-v", expect=status).err.count(" pip compile requirements.in") < 48


def test_a_group_that_cannot_meet_names_the_rule_and_the_line(group):
    group.write("requirements/cpu.in", "kernels==3\ncubins<3")
    out = group.refused().out
    assert "they abort at import" in out
    assert "requirements/cpu.in:" in out


def test_refresh_keeps_a_group_together_through_the_cooldown_and_a_hold(project, index):
    index.add_versions("kernels", "1", "2", "3")
    index.add_versions("cubins", "1", "2")
    index.add("cubins 3", uploaded="2999-01-01T00:00:00Z")
    code = "import os, cubins; assert cubins.__version__ in os.environ['GOOD']"
    config = f'cooldown = "7 days"\n{TOGETHER}[commands]\nsmoke = ["python", "-c", "{code}"]'
    project.configure(config, cpu="kernels\ncubins")
    project.lock("-P", "kernels==1")

    for good, version in [("1", "1"), ("123", "2")]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GOOD", good)
            project.run("refresh", "--probe", "smoke")
        assert project.pins("cpu") == {"kernels": version, "cubins": version}


def test_a_group_is_kept_in_a_uv_lock(project, index):
    index.add_versions("kernels", "1", "2", "3")
    index.add_versions("cubins", "1", "2")
    project.write(
        "pyproject.toml",
        '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.10"\n'
        'dependencies = ["kernels", "cubins"]\n',
    )
    project.configure(f'{TOGETHER}[targets.cpu]\noutput = "uv.lock"')

    assert project.plan().moves == {("cpu", name): (None, "2") for name in ("kernels", "cubins")}


def test_the_bases_of_densely_layered_locks_are_each_visited_once(project):
    """Following every path through these would take 2 ** 24 steps."""
    names = [f"t{number}" for number in range(26)]
    inputs = {
        name: "".join(f"-c {base}.txt\n" for base in names[:place])
        for place, name in enumerate(names)
    }
    project.configure('accelerator = "cpu"', **inputs)
    states = read_states(load_project(project.root), Files(project.root))

    assert layers_under("t25", {state.target.name: state for state in states}) == tuple(names)
