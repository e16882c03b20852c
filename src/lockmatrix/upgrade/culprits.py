"""Search a target's changed pins for the fewest that show a fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lockmatrix.locking.changes import Change
from lockmatrix.model.findings import Finding
from lockmatrix.model.results import INSTALL, ProbeResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.system.minimal_subset import minimal_subset
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.trials import BudgetSpentError, Trials


def _cannot_be_seen(state: TargetState) -> bool:
    return False


@dataclass(frozen=True)
class Fault:
    """A probe that fails, or a finding that `check` makes, where it did not before."""

    target: str
    cause: ProbeResult | Finding
    #: Whether a target with some candidate lock has the fault.
    shows_in: Callable[[TargetState], bool] = _cannot_be_seen
    #: The same question, with a second chance for a probe that fails.
    persists_in: Callable[[TargetState], bool] = _cannot_be_seen
    #: It showed on another machine, and this one cannot test for it.
    is_reported: bool = False

    @property
    def name(self) -> str:
        """The probe's name, or `check: CODE` for a finding."""
        cause = self.cause
        return cause.name if isinstance(cause, ProbeResult) else f"check: {cause.code}"

    @classmethod
    def of_probe(
        cls, trials: Trials, target: str, failure: ProbeResult, known: frozenset[str]
    ) -> "Fault":
        """The fault of a probe that fails beyond the `known` faults.

        Each new run that tests for it is charged to the budget.
        """

        def fails(chances: int, state: TargetState) -> bool:
            # A candidate that does not install is untestable, and not bad.
            result = trials.probe(state, failure.name, chances=chances, is_search=True)
            return result.name == failure.name and result.fails_beyond(known)

        return cls(target, failure, partial(fails, 1), partial(fails, 2))


@dataclass(frozen=True)
class Culprit:
    """The changes that cause a fault."""

    fault: Fault
    #: Several, if they fail only together.
    changes: tuple[Change, ...]
    #: False if the budget ran out, and these are merely the ones still under suspicion.
    is_certain: bool = True
    #: What cannot stay as it was when these change, and so may be the deeper cause.
    along: tuple[Change, ...] = ()

    @property
    def names(self) -> list[str]:
        """The packages that change."""
        return [change.package for change in self.changes]


def faults_before(trials: Trials, candidates: CandidateLocks, probe: str) -> frozenset[str]:
    """What a probe fails on with the old lock.

    If the old lock no longer installs, the nearest one that resolves speaks for it.
    """
    result = trials.probe(candidates.old_state, probe)
    if result.name == INSTALL and probe != INSTALL and (nearest := candidates.state([])):
        result = trials.probe(nearest, probe)
    return result.faults if result.name == probe else frozenset()


def find_culprit(
    candidates: CandidateLocks,
    fault: Fault,
    among: Sequence[str],
    suspects: Sequence[list[str]] = (),
) -> Culprit:
    """Find the fewest changes that show the fault, among some that together do.

    `suspects` are tried first, since they broke something else.
    """
    smallest = list(among)

    def fails(taken: list[str]) -> bool:
        nonlocal smallest
        state = candidates.state(taken)
        if state is None or not fault.shows_in(state):
            return False
        smallest = min(smallest, taken, key=len)
        return True

    try:
        start = among
        for suspect in suspects:
            if set(suspect) <= set(among) and fails(suspect):
                start = suspect
                break
        found = _innermost(candidates, minimal_subset(start, fails), fails)
        state = candidates.state(found)
        assert state is not None
        if fault.shows_in(state) and not fault.persists_in(state):  # a flaky run misled us
            return find_culprit(candidates, fault, among, suspects)
    except BudgetSpentError:
        return replace(_culprit(candidates, fault, smallest), is_certain=False)
    made = candidates.changes_to(state)
    along = (
        change for change in made if change.package not in found and change.kind != "hashes-changed"
    )
    return replace(_culprit(candidates, fault, found), along=tuple(along))


def _culprit(candidates: CandidateLocks, fault: Fault, names: Sequence[str]) -> Culprit:
    old, new = (over_base(each).lock.by_name for each in (candidates.old_state, candidates.new))
    return Culprit(
        fault, tuple(Change(fault.target, name, old.get(name), new.get(name)) for name in names)
    )


def _innermost(
    candidates: CandidateLocks, found: list[str], fails: Callable[[list[str]], bool]
) -> list[str]:
    """Narrow `found` to the real culprit: a package that only drags it along is not to blame."""

    def made(taken: list[str]) -> list[str]:
        state = candidates.state(taken)
        return candidates.made_in(state) if state else taken

    for name in found:
        others = [other for other in made(found) if other != name]
        if len(others) >= len(found) and name not in made(others) and fails(others):
            return _innermost(candidates, minimal_subset(others, fails), fails)
    return found
