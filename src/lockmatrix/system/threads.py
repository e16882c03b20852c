"""Work that waits on the network or on subprocesses, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lockmatrix.system.process import cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = 16
) -> list[Result]:
    """Results in the items' order. The first failure drops the work not yet begun."""
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(work, items))
    except KeyboardInterrupt:
        cancelled.set()
        raise
    finally:
        pool.shutdown(wait=not cancelled.is_set(), cancel_futures=True)
