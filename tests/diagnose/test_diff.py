"""`diff` lists the pins that changed since a git revision."""

import re

import pytest
from support.compiling import compiled, headed
from support.workspace import Workspace


@pytest.fixture(autouse=True)
def _releases(index):
    for name in ("up", "down", "new", "gone"):
        index.add_versions(name, "1", "2")


def diff(project, *arguments):
    return project.run("diff", "--format=json", *arguments, expect=0)


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_one_table_covers_all_targets_and_downgrades_lead(project, index):
    compiled(project, cpu="up==1\ngone", cuda="up==1\ndown")
    project.commit()
    compiled(project, cpu="up==2\nnew", cuda="up==2\ndown==1")
    index.requests.clear()

    assert rows(project.run("diff", expect=0).out) == [
        ["package", "change", "from", "to", "targets"],
        ["down", "downgraded", "2", "1", "cuda"],
        ["up", "upgraded", "1", "2", "cpu, cuda"],
        ["new", "added", "-", "2", "cpu"],
        ["gone", "removed", "2", "-", "cpu"],
    ]
    assert index.requests == []
    assert set(diff(project, "-t", "cpu").moves) == {("cpu", n) for n in ("up", "new", "gone")}


@pytest.mark.parametrize("pin", ["up==1+cpu", "up @ git+https://example.org/up@abc"])
def test_another_build_or_a_fork_is_a_change_of_source(project, pin):
    compiled(project, cpu="up==1")
    project.commit()
    project.edit("requirements/cpu.txt", "up==1", pin)

    assert [change["change"] for change in diff(project).json["changes"]] == ["source-changed"]


@pytest.mark.parametrize("output", ["{target}.txt", "pylock.{target}.toml"])
def test_any_revision_can_be_the_base(project, output):
    for version in "12":
        project.configure(f'output = "{output}"', cpu=f"up=={version}")
        project.lock()
        project.commit()

    assert project.run("diff").out == "No pin has changed.\n"
    assert diff(project, "HEAD~1").moves == {("cpu", "up"): ("1", "2")}


def test_adopting_and_line_endings_change_no_pin(project):
    compiled(project, cpu="up")
    project.commit()
    project.run("init", expect=0)
    project.lock()
    project.edit("requirements/cpu.txt", "\n", "\r\n")

    assert diff(project).moves == {}


def test_a_new_lock_is_all_additions(project):
    compiled(project, cpu="up")
    project.commit()
    compiled(project, cuda="up")

    assert diff(project).moves == {("cuda", "up"): (None, "2")}


def test_a_project_below_the_top_of_its_repository(project):
    inner = Workspace(project.root / "my service", project.capture)
    inner.configure(cpu="up==1")
    inner.lock()
    project.commit()
    inner.configure(cpu="up==2")
    inner.lock()

    assert diff(inner).moves == {("cpu", "up"): ("1", "2")}


def test_a_lock_made_from_a_setup_script_is_compared_too(project):
    project.write("setup.py", "")
    project.write("requirements.txt", headed("uv pip compile setup.py", "up==1\n"))
    project.commit()
    project.edit("requirements.txt", "up==1", "up==2")

    assert diff(project).moves == {("main", "up"): ("1", "2")}


@pytest.mark.parametrize("revision", ["nowhere", "--output=written"])
def test_an_unknown_revision_is_named(project, revision):
    compiled(project, cpu="up")
    project.commit()

    assert f"no revision `{revision}`" in project.run("diff", "--", revision, expect=2).err


def test_outside_a_repository_it_says_so(project):
    compiled(project, cpu="up")

    assert "not a git repository" in project.run("diff", expect=2).err


def test_loose_files_alone_are_not_called_unchanged(project):
    project.write("requirements.txt", "up>=1")
    project.commit()
    project.write("requirements.txt", "up>=2")

    assert "no lock to compare" in project.run("diff", expect=2).err
