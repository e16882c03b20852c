"""Import xgrammar once, and give each job a fork of this process.

A fork has memory of its own and ends as any Python does, so a crash fails only its job.
"""

import faulthandler
import gc
import importlib
import json
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockmatrix.stack.protocol import JOB_ENDED

#: These tell Triton how to work through variables, which it reads as it is imported.
_CONFIGURE_TRITON = ("bitmask", "kernel-launch")
_STREAMS = {1: "stdout", 2: "stderr"}


@dataclass
class _Fork:
    """A job that is running."""

    folder: Path
    started: float
    seconds: float
    #: The limit for which it was killed: "time" or "output".
    passed_limit: str = ""


def fork_jobs(
    jobs: list[dict[str, Any]], workers: int, import_seconds: float, output_bytes: int
) -> Path:
    """Run each job, `workers` at a time, and say on stderr how it ended.

    A job has a `probe`, a `folder` and a limit in `seconds`. This returns only in a fork, with the
    folder of the job to do. A job that is not safe to fork is left for the tool to start afresh.
    """
    _import_xgrammar(import_seconds)
    if "triton" in sys.modules:
        jobs = [job for job in jobs if job["probe"] not in _CONFIGURE_TRITON]
    running: dict[int, _Fork] = {}
    while jobs or running:
        while jobs and len(running) < workers:
            job = jobs.pop(0)
            folder = Path(job["folder"])
            for name in _STREAMS.values():
                (folder / name).touch()
            child = os.fork()
            if child == 0:
                _print_into(folder)
                return folder
            running[child] = _Fork(folder, time.monotonic(), job["seconds"])
        time.sleep(0.02)
        for child in list(running):
            if _has_ended(child, running[child], output_bytes):
                del running[child]
    # Each fork has shown whether these packages can be unloaded.
    os._exit(0)


def _import_xgrammar(seconds: float) -> None:
    """Import xgrammar, or end this process."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    # Collecting garbage would slow the import, and then copy its every page into each fork.
    gc.disable()
    importlib.import_module("xgrammar")
    gc.freeze()
    gc.enable()
    faulthandler.cancel_dump_traceback_later()
    sys.stdout.flush()
    sys.stderr.flush()


def _print_into(folder: Path) -> None:
    for descriptor, name in _STREAMS.items():
        with (folder / name).open("wb") as file:
            os.dup2(file.fileno(), descriptor)


def _has_ended(child: int, fork: _Fork, output_bytes: int) -> bool:
    """Report a fork that has ended, or kill one that is past a limit."""
    ended, status = os.waitpid(child, os.WNOHANG)
    seconds = time.monotonic() - fork.started
    if ended:
        ending = [str(fork.folder), os.waitstatus_to_exitcode(status), fork.passed_limit, seconds]
        os.write(2, f"\n{JOB_ENDED}{json.dumps(ending)}\n".encode())
        return True
    if sum((fork.folder / name).stat().st_size for name in _STREAMS.values()) > output_bytes:
        fork.passed_limit = "output"
    elif seconds > fork.seconds:
        fork.passed_limit = "time"
    if fork.passed_limit:
        os.kill(child, signal.SIGKILL)
    return False
