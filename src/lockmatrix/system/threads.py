"""Work that waits on the network or on subprocesses, side by side."""

import sysconfig
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: In a worker, `cancelled` is the event that Ctrl-C sets. Only the main thread gets the signal.
_worker = threading.local()


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = 16
) -> list[Result]:
    """Do the work on each item, and give the results in order. A failure drops the rest."""
    pool, cancelled = _pool(workers)
    try:
        return list(pool.map(work, items))
    except KeyboardInterrupt:
        cancelled.set()
        raise
    finally:
        pool.shutdown(wait=not cancelled.is_set(), cancel_futures=True)


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Start the work, which ends on Ctrl-C if its caller is a worker."""
    pool, _ = _pool(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def _pool(workers: int) -> tuple[ThreadPoolExecutor, threading.Event]:
    # Python 3.11 fills this table at first use with no lock, and finding uv reads it.
    sysconfig.get_config_vars()
    cancelled = getattr(_worker, "cancelled", None) or threading.Event()
    arguments = _worker, "cancelled", cancelled
    return ThreadPoolExecutor(workers, initializer=setattr, initargs=arguments), cancelled


def raise_if_cancelled() -> None:
    """Pass Ctrl-C on to a worker. Whatever waits calls this now and then."""
    cancelled = getattr(_worker, "cancelled", None)
    if cancelled and cancelled.is_set():
        raise KeyboardInterrupt
