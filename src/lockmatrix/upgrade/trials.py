"""Run probes on locks, remembering each result, and within a budget while searching."""

import logging
from dataclasses import dataclass, field, replace

from lockmatrix.errors import UnavailableError
from lockmatrix.model.results import INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.stack.protocol import TAG_SOURCES
from lockmatrix.verify.identity import Identity
from lockmatrix.verify.verifier import Verifier

_log = logging.getLogger(__name__)
#: A culprit among n changes costs about log2(n) + 3 runs, and more changes bring more culprits.
_LEAST_BUDGET, _CHANGES_PER_RUN = 60, 3


class BudgetSpentError(Exception):
    """A search needs another probe run, and the budget allows no more."""


@dataclass
class Trials:
    """Runs probes on locks, remembers the results, and counts the runs that searches make."""

    verifier: Verifier
    #: The most probe runs that searching may take. None lets it grow with the changes.
    budget: int | None = None
    #: The packages whose changes are under suspicion, on any target.
    changed: set[str] = field(default_factory=set)
    #: The probe runs that searching has taken.
    runs: int = 0
    #: Probes that failed and then passed on the same lock, as (target, probe).
    flaky: list[tuple[str, str]] = field(default_factory=list)
    _whole: dict[tuple[str, str], TargetResult] = field(default_factory=dict)
    #: By target, lock and probe: the result of each run.
    _attempts: dict[tuple[str, str, str], list[ProbeResult]] = field(default_factory=dict)

    def verify(self, state: TargetState) -> TargetResult:
        """The result of every probe on a lock. One that fails gets a second chance."""
        key = state.target.name, self._identity(state)
        if key not in self._whole:
            result = self.verifier.verify(state, is_trial=True)
            if result.unavailable:  # `binaries` was asked for, and could not read a wheel
                raise UnavailableError(f"{result.name}: {result.probes[-1].summary}")
            self._attempts.update({(*key, probe.name): [probe] for probe in result.probes})
            self._whole[key] = result
        result = self._whole[key]
        probes, notes = [], [result.note]
        for first in result.probes:
            probe = self.probe(state, first.name)
            facts = {name: fact for name, fact in probe.facts.items() if name != TAG_SOURCES}
            probes.append(replace(probe, facts=facts))
            if probe.status != first.status:
                notes.append(f"{first.name} is flaky: it failed at first, with: {first.summary}")
        return replace(result, probes=tuple(probes), note="\n".join(filter(None, notes)))

    def fails_again(self, state: TargetState, name: str) -> bool:
        """Whether a probe that has failed twice fails a third time.

        This is asked after the old lock has passed. An outage that covered the first two tries
        would otherwise be blamed on the upgrade.
        """
        return self.probe(state, name, chances=3).status == "failed"

    def probe(
        self, state: TargetState, name: str, *, chances: int = 2, is_search: bool = False
    ) -> ProbeResult:
        """The result of one probe, or of the failed installation that kept it from running.

        A probe that fails is run up to `chances` times. With `is_search`, each run is charged to
        the budget, and BudgetSpentError is raised when that is spent.
        """
        target = state.target.name
        attempts = self._attempts.setdefault((target, self._identity(state), name), [])
        while len(attempts) < chances and all(attempt.status == "failed" for attempt in attempts):
            if is_search:
                if self.runs >= self._most_runs:
                    raise BudgetSpentError
                self.runs += 1
            if attempts:
                _log.info("%s: %s failed, and gets another try", target, name)
            attempts.append(self._run(state, name))
        first, last = attempts[0], attempts[-1]
        if (first.status, last.status) != ("failed", "passed"):
            return first
        if (target, first.name) not in self.flaky:
            self.flaky.append((target, first.name))
        return last

    @property
    def _most_runs(self) -> int:
        if self.budget is not None:
            return self.budget
        return _LEAST_BUDGET + len(self.changed) // _CHANGES_PER_RUN

    def _identity(self, state: TargetState) -> str:
        state = over_base(state)
        return Identity.of(self.verifier.project, state.target, state.lock).digest

    def _run(self, state: TargetState, name: str) -> ProbeResult:
        verifier = replace(self.verifier, options=replace(self.verifier.options, probes=(name,)))
        probes = verifier.verify(state, is_trial=True).probes
        nothing = ProbeResult(name, "passed" if name == INSTALL else "skipped", "")
        return next((probe for probe in probes if probe.name in (name, INSTALL)), nothing)
