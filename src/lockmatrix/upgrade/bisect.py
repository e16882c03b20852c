"""Find which of the pins changed since a revision break a probe. Changes no file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.agreement import split_groups
from lockmatrix.model.locks import Lock
from lockmatrix.model.results import ProbeResult, TargetResult, unless_run
from lockmatrix.model.state import TargetState
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.comparison import Comparison, Fault
from lockmatrix.upgrade.culprits import Culprit, find_culprit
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

    A package that was added or removed is a change like any other.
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
        has_changed = candidates and candidates.changes_to(state)
        files = audit(trials.verifier.project, [state], Need.FILES, beside=trials.verifier.beside)
        if not (verifies_all or has_changed or files.errors):
            continue
        if candidates:
            upgrades.append((candidates.old_state, state))
        found.results.append(_explain(Comparison(trials, state, candidates), found))
    found.results = unless_run(found.results, trials.verifier.options.probes)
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


def _explain(comparison: Comparison, found: Bisection) -> TargetResult:
    """A target's result. Each failure is added to `found`: as known, or with any culprits."""
    state, candidates = comparison.state, comparison.candidates
    result, known = comparison.result()
    result = comparison.trials.verifier.checked(result, state, Need.FILES)
    for probe in result.failures:
        fault = comparison.fault(probe.name)
        if fault and candidates and candidates.changes:
            found.is_complete &= _add_culprits(candidates, fault, found.culprits)
        elif not fault and (probe in known or comparison.before(probe).faults):
            found.known.append((result.name, probe))
        else:  # no pin has moved, or the finding is about the file or the other locks
            found.unexplained.append(f"{probe.name} on {result.name}")
    return result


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
                return fault.shows_in is None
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
