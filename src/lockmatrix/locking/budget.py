"""The tries that all the searches of one plan share."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from lockmatrix.checks.wording import describe
from lockmatrix.model.requirements import Demand

_log = logging.getLogger(__name__)
#: For each target. One count for all would let the order of threads decide a lock.
TRIES = 100
#: These are kept from the searches that only improve a lock, for those that must find one.
RESERVED = 30


class Budget:
    """Counts the tries that searches make, and logs each."""

    def __init__(self) -> None:
        self._spent: dict[str, set[frozenset[Demand]]] = defaultdict(set)

    def allows(
        self,
        target: str,
        earlier: Sequence[Demand],
        new: Sequence[Demand],
        *,
        is_free: bool = False,
        is_optional: bool = False,
    ) -> bool:
        """Whether a search may add new bounds to its earlier ones. It warns if not.

        A target is solved again for the others' sake, so the same bounds are charged only once.
        """
        spent, bounds = self._spent[target], frozenset((*earlier, *new))
        if not (is_free or bounds in spent):
            if len(spent) >= TRIES - RESERVED * is_optional:
                loss = "more pins may move than must" if is_optional else "a lock may be missed"
                _log.warning("%s: the search has used up its budget, so %s", target, loss)
                return False
            spent.add(bounds)
        _log.debug("%s: trying %s", target, " ".join(describe(new).split()))
        return True
