"""Killed, locked out, crowded or kept waiting: nothing is lost, and there is no traceback."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from support.torches import installed, publish

from lockmatrix.system.mutex import exclusive
from lockmatrix.system.progress import silent

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")

TARGETS = ("cpu", "cuda")
# Calls `fault` just before each change that the command itself makes under a folder.
WATCHED = """
import errno, itertools, os, signal, sys
from lockmatrix.cli import main
folder, *arguments = sys.argv[1:]
count = itertools.count(1)
def fault(path):
    %s
def watch(event, details):
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.chmod", "os.mkdir", "os.remove", "os.rename"):
        exists = event == "os.mkdir" and os.path.exists(details[0])
        if str(details[0]).startswith(folder) and not exists:
            fault(str(details[0]))
sys.addaudithook(watch)
sys.exit(main(arguments))
"""
READ_ONLY = "raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)"


@pytest.fixture
def locked(project, index):
    """Two locks at six 1, and a six 2 to move to."""
    index.add("six 1")
    project.configure('accelerator = "cpu"', **dict.fromkeys(TARGETS, "six"))
    project.lock()
    index.add("six 2")
    return project


def versions(project):
    return {project.pins(target)["six"] for target in TARGETS}


def run_with_fault(project, fault, *arguments, folder=None):
    folder = (folder or project.root).resolve()
    command = [sys.executable, "-c", WATCHED % fault, folder, "-C", project.root, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    return done


def test_a_kill_at_any_step_of_the_write_leaves_one_whole_set(locked):
    before, outcomes = locked.snapshot(), []
    for step in range(1, 30):
        kill = f"next(count) == {step} and os.kill(os.getpid(), signal.SIGKILL)"
        status = run_with_fault(locked, kill, "lock", "--upgrade").returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        locked.run("check", expect=0)
        outcomes.append(versions(locked))
        for file, content in before.items():
            locked.write(file, content)

    assert (status, outcomes[0], outcomes[-1]) == (0, {"1"}, {"2"})
    assert {"1", "2"} not in outcomes
    assert locked.snapshot().keys() == before.keys()


def test_an_environment_whose_build_was_killed_is_built_again(locked):
    kill = "path.endswith('lockmatrix.json') and next(count) == 2 and os.kill(os.getpid(), 9)"
    assert run_with_fault(locked, kill, "sync", "-t", "cpu").returncode == -signal.SIGKILL
    folder = locked.root / ".lockmatrix/envs/cpu"
    (module := next(folder.glob("lib/*/site-packages/six/__init__.py"))).unlink()

    locked.run("sync", "-t", "cpu", expect=0)

    assert module.exists()


@pytest.mark.parametrize(
    ("command", "status"),
    [("check", 0), ("lock", 0), ("lock --upgrade", 2), ("sync -t cpu", 2), ("refresh", 2)],
)
@pytest.mark.sampled
def test_a_read_only_project_can_be_read_and_is_left_as_it_was(locked, command, status):
    before = locked.snapshot()
    done = run_with_fault(locked, READ_ONLY, *command.split())
    assert done.returncode == status, done.stderr
    assert ("Read-only file system" in done.stderr) == bool(status)
    assert locked.snapshot() == before


def test_a_read_only_cache_of_our_own_stops_nothing(locked, tmp_path):
    done = run_with_fault(locked, READ_ONLY, "lock", "--upgrade", folder=tmp_path / "cache")
    assert (done.returncode, versions(locked)) == (0, {"2"}), done.stderr


@pytest.mark.parametrize("command", ["lock --upgrade", "sync -t cpu"])
def test_a_cache_that_uv_cannot_use_is_named_and_nothing_else_is_blamed(
    locked, tmp_path, monkeypatch, command
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "file/cache"))
    run = locked.run(*command.split(), expect=2)
    assert "file/cache" in run.err
    assert versions(locked) == {"1"}


@pytest.mark.parametrize("folder", [".lockmatrix/envs/cpu", "env"])
@pytest.mark.sampled
def test_commands_on_one_environment_take_turns(locked, folder):
    command = [sys.executable, "-m", "lockmatrix", "-C", locked.root, "sync", "-t", "cpu"]
    command += ["--env", folder] * (folder == "env")
    waiting = f"another lockmatrix command in {(locked.root / folder).name}\n"
    (locked.root / folder).mkdir(parents=True)
    with ExitStack() as stack:
        with exclusive(locked.root / folder, silent):
            both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
            for each in map(stack.enter_context, both):
                assert any(line.endswith(waiting) for line in each.stderr)
            assert not any((locked.root / folder).iterdir())
        errors = [each.communicate(timeout=120)[1] for each in both]

    assert [each.returncode for each in both] == [0, 0], errors
    assert installed(locked.root / folder) == {"six": "1"}


@pytest.mark.parametrize("trouble", ["stalled", "failure"])
@pytest.mark.parametrize("command", ["check --online", "sync", "verify", "refresh"])
@pytest.mark.sampled
def test_an_index_that_stalls_or_fails_means_could_not_tell(
    locked, index, monkeypatch, tmp_path, command, trouble
):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    setattr(index, trouble, 503)

    run = locked.run(*command.split(), "-t", "cpu", expect=3)

    assert index.host in run.text
    assert "conflict" not in run.text
    assert versions(locked) == {"1"}


def test_a_read_only_cache_does_not_stop_a_provided_torch(project, index, vendor, tmp_path):
    publish(index, vendor)
    project.configure('torch.provided = "2.13.0"', cpu="engine")

    done = run_with_fault(project, READ_ONLY, "lock", folder=tmp_path / "cache")

    assert (done.returncode, project.pins("cpu")["sympy"]) == (0, "1"), done.stderr
