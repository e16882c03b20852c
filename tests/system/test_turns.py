"""Commands on one project take turns, and the user's own changes always win."""

import json
import os
import subprocess
import sys

import pytest

from lockmatrix.system.mutex import exclusive
from lockmatrix.system.progress import silent

LOCK = "requirements/cpu.txt"


@pytest.fixture
def locked(project, index):
    """Lock six 1 with a command as the probe, and publish six 2."""

    def lock(*command):
        index.add("six 1")
        project.configure(f"[commands]\nsmoke = {json.dumps(command or ['true'])}", cpu="six")
        project.lock()
        index.add("six 2")

    return lock


def test_the_mutex_does_not_depend_on_variables(project, locked, tmp_path):
    locked()
    elsewhere = {name: str(tmp_path) for name in ("TMPDIR", "HOME", "XDG_RUNTIME_DIR")}
    (tmp_path / "link").symlink_to(project.root)
    command = [sys.executable, "-m", "lockmatrix", "-C", tmp_path / "link", "check"]

    with exclusive(project.root, silent):
        child = subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | elsewhere)
        first_line = child.stderr.readline()
    child.communicate(timeout=120)

    assert b"waiting for another lockmatrix command" in first_line
    assert child.returncode == 0


@pytest.mark.parametrize("verb", ["check", "lock --dry-run"])
def test_a_probe_can_run_lockmatrix_under_refresh(project, locked, verb):
    locked(sys.executable, "-m", "lockmatrix", *verb.split())

    report = project.run("refresh", "--timeout", "60", "--format", "json", expect=0).json

    assert (report["known"], report["targets"][0]["status"]) == ([], "passed")
    assert project.pins("cpu") == {"six": "2"}


@pytest.mark.parametrize("file", [LOCK, "requirements/cpu.in", "lockmatrix.toml"])
@pytest.mark.sampled
def test_an_edit_while_refresh_runs_wins(project, locked, file):
    locked("python", "-c", f"open({file!r}, 'a').write(' # mine\\n')")

    run = project.run("refresh", expect=1)

    assert f"No lock was written: {file} changed while the refresh ran" in run.out
    assert project.read(file).endswith("# mine\n")
    assert project.pins("cpu") == {"six": "1"}
    report = project.run("refresh", "--format", "json", expect=1).json
    assert (report["written"], report["changed_meanwhile"]) == (False, [file])


def once_while_resolving(index, action):
    pending = [action]

    def intercept(_):
        if pending:
            pending.pop()()

    index.intercept = intercept


@pytest.mark.parametrize("file", [LOCK, "requirements/cpu.in"])
def test_an_edit_while_lock_runs_wins(project, index, locked, file):
    locked()
    edited = project.read(file) + "\n# mine\n"
    once_while_resolving(index, lambda: project.write(file, edited.encode()))

    run = project.run("lock", "--upgrade", expect=1)

    assert f"{file} changed while this command ran, so it wrote nothing" in run.err
    assert (project.read(file), project.pins("cpu")) == (edited, {"six": "1"})


def test_lock_plans_again_on_top_of_another_commands_lock(project, index, tmp_path):
    for name in ("six", "tiny"):
        index.add_versions(name, "1", "2")
    project.configure(cpu="six\ntiny")
    project.seed(LOCK, "six==1\ntiny==1")
    other = [sys.executable, "-m", "lockmatrix", "-C", project.root, "lock", "-P", "tiny"]
    env = os.environ | {"UV_CACHE_DIR": str(tmp_path / "another cache")}
    once_while_resolving(index, lambda: subprocess.run(other, env=env, timeout=120))

    run = project.lock("-P", "six")

    assert "planning again" in run.err
    assert project.pins("cpu") == {"six": "2", "tiny": "2"}
