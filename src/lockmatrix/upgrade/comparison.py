"""Hold what a probe shows with a new lock against what it shows with the old one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from lockmatrix.errors import UnavailableError
from lockmatrix.locking.changes import Change
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.stack.protocol import TAG_SOURCES
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.trials import Trials

#: A fault that shows this many times in a row is steady. Any other gets the second many tries.
_STEADY, _TRIES = 3, 4


@dataclass(frozen=True)
class Fault:
    """A probe or a check that fails, or shows less, where it did not before."""

    target: str
    cause: ProbeResult
    #: Whether a candidate has the fault, in so many runs if it is steady. None if that cannot be
    #: told, since it showed on another machine or only once.
    shows_in: Callable[[TargetState, int], bool] | None = None
    is_reported: bool = False

    @property
    def name(self) -> str:
        """The probe's name, or `check: CODE` for a finding."""
        return self.cause.name

    def persists_in(self, state: TargetState) -> bool:
        """Whether a candidate has it, even with a second chance."""
        return bool(self.shows_in and self.shows_in(state, 2))


@dataclass(frozen=True)
class Comparison:
    """One target's new lock, and the way to its old one. It has none if it is new."""

    trials: Trials
    state: TargetState
    candidates: CandidateLocks | None

    def fault(self, name: str) -> Fault | None:
        """What a probe has newly broken, if anything. A retry that passes is no excuse.

        A failure that comes and goes is flaky, and no fault, if the old lock has it in any of
        `_TRIES` runs. Otherwise each candidate gets that many runs; and if it never recurs, no
        search can tell the candidates apart, so all of the target's changes stay under suspicion.
        """
        trials, state, target = self.trials, self.state, self.state.target.name
        runs = trials.attempts(
            state, name, self._passes_needed(name), lambda run: run.status != "passed"
        )
        worst = next((run for run in runs if run.status != "passed"), runs[0])
        if worst.is_plain_pass or not worst.is_worse_than(old := self.before(worst)):
            return None

        def is_worse(run: ProbeResult) -> bool:
            return run.is_worse_than(old)  # a candidate that does not install is untestable

        def always(state: TargetState, most: int, *, is_search: bool = True) -> bool:
            runs = trials.attempts(
                state, name, most, lambda r: not is_worse(r), is_search=is_search
            )
            return all(map(is_worse, runs))

        def ever(state: TargetState, _: int) -> bool:
            runs = trials.attempts(state, name, _TRIES, is_worse, is_search=True)
            return any(map(is_worse, runs))

        cause = _as_failure(worst, old)
        if always(state, _STEADY, is_search=False):
            return Fault(target, cause, always)
        if self._is_flaky_before(worst):
            return None
        runs = trials.attempts(state, name, 1 + _TRIES)
        count = sum(map(is_worse, runs))
        cause = replace(cause, detail=f"in {count} of {len(runs)} runs: {cause.detail}")
        return Fault(target, cause, ever if count > 1 else None)

    def before(self, new: ProbeResult) -> ProbeResult:
        """The same probe with the old lock; or with the nearest, if that no longer installs."""
        name, unknown = new.name, ProbeResult(new.name, "skipped", "")
        if self.candidates is None:
            return unknown
        try:
            result = self.trials.probe(self.candidates.old_state, name)
        except UnavailableError:  # a run that fails is judged by the old one, or not at all
            if new.status == "failed":
                raise
            return unknown
        if result.name != name and (nearest := self.candidates.state([])):
            result = self.trials.probe(nearest, name)
        return result if result.name == name else unknown

    def result(self) -> tuple[TargetResult, list[ProbeResult]]:
        """The new lock's result, in which a loss is a failure; and the failures that are old."""
        result, probes, known = self.trials.verify(self.state), [], []
        for first in result.probes:
            fault = self.fault(first.name)
            probe = fault.cause if fault else first
            if first.status == "failed" and not fault:
                probe = self.trials.probe(self.state, first.name)
                if probe.status != "failed":
                    result = result.noting(f"{first.name} is flaky, as it was: {first.summary}")
                elif probe.hides_faults and self._changes:
                    note = f"unproved: {probe.name} fails with the old lock too, and may hide more"
                    result = result.noting(note, incomplete=True)
                known += [probe] if probe.status == "failed" else []
            facts = {key: fact for key, fact in probe.facts.items() if key != TAG_SOURCES}
            probes.append(replace(probe, facts=facts))
        return replace(result, probes=tuple(probes)), known

    @cached_property
    def _changes(self) -> list[Change]:
        return self.candidates.changes_to(self.state) if self.candidates else []

    def _passes_needed(self, name: str) -> int:
        """Two on the first target that has a change, so that a crash in every other run shows."""
        trials, target = self.trials, self.state.target.name
        if name not in (*trials.verifier.project.commands, "imports"):
            return 1
        firsts = {trials.first_with.setdefault(f"{c.old} {c.new}", target) for c in self._changes}
        is_flaky = any(probe == name for _, probe in trials.flaky)
        return 2 if target in firsts or (firsts and is_flaky) else 1

    def _is_flaky_before(self, new: ProbeResult) -> bool:
        def is_as_bad(old: ProbeResult) -> bool:
            return old.name == new.name and not new.is_worse_than(old)

        if self.candidates is None:
            return False
        runs = self.trials.attempts(self.candidates.old_state, new.name, _TRIES, is_as_bad)
        return any(map(is_as_bad, runs))


def _as_failure(new: ProbeResult, old: ProbeResult) -> ProbeResult:
    """A run that has only lost something, as one that fails for that."""
    if new.fails_beyond(old.faults):
        return new
    lost = new.losses_since(old)
    lines = [f"{name} was shown before, and is not now: {why}" for name, why in lost.items()]
    facts = {**new.facts, "faults": [*new.faults, *lost]}
    return replace(new, status="failed", detail="\n".join(lines), facts=facts)
