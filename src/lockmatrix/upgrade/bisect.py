"""Find which of the pins changed since a revision break a probe. Changes no file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lockmatrix.checks.agreement import split_groups
from lockmatrix.model.locks import Lock
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.culprits import Culprit, Fault, faults_before, find_culprit
from lockmatrix.upgrade.trials import BudgetSpentError, Trials


@dataclass
class Bisection:
    """What `bisect` found, over all targets."""

    results: list[TargetResult] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    #: Failures that the revision had too, by target.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)
    flaky: list[tuple[str, str]] = field(default_factory=list)
    runs: int = 0
    #: False if the budget ran out, so that there may be further culprits.
    is_complete: bool = True


def bisect(trials: Trials, states: Sequence[TargetState], before: Mapping[str, Lock]) -> Bisection:
    """Verify each target whose pins differ from `before`, and find what causes new failures."""
    found = Bisection()
    for state in states:
        name = state.target.name
        if name not in before:
            continue
        together = list(trials.verifier.project.together)
        for lock in (before[name], state.lock):  # a group that is split may be the very fault
            split = list(split_groups(together, state.target, lock))
            together = [group for group in together if group not in split]
        candidates = CandidateLocks.of(trials.verifier.session, before, state, (), together)
        if not candidates.changes:
            continue
        result = trials.verify(state)
        found.results.append(result)
        for probe in result.probes:
            if probe.status != "failed":
                continue
            known = faults_before(trials, candidates, probe.name)
            if not probe.fails_beyond(known):
                found.known.append((name, probe))
            else:
                fault = Fault.of_probe(trials, name, probe, known)
                if not _add_culprits(candidates, fault, found.culprits):
                    found.is_complete = False
    return replace(found, flaky=trials.flaky, runs=trials.runs)


def _add_culprits(candidates: CandidateLocks, fault: Fault, culprits: list[Culprit]) -> bool:
    """Append the fault's culprits, looking again among the other changes after each.

    Returns False if the budget runs out first.
    """
    suspects = [culprit.names for culprit in culprits]
    among = candidates.changes
    with suppress(BudgetSpentError):
        while True:
            culprit = find_culprit(candidates, fault, among, suspects)
            culprits.append(culprit)
            if not culprit.is_certain:
                break
            among = _apart_from(candidates, culprit.names, among)
            rest = candidates.state(among) if among else None
            if rest is None or not fault.persists_in(rest):
                return True
    return False


def _apart_from(candidates: CandidateLocks, culprit: list[str], among: list[str]) -> list[str]:
    """The changes that can be made without dragging the culprit in."""

    def avoids(taken: list[str]) -> bool:
        state = candidates.state(taken)
        return state is not None and not set(candidates.made_in(state)) >= set(culprit)

    others = [name for name in among if name not in culprit]
    if avoids(others):
        return others
    alone = {name: candidates.state([name]) for name in others}
    return [
        name
        for name, state in alone.items()
        if state and set(candidates.made_in(state)).isdisjoint(culprit)
    ]
