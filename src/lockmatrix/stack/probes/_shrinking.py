"""Shorten a sequence of calls for as long as it still shows a breach of the contract."""

import time
from collections.abc import Iterator

from lockmatrix.stack.probes._contract import (
    Adapter,
    Breach,
    Call,
    OutsideContractError,
    find_breaches,
)

#: Up to this many calls, every run of them is tried for removal. Beyond, only even shares are.
_FEW = 16


def shorten(
    adapter: Adapter, calls: list[Call], breach: Breach, deadline: float
) -> tuple[list[Call], Breach]:
    """The fewest calls and tokens that were found to give the breach's symptom, by the deadline."""
    calls = calls[: breach.place + 1]
    while True:
        for candidate in _shorter(calls):
            if time.monotonic() > deadline:
                return calls, breach
            if again := _same_breach(adapter, candidate, breach):
                calls, breach = candidate[: again.place + 1], again
                break
        else:
            return calls, breach


def _same_breach(adapter: Adapter, calls: list[Call], breach: Breach) -> Breach | None:
    try:
        found = find_breaches(adapter, calls)
    except OutsideContractError:
        return None
    return next((each for each in found if each.symptom == breach.symptom), None)


def _shorter(calls: list[Call]) -> Iterator[list[Call]]:
    """Shorter sequences, the greatest savings first."""
    last = calls[-1].stream
    others = list(dict.fromkeys(call.stream for call in calls if call.stream is not last))
    for start, end in _runs(len(others)):
        kept = {*others[:start], *others[end:], last}
        yield [call for call in calls if call.stream in kept]
    for start, end in _runs(len(calls) - 1):
        yield calls[:start] + calls[end:]
    for place, call in enumerate(calls):
        before, after = calls[:place], calls[place + 1 :]
        if after and (joined := _joined(call, after[0])):
            yield [*before, joined, *after[1:]]
        if call.method == "rollback":
            yield [*before, call._replace(argument=call.argument - 1), *after]
        if call.method in ("accept", "validate"):
            for start, end in _runs(len(call.argument)):
                tokens = call.argument[:start] + call.argument[end:]
                yield [*before, call._replace(argument=tokens), *after]


def _joined(first: Call, second: Call) -> Call | None:
    """One call that may do the work of an `accept` and of the call after it."""
    if first.method != "accept" or first.stream is not second.stream:
        return None
    if second.method in ("accept", "validate"):
        return second._replace(argument=first.argument + second.argument)
    if second.method == "rollback":
        return first._replace(argument=first.argument[: -second.argument])
    return None


def _runs(count: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of items to try leaving out, the longest first."""
    size = count
    while size:
        step = 1 if count <= _FEW else size
        for start in range(0, count - size + 1, step):
            yield start, start + size
        size = size - 1 if count <= _FEW else size // 2
