"""Find a smallest set of items that shows a fault."""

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
        low, high = 1, len(rest)
        while low < high:
            middle = (low + high) // 2
            if fails([*rest[:middle], *needed]):
                high = middle
            else:
                low = middle + 1
        needed = [rest[low - 1], *needed]
        rest = rest[: low - 1]
    return needed
