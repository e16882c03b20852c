"""Search a target's changed pins for the fewest that show a fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lockmatrix.locking.changes import Change
from lockmatrix.model.state import over_base
from lockmatrix.system.minimal_subset import Item, minimal_subset
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.comparison import Comparison, Fault
from lockmatrix.upgrade.trials import BudgetSpentError
from lockmatrix.verify.findings import errors_in


@dataclass(frozen=True)
class Culprit:
    """The changes that cause a fault."""

    fault: Fault
    #: Several, if they fail only together.
    changes: tuple[Change, ...]
    #: False if the search could not go on, and these are merely the ones still under suspicion.
    is_certain: bool = True
    #: What cannot stay as it was when these change, and so may be the deeper cause.
    along: tuple[Change, ...] = ()

    @property
    def names(self) -> list[str]:
        """The packages that change."""
        return [change.package for change in self.changes]


def find_culprit(
    candidates: CandidateLocks,
    fault: Fault,
    among: Sequence[str],
    suspects: Sequence[list[str]] = (),
) -> Culprit:
    """Find the fewest changes that show the fault, among some that together do.

    `suspects` are tried first, since they broke something else.
    """
    smallest, shows_in = list(among), fault.shows_in
    if shows_in is None:
        return replace(_culprit(candidates, fault, among), is_certain=len(among) == 1)

    def fails(taken: list[str]) -> bool:
        nonlocal smallest
        state = candidates.state(taken)
        if state is None or not shows_in(state, 1):
            return False
        smallest = min(smallest, taken, key=len)
        return True

    def made(taken: list[str]) -> list[str]:
        state = candidates.state(taken)
        return candidates.made_in(state) if state else taken

    try:
        start = among
        for suspect in suspects:
            if set(suspect) <= set(among) and fails(suspect):
                start = suspect
                break
        found = fewest_changes(start, made, fails)
        state = candidates.state(found)
        assert state is not None
        if shows_in(state, 1) and not fault.persists_in(state):  # a flaky run misled us
            return find_culprit(candidates, fault, among, suspects)
    except BudgetSpentError:
        return replace(_culprit(candidates, fault, smallest), is_certain=False)
    along = (
        change
        for change in candidates.changes_to(state)
        if change.package not in found and change.kind != "hashes-changed"
    )
    return replace(_culprit(candidates, fault, found), along=tuple(along))


def uninstallable(comparison: Comparison, fault: Fault) -> Culprit | None:
    """The nearest change to a release that has lost its wheel. No search could resolve it."""
    candidates, lock = comparison.candidates, comparison.state.lock
    assert candidates is not None
    now = comparison.trials.probe(comparison.state, fault.name)
    known = comparison.before(now).faults
    for error in errors_in(now):
        for name in reversed(lock.chain_to(error.package or "")):
            if name in candidates.changes and error.package not in known:
                return _culprit(candidates, fault, [name])
    return None


def _culprit(candidates: CandidateLocks, fault: Fault, names: Sequence[str]) -> Culprit:
    old, new = (over_base(each).lock.by_name for each in (candidates.old_state, candidates.new))
    return Culprit(
        fault, tuple(Change(fault.target, name, old.get(name), new.get(name)) for name in names)
    )


def fewest_changes(
    among: Sequence[Item],
    made: Callable[[list[Item]], list[Item]],
    shows: Callable[[list[Item]], bool],
) -> list[Item]:
    """The fewest changes with which something shows, among some with which it does.

    `made` gives the changes that taking some leads to. One that only drags the decisive change
    along is not part of the answer.
    """
    found = minimal_subset(among, shows)
    for change in found:
        others = [other for other in made(found) if other != change]
        if len(others) >= len(found) and change not in made(others) and shows(others):
            return fewest_changes(others, made, shows)
    return found
