"""Whatever goes wrong while writing, the locks are all old or all new."""

import errno
import json
import os
import signal
import stat
import subprocess
import sys
import threading

import pytest

TARGETS = ("cpu", "cuda", "rocm")
# Dies, with no chance to clean up, just before its nth rename inside the project.
DYING = """
import itertools, os, sys
from lockmatrix.cli import main
root, last = sys.argv[1], int(sys.argv[2])
count = itertools.count(1)
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(root) and next(count) == last:
        os._exit(9)
sys.addaudithook(watch)
main(["-C", root, "lock"])
"""


@pytest.fixture
def bumped(project, index):
    """Three locks at six 1, whose input has just moved to six 2."""
    index.add_versions("six", "1", "2")
    project.configure(**dict.fromkeys(TARGETS, "-r common.in"))
    project.write("requirements/common.in", "six==1")
    project.lock()
    project.write("requirements/common.in", "six==2")
    return project


def versions(project):
    return [project.pins(target)["six"] for target in TARGETS]


def fail_second_sync(monkeypatch, error):
    outcomes = iter([None, error])

    def sync(_):
        if outcome := next(outcomes, None):
            raise outcome

    monkeypatch.setattr(os, "fsync", sync)


def kill_at_rename(project, number):
    command = [sys.executable, "-c", DYING, project.root.resolve(), str(number)]
    assert subprocess.run(command, capture_output=True).returncode == 9


@pytest.mark.parametrize("verb", ["check", "lock"])
def test_the_next_command_completes_a_write_that_was_killed(bumped, verb):
    files = bumped.snapshot().keys()
    kill_at_rename(bumped, 3)
    assert versions(bumped) == ["2", "1", "1"]

    bumped.run(verb, expect=0)

    assert versions(bumped) == ["2", "2", "2"]
    assert bumped.snapshot().keys() == files


def test_a_write_killed_before_it_counts_leaves_the_old_set(bumped):
    files = bumped.snapshot().keys()
    kill_at_rename(bumped, 1)

    assert "stale-lock" in bumped.check().codes
    assert versions(bumped) == ["1", "1", "1"]

    bumped.lock()
    assert bumped.snapshot().keys() == files


def test_an_interrupt_leaves_the_old_set(bumped, monkeypatch):
    fail_second_sync(monkeypatch, KeyboardInterrupt())

    bumped.refused(status=130)


def test_an_interrupt_between_two_locks_leaves_the_set_whole(bumped, monkeypatch):
    rename = os.replace

    def interrupt_once(source, destination):
        if str(destination).endswith("cuda.txt"):
            monkeypatch.setattr(os, "replace", rename)
            raise KeyboardInterrupt
        rename(source, destination)

    monkeypatch.setattr(os, "replace", interrupt_once)

    bumped.run("lock", expect=130)

    assert len(set(versions(bumped))) == 1


def test_a_full_disk_leaves_the_old_set(bumped, monkeypatch):
    fail_second_sync(monkeypatch, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))

    run = bumped.refused(status=2)

    assert "cannot write the locks in requirements: No space left" in run.err
    assert "no lock was changed" in run.err


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_folder_leaves_the_old_set(bumped):
    folder = bumped.root / "requirements"
    folder.chmod(0o555)
    try:
        assert "Permission denied" in bumped.refused(status=2).err
    finally:
        folder.chmod(0o755)


def test_one_folder_that_cannot_be_made_leaves_every_lock_old(bumped):
    bumped.write("locks", "a file in the way")
    bumped.edit("lockmatrix.toml", "[targets.rocm]", '[targets.rocm]\noutput = "locks/rocm.txt"')

    assert "locks" in bumped.refused(status=2).err


def test_modes_and_symlinks_survive(bumped):
    cpu, cuda = (bumped.root / f"requirements/{target}.txt" for target in ("cpu", "cuda"))
    cpu.chmod(0o640)
    real = cuda.rename(bumped.root / "real.txt")
    cuda.symlink_to("../real.txt")

    bumped.lock()

    assert stat.S_IMODE(cpu.stat().st_mode) == 0o640
    assert cuda.is_symlink()
    assert "six==2" in real.read_text()


def test_two_commands_at_once_lose_neither_change(project, index):
    for name in ("six", "tiny"):
        index.add_versions(name, "1", "2")
    project.configure(cpu="six\ntiny")
    project.seed("requirements/cpu.txt", "six==1\ntiny==1")
    command = [sys.executable, "-m", "lockmatrix", "-C", project.root, "lock", "-P"]

    running = [subprocess.Popen([*command, name]) for name in ("six", "tiny")]

    assert [each.wait() for each in running] == [0, 0]
    assert project.pins("cpu") == {"six": "2", "tiny": "2"}


@pytest.mark.parametrize("rename", [2, 3, 4])
def test_a_killed_write_does_not_undo_a_checkout(bumped, rename):
    bumped.write("requirements/common.in", "six==1")
    committed = bumped.snapshot()
    bumped.commit()
    bumped.write("requirements/common.in", "six==2")
    kill_at_rename(bumped, rename)
    bumped.git("checkout", ".")

    run = bumped.run("check", expect=0)

    assert "an interrupted write was dropped" in run.err
    assert {f: data for f, data in bumped.snapshot().items() if ".git" not in f} == committed


def test_a_killed_write_does_not_replace_a_lock_edited_since(bumped):
    kill_at_rename(bumped, 3)
    bumped.write("requirements/rocm.txt", "six==1  # mine")

    assert "requirements/rocm.txt changed since" in bumped.run("check").err
    assert bumped.read("requirements/rocm.txt") == "six==1  # mine"


@pytest.fixture
def interruptible():
    """Let SIGINT interrupt, even in a background job, which inherits it as ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_a_command_runs_after_one_that_was_interrupted(bumped, index, interruptible):
    pending = [lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)]
    index.intercept = lambda _: pending and pending.pop()()
    bumped.refused(status=130)

    bumped.lock()

    assert versions(bumped) == ["2", "2", "2"]


def test_a_write_that_the_first_release_left_is_completed(bumped):
    kill_at_rename(bumped, 3)
    bumped.write(".lockmatrix-pending.json", json.dumps([f"requirements/{t}.txt" for t in TARGETS]))

    bumped.run("check", expect=0)

    assert versions(bumped) == ["2", "2", "2"]
