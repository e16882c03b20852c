"""Run probes on locks, remembering each result, and within a budget while searching."""

from dataclasses import dataclass, field, replace

from lockmatrix.model.results import INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.verify.identity import Identity
from lockmatrix.verify.verifier import Verifier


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
    #: By target, lock and probe: the result of each run.
    _attempts: dict[tuple[str, str, str], list[ProbeResult]] = field(default_factory=dict)

    def verify(self, state: TargetState) -> TargetResult:
        """Every probe. One that fails gets a second chance."""
        key = state.target.name, self._identity(state)
        if key not in self._whole:
            result = self.verifier.verify(state, is_trial=True)
            self._attempts.update({(*key, probe.name): [probe] for probe in result.probes})
            probes = tuple(self.probe(state, probe.name) for probe in result.probes)
            self._whole[key] = replace(result, probes=probes)
        return self._whole[key]

    def probe(
        self, state: TargetState, name: str, *, chances: int = 2, is_search: bool = False
    ) -> ProbeResult:
        """One probe, or the failed installation that kept it from running."""
        target = state.target.name
        attempts = self._attempts.setdefault((target, self._identity(state), name), [])
        while len(attempts) < chances and all(each.status == "failed" for each in attempts):
            if is_search and self.runs >= self.budget:
                raise BudgetSpentError
            self.runs += is_search
            attempts.append(self._run(state, name))
        first, last = attempts[0], attempts[-1]
        if (first.status, last.status) != ("failed", "passed"):
            return first
        if (target, first.name) not in self.flaky:
            self.flaky.append((target, first.name))
        return last

    def _identity(self, state: TargetState) -> str:
        return Identity.of(self.verifier.project, state.target, state.lock).digest

    def _run(self, state: TargetState, name: str) -> ProbeResult:
        verifier = replace(self.verifier, options=replace(self.verifier.options, probes=(name,)))
        probes = verifier.verify(state, is_trial=True).probes
        nothing = ProbeResult(name, "passed" if name == INSTALL else "skipped", "")
        return next((probe for probe in probes if probe.name in (name, INSTALL)), nothing)
