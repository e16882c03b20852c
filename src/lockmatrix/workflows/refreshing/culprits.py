"""Search a target's changed pins for the fewest that show a fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from lockmatrix.formats.state import TargetState
from lockmatrix.locking.between import Between
from lockmatrix.locking.changes import Change
from lockmatrix.results import ProbeResult
from lockmatrix.search import minimal_subset
from lockmatrix.workflows.refreshing.trials import BudgetSpentError, Trials


@dataclass(frozen=True)
class Fault:
    """A probe that fails, or a finding that `check` makes, where it did not before."""

    target: str
    name: str
    detail: str
    shows_in: Callable[[TargetState], bool]

    @classmethod
    def of_probe(cls, trials: Trials, target: str, failure: ProbeResult) -> "Fault":
        def shows_in(state: TargetState) -> bool:
            # A candidate that does not install is untestable, and not bad.
            result = trials.probe(state, failure.name, is_search=True)
            return (result.name, result.status) == (failure.name, "failed")

        return cls(target, failure.name, failure.detail, shows_in)


@dataclass(frozen=True)
class Culprit:
    fault: Fault
    #: Several, if they fail only together.
    changes: tuple[Change, ...]
    #: False if the budget ran out, and these are merely the ones still under suspicion.
    is_certain: bool = True

    @property
    def names(self) -> list[str]:
        return [change.package for change in self.changes]


def find_culprit(
    between: Between, fault: Fault, among: Sequence[str], suspects: Sequence[list[str]] = ()
) -> Culprit:
    """`among` shows the fault. `suspects` are tried first: they broke something else."""
    smallest = list(among)

    def fails(taken: list[str]) -> bool:
        nonlocal smallest
        state = between.state(taken)
        if state is None or not fault.shows_in(state):
            return False
        smallest = min(smallest, taken, key=len)
        return True

    def culprit(names: list[str]) -> Culprit:
        old, new = between.old.by_name, between.new.lock.by_name
        return Culprit(fault, tuple(Change(fault.target, n, old.get(n), new.get(n)) for n in names))

    try:
        start = next((each for each in suspects if set(each) <= set(among) and fails(each)), among)
        return culprit(_innermost(between, minimal_subset(start, fails), fails))
    except BudgetSpentError:
        return replace(culprit(smallest), is_certain=False)


def _innermost(between: Between, found: list[str], fails: Callable[[list[str]], bool]) -> list[str]:
    """A package that only drags the real culprit along is not to blame."""

    def made(taken: list[str]) -> list[str]:
        state = between.state(taken)
        return between.made_in(state.lock) if state else taken

    for name in found:
        others = [each for each in made(found) if each != name]
        if len(others) >= len(found) and name not in made(others) and fails(others):
            return _innermost(between, minimal_subset(others, fails), fails)
    return found
