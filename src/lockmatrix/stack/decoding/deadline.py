"""Run native code under a time limit. A thread cannot be stopped, so it runs in a process."""

import os
import pickle
import signal
import tempfile
import warnings
from collections.abc import Callable
from typing import IO, NoReturn

from lockmatrix.stack.decoding.errors import UnsupportedError


def run_with_deadline(work: Callable[[], str], seconds: float) -> str:
    """Return or raise what `work` does, from a fork of this process.

    Raises TimeoutError at the limit and ChildProcessError if the fork crashes. A fork starts
    in milliseconds, where a new interpreter would import torch for seconds. In return `work`
    must keep away from torch, the GPU and any lock that another thread may hold.
    """
    if not hasattr(os, "fork"):
        raise UnsupportedError("a time limit needs os.fork, which this system lacks")
    # Not a pipe: a fork from another thread would inherit its end and keep it open.
    with tempfile.TemporaryFile() as reply:
        with warnings.catch_warnings():
            # Python warns of deadlock when there are threads; here the timer would end one.
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            child = os.fork()
        if child == 0:
            _work_and_exit(work, seconds, reply)
        code = _wait(child)
        if code == -signal.SIGALRM:
            raise TimeoutError(f"stopped after {seconds:g} s")
        if code != 0:
            raise ChildProcessError(signal.strsignal(-code) if code < 0 else f"exit status {code}")
        reply.seek(0)
        result: str | Exception = pickle.load(reply)
    if isinstance(result, Exception):
        raise result
    return result


def _work_and_exit(work: Callable[[], str], seconds: float, reply: IO[bytes]) -> NoReturn:
    try:
        # The kernel enforces the limit, so it holds even if the parent is killed meanwhile.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, seconds)
        result: str | Exception
        try:
            result = work()
        except Exception as error:
            result = error
        pickle.dump(result, reply)
        reply.flush()
        os._exit(0)
    finally:
        # Never unwind into the parent's stack, or run its exit handlers.
        os._exit(1)


def _wait(child: int) -> int:
    try:
        _, status = os.waitpid(child, 0)
    except ChildProcessError:
        raise  # Reaped elsewhere, so the id is no longer ours to kill.
    except BaseException:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise
    return os.waitstatus_to_exitcode(status)
