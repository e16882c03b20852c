"""The kinds of input that `lock` takes."""

import pytest
from support.building import BACKEND, write_package
from support.workspace import Workspace

PYPROJECT = """
    [project]
    name = "engine"
    version = "1"
    dependencies = ["six<2"]
    [project.optional-dependencies]
    gpu = ["kernels", "engine[fast]"]
    fast = ["tiny"]
    [dependency-groups]
    lint = ["linter"]
    dev = [{ include-group = "lint" }, "tester"]
"""
LAYERED = '[targets.test]\naccelerator = "cpu"\n'


@pytest.fixture(autouse=True)
def releases(index):
    index.add_versions("six", "1", "2")
    index.add("tiny 1")
    index.add("app 1", "six<2", "middle")
    index.add("middle 1", "tiny")


def package_text(name, *needs):
    return f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(needs)}\n'


def test_markers_are_those_of_the_target_not_of_the_host(project, index):
    index.add("portable 1", 'tiny; sys_platform == "win32"', 'six; python_version < "3.10"')
    config = '[targets.win]\naccelerator = "cpu"\nplatform = "windows"\npython = "3.9"'
    project.configure(config, cpu="portable", win="portable")

    project.lock()

    assert project.pins("cpu") == {"portable": "1"}
    assert project.pins("win") == {"portable": "1", "six": "2", "tiny": "1"}


def test_constraints_bind_and_add_nothing(project):
    project.configure('constraints = ["caps.txt"]', cpu="six")
    project.write("caps.txt", "six<2\ntiny==1")

    project.lock()

    assert project.pins("cpu") == {"six": "1"}


def test_an_override_replaces_a_packages_own_requirement(project):
    project.configure(cpu="app")
    project.lock()
    project.configure('overrides = ["overrides.txt"]', cpu="app")
    project.write("overrides.txt", "six==2")

    run = project.plan()

    assert run.moves == {("cpu", "six"): ("1", "2")}
    assert run.reasons["cpu", "six"] == "overrides.txt:1 asks for six==2"
    assert project.check().status == 0


def test_an_excluded_package_takes_its_own_needs_with_it(project, resolver):
    project.configure(resolver + 'exclude = ["middle"]', cpu="app")

    project.lock()

    assert project.pins("cpu") == {"app": "1", "six": "1"}
    assert project.check().status == 0


def test_an_omitted_package_leaves_its_needs_behind(project):
    project.configure(cpu="app")
    project.lock()
    project.configure('omit = ["middle"]', cpu="app")

    run = project.plan()

    assert project.pins("cpu") == {"app": "1", "six": "1", "tiny": "1"}
    assert run.reasons == {("cpu", "middle"): "left out on purpose"}
    assert project.check().status == 0


def test_a_pyproject_gives_each_target_its_extras_and_groups(project, index):
    for name in ("kernels", "linter", "tester"):
        index.add(f"{name} 1")
    project.write("pyproject.toml", PYPROJECT)
    project.configure("""
        inputs = ["pyproject.toml"]
        [targets.cpu]
        groups = ["dev"]
        [targets.cuda]
        extras = ["gpu"]
    """)

    project.lock()

    assert project.pins("cpu") == {"six": "1", "linter": "1", "tester": "1"}
    assert project.pins("cuda") == {"six": "1", "kernels": "1", "tiny": "1"}


@pytest.mark.parametrize(("key", "name"), [("extras", "gpus"), ("groups", "devs")])
def test_an_unknown_extra_or_group_is_bad_configuration(project, key, name):
    project.write("pyproject.toml", PYPROJECT)
    project.configure(f'inputs = ["pyproject.toml"]\n[targets.cpu]\n{key} = ["{name}"]')

    assert name in project.refused(status=2).err


@pytest.mark.parametrize("flag", ["-c", "-r"])
def test_a_layered_lock_follows_its_base_in_one_run(project, flag):
    project.configure(LAYERED, test=f"{flag} cpu.txt\nsix\ntiny", cpu="six==1")
    project.lock()
    assert project.pins("test") == {"six": "1", "tiny": "1"}

    project.write("requirements/cpu.in", "six==2")

    assert project.plan().moves == {("cpu", "six"): ("1", "2"), ("test", "six"): ("1", "2")}
    assert project.plan().json["files"] == []
    assert project.check().status == 0


def test_a_layered_lock_cites_the_real_line_of_its_base(project):
    project.configure(LAYERED, test="-c cpu.txt\nsix", cpu="six==1")
    project.lock()
    lines = project.read("requirements/cpu.txt").splitlines()
    number = next(n for n, line in enumerate(lines, start=1) if line.startswith("six=="))
    project.write("requirements/test.in", "-c cpu.txt\nsix==2")

    assert f"requirements/cpu.txt:{number} " in project.refused().out


def test_a_base_that_is_not_chosen_must_exist(project):
    project.configure(LAYERED, test="-c cpu.txt\nsix", cpu="six==1")

    assert "requirements/cpu.txt" in project.refused("-t", "test", status=2).err


def test_locks_layered_on_each_other_are_refused(project):
    project.configure(LAYERED, test="-c cpu.txt\nsix", cpu="-c test.txt\nsix")

    assert "cycle" in project.refused(status=2).err


@pytest.fixture
def fork(tmp_path, capfd):
    fork = Workspace(tmp_path / "fork", capfd)
    fork.write("pyproject.toml", package_text("forked", "six<2"))
    fork.commit()
    fork.git("branch", "--move", "--force", "trunk")
    return fork


@pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])
def test_a_branch_stays_at_its_locked_commit_until_asked(project, fork, output):
    config, line = f'output = "{output}"', f"forked @ git+{fork.root.as_uri()}@trunk"
    project.configure(config, cpu=line)
    project.lock()
    first = fork.git("rev-parse", "HEAD").strip()
    assert first in project.read(output)
    fork.write("pyproject.toml", package_text("forked", "six>=2"))
    fork.commit()
    project.configure(config, cpu=f"{line}\ntiny")

    assert project.plan().moves == {("cpu", "tiny"): (None, "1")}
    assert first in project.read(output)

    assert project.plan("-P", "forked").moves["cpu", "six"] == ("1", "2")
    assert fork.git("rev-parse", "HEAD").strip() in project.read(output)


def test_a_repository_costs_the_lock_its_hashes_and_says_so(project, fork):
    project.configure(cpu=f"git+{fork.root.as_uri()}#egg=forked")

    run = project.plan()

    assert "--hash" not in project.read("requirements/cpu.txt")
    assert set(run.codes) == {"fork", "unhashable"}


def test_a_branch_that_does_not_exist_is_named(project, fork):
    project.configure(cpu=f"forked @ git+{fork.root.as_uri()}@no-such-branch")

    run = project.refused(status=3)

    assert "no-such-branch" in run.err
    assert "an index" not in run.err


@pytest.mark.parametrize("line", ["./libs/mine", "-e ./libs/mine"])
def test_a_folder_stays_relative_and_its_needs_are_read_each_time(project, tmp_path, line):
    project.write("libs/mine/pyproject.toml", package_text("mine", "six<2"))
    project.configure(cpu=line)
    project.lock()
    assert f"\n{line}\n" in project.read("requirements/cpu.txt")
    assert str(tmp_path) not in project.read("requirements/cpu.txt")

    project.write("libs/mine/pyproject.toml", package_text("mine", "six>=2"))

    assert project.plan().moves == {("cpu", "six"): ("1", "2")}


@pytest.mark.parametrize("resolver", ["uv", "pip-tools"])
@pytest.mark.parametrize(
    ("folder", "locked"), [("bibliothèque", "./bibliothèque"), ("my - lib", "'./my - lib'")]
)
def test_an_editable_folder_may_have_extras_and_any_name(project, resolver, folder, locked):
    write_package(project, folder, "mine", backend=f"{BACKEND}build_editable = build_wheel")
    project.configure(f'resolver = "{resolver}"', cpu=f"-e './{folder}[more]'")

    project.lock()

    assert f"\n-e {locked}\n" in project.read("requirements/cpu.txt")
    assert str(project.root) not in project.read("requirements/cpu.txt")
    project.run("sync", "-t", "cpu", expect=0)
    assert list(project.root.rglob("mine-1.dist-info"))


def test_a_wheel_in_the_project_is_hashed_as_it_is_now(project, index):
    first = index.add("inhouse 1", "tiny")
    line = f"./wheels/{first.filename}"
    project.write(line, first.data)
    project.configure(cpu=line)
    project.lock()
    assert project.hashes("cpu", line) == {first.sha256}

    rebuilt = index.add("inhouse 1", "tiny", files={"rebuilt.py": ""})
    project.write(line, rebuilt.data)
    project.lock()

    assert project.hashes("cpu", line) == {rebuilt.sha256}
    assert project.pins("cpu") == {"tiny": "1"}
