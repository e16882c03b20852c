"""The tries that all the searches of one plan share."""

import logging
from collections import Counter

_log = logging.getLogger(__name__)
#: For each target. One count for all would let the order of threads decide a lock.
TRIES = 100
#: These are kept from the searches that only improve a lock, for those that must find one.
RESERVED = 30


class Budget:
    """Counts the tries that searches make, and logs each."""

    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def allows(self, target: str, what: str, cost: int = 1, *, is_optional: bool = False) -> bool:
        """Whether a search may make one more try for a target. It warns if not."""
        if cost and self._spent[target] >= TRIES - RESERVED * is_optional:
            loss = "more pins may move than must" if is_optional else "a lock may have been missed"
            _log.warning("%s: the search has used up its budget, so %s", target, loss)
            return False
        self._spent[target] += cost
        _log.debug("%s: trying %s", target, what)
        return True
