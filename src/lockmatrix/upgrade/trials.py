"""Run probes and checks on locks, remembering each result, and within a budget while searching."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lockmatrix.audit.releases import fetch_releases
from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.model.results import CHECK, INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.verify.findings import as_probe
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
    #: Probes that both failed and passed on one lock, as (target, probe).
    flaky: list[tuple[str, str]] = field(default_factory=list)
    #: By change, the first target on which it was tried.
    first_with: dict[str, str] = field(default_factory=dict)
    _whole: dict[object, TargetResult] = field(default_factory=dict)
    #: By target, lock and probe: the result of each run.
    _attempts: dict[tuple[str, str, str], list[ProbeResult]] = field(default_factory=dict)

    def verify(self, state: TargetState) -> TargetResult:
        """The result of the first run of every probe on a lock."""
        key = self._key(state)
        asked = key, self.verifier.options.probes
        if asked not in self._whole:
            self._whole[asked] = self._result(state, self.verifier.options.probes)
            for probe in self._whole[asked].probes:
                self._attempts.setdefault((*key, probe.name), []).insert(0, probe)
        return self._whole[asked]

    def probe(self, state: TargetState, name: str) -> ProbeResult:
        """The result of one probe, or of the failed installation that kept it from running.

        One that fails gets a second chance.
        """
        attempts = self.attempts(state, name, 2, lambda result: result.status != "failed")
        return next((each for each in attempts if each.status != "failed"), attempts[0])

    def attempts(
        self,
        state: TargetState,
        name: str,
        most: int,
        until: Callable[[ProbeResult], bool] = lambda result: False,
        *,
        is_search: bool = False,
    ) -> list[ProbeResult]:
        """All runs of a probe on a lock, once there are `most` or `until` accepts one.

        With `is_search`, each new run is charged to the budget, which raises BudgetSpentError.
        """
        attempts = self._attempts.setdefault((*self._key(state), name), [])
        if name.startswith(CHECK) and not attempts:  # it costs no run, and has only one answer
            attempts.append(self._check(state, name))
        while len(attempts) < most and not (any(map(until, attempts)) or name.startswith(CHECK)):
            if is_search:
                self.refuse_if_spent(name)
            self.runs += is_search
            if attempts:
                _log.info("%s: %s gets another try", state.target.name, name)
            attempts.append(self._run(state, name))
        is_flaky = {attempt.status for attempt in attempts} >= {"failed", "passed"}
        if is_flaky and (state.target.name, name) not in self.flaky:
            self.flaky.append((state.target.name, name))
        return attempts

    def refuse_if_spent(self, name: str) -> None:
        """Raise BudgetSpentError if a search may not run this probe again."""
        most = self.budget
        if most is None:
            most = _LEAST_BUDGET + len(self.changed) // _CHANGES_PER_RUN
        if self.runs >= most and not name.startswith(CHECK):
            raise BudgetSpentError

    def _key(self, state: TargetState) -> tuple[str, str]:
        state = over_base(state)
        identity = Identity.of(self.verifier.project, state.target, state.lock)
        return state.target.name, identity.digest

    def _check(self, state: TargetState, name: str) -> ProbeResult:
        """Audit a lock that need not be written. Of its releases, only the changed ones count."""
        depth = (Need.FILES & ~Need.TEXT) | Need.RELEASES | Need.METADATA | Need.LISTINGS
        session = self.verifier.session
        releases = fetch_releases(session, [state], lambda _, pin: pin.name in self.changed)
        found = audit(self.verifier.project, [state], depth, session, releases=releases)
        errors = [error for error in found.errors if CHECK + error.code == name]
        return as_probe(name, errors) if errors else ProbeResult(name, "passed", "")

    def _result(self, state: TargetState, asked: tuple[str, ...]) -> TargetResult:
        verifier = self.verifier
        if asked != verifier.options.probes:
            verifier = replace(verifier, options=replace(verifier.options, probes=asked))
        return verifier.verify(state, is_trial=True)

    def _run(self, state: TargetState, name: str) -> ProbeResult:
        probes = self._result(state, (name,)).probes
        nothing = ProbeResult(name, "passed" if name == INSTALL else "skipped", "")
        return next((probe for probe in probes if probe.name in (name, INSTALL)), nothing)
