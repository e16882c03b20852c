"""The one gateway for subprocesses. None of them outlives this process."""

import atexit
import contextlib
import logging
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from lockmatrix.errors import InputError
from lockmatrix.system.threads import raise_if_cancelled

MAX_OUTPUT_BYTES = 64 * 2**20
TOO_MUCH_OUTPUT = f"was stopped after printing more than {MAX_OUTPUT_BYTES // 2**20} MiB"

_LINES_LOGGED = 40
_log = logging.getLogger(__name__)
_watchdog_lock = threading.Lock()

# Reads process groups from us, and kills those still listed when the pipe closes. That covers
# the one case that no `finally` can: this process being killed.
_WATCHDOG = """
import contextlib, os, signal, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
"""


@dataclass(frozen=True)
class Completed:
    """How a program ended, and what it printed."""

    returncode: int
    raw_stdout: bytes
    raw_stderr: bytes
    #: Why we stopped it, if we did.
    stopped: str = ""
    left_children: bool = False

    @property
    def stdout(self) -> str:
        """Its standard output as text, with any bytes that are not UTF-8 replaced."""
        return self.raw_stdout.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """Its standard error as text, with any bytes that are not UTF-8 replaced."""
        return self.raw_stderr.decode(errors="replace")

    @property
    def ending(self) -> str:
        """How it ended, in words that follow its name: `exited with status 1`."""
        if self.stopped:
            return self.stopped
        if self.returncode >= 0:
            return f"exited with status {self.returncode}"
        names = {each.value: each.name for each in signal.Signals}
        return "died of " + names.get(-self.returncode, f"signal {-self.returncode}")


@cache
def _watchdog() -> IO[bytes]:
    """The pipe to a process that kills the listed process groups if this process dies."""
    watchdog = subprocess.Popen(
        [sys.executable, "-ISc", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(watchdog.communicate)
    assert watchdog.stdin is not None
    return watchdog.stdin


def _toggle(group: int) -> None:
    """Put a process group on the watchdog's list, or take it off."""
    if sys.platform != "win32":
        with _watchdog_lock, contextlib.suppress(BrokenPipeError):
            _watchdog().write(b"%d\n" % group)


def run(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    watch: Callable[[str], None] | None = None,
) -> Completed:
    """Run a program to its end or its time limit, and stop whatever it left running.

    `watch` gets each line of its standard error as it comes, except on Windows. That has no process
    groups either, so only the program itself is stopped there.
    """
    raise_if_cancelled()
    _log.debug("run: %s%s", shlex.join(map(str, command)), f"  (in {cwd})" if cwd else "")
    # Files, unlike pipes, cannot be kept open against us by a grandchild.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            _toggle(child.pid)
            stopped = _wait(child, timeout, (stdout, stderr), watch)
        finally:
            had_members = _kill_group(child)
            _toggle(child.pid)
        left_children = had_members and not stopped
        done = Completed(child.returncode, _read(stdout), _read(stderr), stopped, left_children)
    if _log.isEnabledFor(logging.DEBUG):
        said = done.stderr.strip().splitlines()[-_LINES_LOGGED:] if done.returncode else []
        _log.debug("%s", "\n  | ".join([f"{Path(command[0]).name} {done.ending}", *said]))
    return done


def _wait(
    child: subprocess.Popen[bytes],
    timeout: float | None,
    outputs: Sequence[IO[bytes]],
    watch: Callable[[str], None] | None,
) -> str:
    """Wait for the child to end or pass a limit. Gives the reason to stop it, or nothing."""
    started = time.monotonic()
    watched = 0
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.02)
        if sum(os.fstat(file.fileno()).st_size for file in outputs) > MAX_OUTPUT_BYTES:
            return TOO_MUCH_OUTPUT
        if watch and sys.platform != "win32":
            # The child shares the file's position, which `pread` leaves alone.
            news = os.pread(outputs[-1].fileno(), 2**16, watched)
            whole_lines = news[: news.rfind(b"\n") + 1]
            watched += len(whole_lines)
            for line in whole_lines.decode(errors="replace").splitlines():
                watch(line)
        if child.returncode is not None:
            return ""
        raise_if_cancelled()
        if timeout is not None and time.monotonic() - started > timeout:
            return past_time_limit(timeout)


def past_time_limit(seconds: float) -> str:
    """How a program ended that ran for too long."""
    return f"was stopped at its time limit of {seconds:g} s"


def _kill_group(child: subprocess.Popen[bytes]) -> bool:
    """Kill the child's process group, and say whether anything in it was still there."""
    try:
        if sys.platform == "win32":
            child.kill()
            return False
        os.killpg(child.pid, signal.SIGKILL)
    except OSError:
        return False
    finally:
        child.wait()
    return True


def _read(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(MAX_OUTPUT_BYTES)
