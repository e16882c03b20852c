"""Run probes on locks, never twice on the same one, and within a budget while searching."""

from dataclasses import dataclass, field, replace

from lockmatrix.formats.seal import lock_identity
from lockmatrix.formats.state import TargetState
from lockmatrix.results import INSTALL, ProbeResult, TargetResult
from lockmatrix.workflows.verify import Verifier


class BudgetSpentError(Exception):
    pass


@dataclass
class Trials:
    verifier: Verifier
    #: Probe runs left for searching.
    budget: int
    runs: int = 0
    #: Probes that failed and then passed on the same lock, as (target, probe).
    flaky: list[tuple[str, str]] = field(default_factory=list)
    _whole: dict[tuple[str, str], TargetResult] = field(default_factory=dict)
    _single: dict[tuple[str, str, str], ProbeResult] = field(default_factory=dict)

    def verify(self, state: TargetState) -> TargetResult:
        """Every probe. One that fails gets a second chance."""
        key = state.target.name, lock_identity(state.lock)
        if key not in self._whole:
            result = self.verifier.verify(state, is_trial=True)
            probes = tuple(self._retried(state, probe) for probe in result.probes)
            self._single.update({(*key, probe.name): probe for probe in probes})
            self._whole[key] = replace(result, probes=probes)
        return self._whole[key]

    def probe(self, state: TargetState, name: str, *, is_search: bool = False) -> ProbeResult:
        """One probe, or the failed installation that kept it from running."""
        key = state.target.name, lock_identity(state.lock), name
        if key not in self._single:
            if is_search and self.runs >= self.budget:
                raise BudgetSpentError
            self.runs += is_search
            self._single[key] = self._run(state, name)
        return self._single[key]

    def _retried(self, state: TargetState, probe: ProbeResult) -> ProbeResult:
        if probe.status != "failed" or probe.name == INSTALL:
            return probe
        again = self._run(state, probe.name)
        if again.status == "passed" and (state.target.name, probe.name) not in self.flaky:
            self.flaky.append((state.target.name, probe.name))
        return again if again.status == "passed" else probe

    def _run(self, state: TargetState, name: str) -> ProbeResult:
        verifier = replace(self.verifier, options=replace(self.verifier.options, probes=(name,)))
        probes = verifier.verify(state, is_trial=True).probes
        nothing = ProbeResult(name, "passed" if name == INSTALL else "skipped", "")
        return next((probe for probe in probes if probe.name in (name, INSTALL)), nothing)
