"""The sessions that another project gets from two lines in its noxfile."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.torches import installed

NOXFILE = "from lockmatrix.nox import add_sessions\nadd_sessions()\n"
CONFIG = """
same-version = ["six"]
[targets.s390x]
accelerator = "cpu"
platform = "s390x-manylinux_2_28"
"""


@pytest.fixture(autouse=True)
def configured(project, index):
    index.add_versions("six", "1", "2")
    project.configure(CONFIG, cpu="-r common.in", s390x="-r common.in")
    project.write("requirements/common.in", "six==1")
    project.write("noxfile.py", NOXFILE)


def nox(project, *arguments, expect=0):
    command = [sys.executable, "-m", "nox", "-f", project.root / "noxfile.py", *arguments]
    done = subprocess.run(
        command, cwd=project.root.parent, capture_output=True, text=True, check=False
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def sessions(project, *arguments):
    return [each["session"] for each in json.loads(nox(project, "-l", "--json", *arguments).stdout)]


def test_every_verb_has_a_session_for_all_and_for_each_target(project):
    verbs, targets = ("lock", "check", "verify"), ("all", "s390x", "cpu")
    assert sessions(project) == [f"{verb}({target})" for verb in verbs for target in targets]


def test_a_tag_runs_one_targets_sessions(project):
    assert sessions(project, "-t", "cpu") == ["lock(cpu)", "check(cpu)", "verify(cpu)"]
    nox(project, "-t", "cpu")
    assert project.pins("cpu") == {"six": "1"}
    assert not (project.root / "requirements/s390x.txt").exists()


def test_a_shared_pin_moves_on_every_target_in_one_run(project):
    project.lock()
    project.write("requirements/common.in", "six==2")
    assert "Session check(cpu) was successful" not in nox(project, "-s", "check", expect=1).stderr

    done = nox(project, "-s", "lock", "check")

    assert project.pins("cpu") == project.pins("s390x") == {"six": "2"}
    assert done.stdout.count("No findings") == 1


def test_the_session_fails_without_a_required_device(project):
    project.lock()
    done = nox(project, "-s", "verify(s390x)", "--", "--require-device", expect=1)
    assert "exit code 3" in done.stderr


def test_a_bad_configuration_fails_the_sessions_with_its_own_message(project):
    project.edit("lockmatrix.toml", "same-version", "same-versoin")
    assert "perhaps you meant `same-version`" in nox(project, "-s", "lock", expect=1).stderr


def test_a_lock_is_installed_beside_what_a_session_has(project, index):
    index.add("tool 1")
    project.lock()
    noxfile = """
        import nox
        from lockmatrix.nox import install_lock

        @nox.session(venv_backend="uv")
        def own(session):
            session.install("tool")
            install_lock(session, "cpu")
        """
    project.write("noxfile.py", noxfile)
    nox(project, "-s", "own", "--envdir", project.root / "envs")
    assert installed(next(project.root.glob("envs/*/"))) == {"six": "1", "tool": "1"}


@pytest.mark.skipif(sys.platform != "linux", reason="only here does the variable set the platform")
def test_our_own_first_command_fails_where_no_target_runs(project, monkeypatch):
    for file in ("noxfile.py", "pyproject.toml"):
        project.write(file, (Path(__file__).parents[2] / file).read_bytes())
    (project.root / "lockmatrix.toml").unlink()
    assert sessions(project)[-1] == "probes_ran"
    nox(project, "-s", "probes_ran")
    monkeypatch.setenv("_PYTHON_HOST_PLATFORM", "linux-riscv64")
    assert (
        "no probe ran: this machine is none of" in nox(project, "-s", "probes_ran", expect=1).stderr
    )
