"""Find a smallest set of items that shows a fault."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimal_subset(items: Sequence[Item], fails: Callable[[list[Item]], bool]) -> list[Item]:
    """A failing subset from which no item can go. All of `items` together must fail.

    Bisects for the shortest failing prefix, whose last item is needed; then again among the
    items before it. Each needed item costs about log2(n) calls.
    """
    needed: list[Item] = []
    rest = list(items)
    while rest and not (needed and fails(needed)):
        length = bisect_left(range(len(rest)), True, lo=1, key=lambda n: fails(rest[:n] + needed))
        needed.insert(0, rest[length - 1])
        del rest[length - 1 :]
    return needed
