"""Find which of the pins changed since a revision break a probe. Changes no file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.formats.state import TargetState
from lockmatrix.locking.between import Between
from lockmatrix.model import Lock
from lockmatrix.results import ProbeResult, TargetResult
from lockmatrix.workflows.refreshing.culprits import Culprit, Fault, find_culprit
from lockmatrix.workflows.refreshing.trials import BudgetSpentError, Trials


@dataclass
class Bisection:
    results: list[TargetResult] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    #: Failures that the revision had too, by target.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)
    flaky: list[tuple[str, str]] = field(default_factory=list)
    runs: int = 0


def bisect(trials: Trials, states: Sequence[TargetState], before: Mapping[str, Lock]) -> Bisection:
    found = Bisection()
    for state in states:
        name = state.target.name
        if name not in before:
            continue
        between = Between(trials.verifier.session, before[name], state)
        if not between.changes:
            continue
        result = trials.verify(state)
        found.results.append(result)
        for probe in (each for each in result.probes if each.status == "failed"):
            if trials.probe(old_state(state, before[name]), probe.name).status == "failed":
                found.known.append((name, probe))
            else:
                suspects = [culprit.names for culprit in found.culprits]
                found.culprits += _all_culprits(
                    between, Fault.of_probe(trials, name, probe), suspects
                )
    return replace(found, flaky=trials.flaky, runs=trials.runs)


def old_state(state: TargetState, old: Lock) -> TargetState:
    target = state.target
    if target.torch.provided and (torch := old.version_of("torch")):
        target = replace(target, torch=replace(target.torch, provided=torch))
    return replace(state, target=target, lock=old)


def _all_culprits(between: Between, fault: Fault, suspects: list[list[str]]) -> Iterator[Culprit]:
    """After each, look again among the changes that can be made without it."""
    among = between.changes
    while among:
        culprit = find_culprit(between, fault, among, suspects)
        yield culprit
        among = [name for name in among if name not in culprit.names]
        rest = between.state(among)
        if rest and set(between.made_in(rest.lock)) >= set(culprit.names):
            alone = {name: between.state([name]) for name in among}
            among = [
                name
                for name, state in alone.items()
                if state and set(between.made_in(state.lock)).isdisjoint(culprit.names)
            ]
            rest = between.state(among)
        try:
            if not (culprit.is_certain and rest and fault.shows_in(rest)):
                return
        except BudgetSpentError:
            return
