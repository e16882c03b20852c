"""Run Python in child processes, so that a crash is a result rather than the probe's end."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Seconds per import. Generous, because a first import of torch may have to write its bytecode.
TIME_LIMIT = 300
#: The system cannot wait for much longer than these would take.
_MOST_IMPORTS_TIMED = 1000


@dataclass(frozen=True)
class Exit:
    """How a child process ended, and what it printed."""

    #: None when the child was stopped at the time limit.
    status: int | None
    stdout: str
    stderr: str

    @property
    def how(self) -> str:
        """How a failed child ended, to follow its name in a sentence."""
        if self.status is None:
            return f"hung for {TIME_LIMIT} s"
        if self.status < 0:
            names = {member.value: member.name for member in signal.Signals}
            return f"died with {names.get(-self.status, f'signal {-self.status}')}"
        return f"exited with status {self.status}"


def run_python(*arguments: str, imports: int = 1, task: str = "", fds: Sequence[int] = ()) -> Exit:
    """Run this interpreter, as isolated as we are, and stop it after `TIME_LIMIT` for each import.

    It gets `task` on its standard input, and inherits the descriptors `fds`.
    """
    seconds = TIME_LIMIT * min(imports, _MOST_IMPORTS_TIMED)
    command = [sys.executable, *["-I"] * sys.flags.isolated, "-X", "faulthandler", *arguments]
    try:
        child = subprocess.run(
            command, input=task.encode(), capture_output=True, timeout=seconds, pass_fds=fds
        )
    except subprocess.TimeoutExpired as expired:
        return Exit(None, _text(expired.stdout), _text(expired.stderr))
    return Exit(child.returncode, _text(child.stdout), _text(child.stderr))


def concurrently(function: Callable[[T], R], items: Iterable[T], device: str) -> list[R]:
    """Call `function` on each item, with a thread per CPU, and return the results in order.

    With a GPU the calls take turns, since one in exclusive-process mode admits only one child.
    """
    workers = (os.cpu_count() or 1) if device == "cpu" else 1
    with ThreadPoolExecutor(max_workers=workers) as pool:
        return list(pool.map(function, items))


def _text(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace")
