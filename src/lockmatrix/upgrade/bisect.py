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
from lockmatrix.upgrade.tags import TagChange, changed_tags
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
    #: Each `PROBE on TARGET` that fails newly, on a target with no moved pin or no old lock.
    unexplained: list[str] = field(default_factory=list)
    changed_tags: list[TagChange] = field(default_factory=list)


def bisect(
    trials: Trials,
    states: Sequence[TargetState],
    before: Mapping[str, Lock],
    *,
    verifies_all: bool = False,
) -> Bisection:
    """Verify each target whose pins differ from `before`, and find what causes new failures.

    With `verifies_all`, the other targets get a result too.
    """
    searches = {
        state.target.name: _candidates(trials, before, state)
        for state in states
        if state.target.name in before
    }
    old_states = {name: candidates.old_state for name, candidates in searches.items()}
    trials.verifier = replace(trials.verifier, before=old_states)
    found, upgrades = Bisection(), []
    for state in states:
        candidates = searches.get(state.target.name)
        if not verifies_all and not (candidates and candidates.changes):
            continue
        if candidates:
            upgrades.append((candidates.old_state, state))
        for probe in trials.verify(state).failures:
            _explain(trials, candidates, state, probe, found)
        found.results.append(trials.verify(state))  # in which some may now be flaky
    tags = changed_tags(trials, upgrades)
    return replace(found, flaky=trials.flaky, runs=trials.runs, changed_tags=tags)


def _candidates(trials: Trials, before: Mapping[str, Lock], state: TargetState) -> CandidateLocks:
    together = list(trials.verifier.project.together)
    for lock in (before[state.target.name], state.lock):  # a split group may be the very fault
        split = list(split_groups(together, state.target, lock))
        together = [group for group in together if group not in split]
    candidates = CandidateLocks.of(trials.verifier.session, before, state, (), together)
    trials.changed.update(candidates.changes)
    return candidates


def _explain(
    trials: Trials,
    candidates: CandidateLocks | None,
    state: TargetState,
    failure: ProbeResult,
    found: Bisection,
) -> None:
    """Add to `found` that a failure is known, or its culprits, or that it has none."""
    target = state.target.name
    known = faults_before(trials, candidates, failure.name) if candidates else frozenset()
    if not failure.fails_beyond(known):
        found.known.append((target, failure))
    elif not trials.fails_again(state, failure.name):
        return
    elif candidates is None or not candidates.changes:
        found.unexplained.append(f"{failure.name} on {target}")
    else:
        fault = Fault.of_probe(trials, target, failure, known)
        found.is_complete &= _add_culprits(candidates, fault, found.culprits)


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
