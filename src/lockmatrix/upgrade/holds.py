"""The largest upgrade that still works."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.checks.offline import check_offline
from lockmatrix.formats.cargo import read_crates
from lockmatrix.formats.state import read_states
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.system.files import Files
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.culprits import Culprit, Fault, failed_before, find_culprit
from lockmatrix.upgrade.trials import BudgetSpentError, Trials

_ABOUT_ONE_RELEASE = ("no-wheel", "vanished")


@dataclass(frozen=True)
class Hold:
    """Packages kept at their locked versions, and why."""

    culprit: Culprit
    packages: tuple[str, ...]
    #: The one that failed, and those whose locks it is layered on.
    targets: tuple[str, ...]


@dataclass
class Refresh:
    plan: Plan
    holds: list[Hold] = field(default_factory=list)
    #: What no hold could remove. Nothing is to be written then.
    unsolved: Culprit | None = None
    results: list[TargetResult] = field(default_factory=list)
    #: Failures that the old locks had too, by target.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return self.unsolved is None and not self.plan.is_blocked


class Refresher:
    def __init__(
        self, trials: Trials, files: Files, targets: Sequence[Target], options: LockOptions
    ) -> None:
        self._files = files
        self._trials = trials
        self._session = trials.verifier.session
        self._project = trials.verifier.project
        self._targets = targets
        self._options = options
        self._plans: dict[frozenset[tuple[str, str]], Plan] = {}
        self._written = {state.target.name: state for state in read_states(self._project, files)}
        #: The old locks, moved only as far as their inputs demand if they are stale.
        self.base = make_plan(
            self._session,
            self._project,
            files,
            targets,
            LockOptions(uploaded_before=options.uploaded_before),
        )
        self._before = {state.target.name: state for state in self.base.states}

    def refresh(self) -> Refresh:
        if not self.base.states:
            return Refresh(self.base)
        holds: list[Hold] = []
        while (plan := self._plan(holds)).states and (fault := next(self._faults(plan), None)):
            if unsolved := self._hold_back(fault, holds):
                return Refresh(plan, [], unsolved)
        results = [self._trials.verify(state) for state in plan.states] if plan.texts else []
        known = [(r.name, probe) for r in results for probe in r.probes if probe.status == "failed"]
        return Refresh(plan, holds, None, results, known)

    def _plan(self, holds: Sequence[Hold]) -> Plan:
        everywhere = self._project.same_version
        held = frozenset(
            (target, name)
            for hold in holds
            for name in hold.packages
            for target in (self._before if name in everywhere else hold.targets)
        )
        if held not in self._plans:
            demands = {
                target: tuple(
                    Demand.constraint(name, f"=={version}", Strategy.HOLD)
                    for on, name in sorted(held)
                    if on == target and (version := state.lock.version_of(name))
                )
                for target, state in self._before.items()
            }
            options = replace(self._options, held=demands)
            self._plans[held] = make_plan(
                self._session, self._project, self._files, self._targets, options
            )
        return self._plans[held]

    def _faults(self, plan: Plan) -> Iterator[Fault]:
        """Findings come first, since they cost no probe."""
        for finding in (each for each in plan.findings if each.severity == "error"):
            for state in plan.states:
                name = state.target.name
                fault = self._finding_fault(finding, name)
                if fault.shows_in(state) and not fault.shows_in(self._before[name]):
                    yield fault
        for state in plan.states if plan.texts else ():
            written = self._written[state.target.name]
            candidates = CandidateLocks(self._session, written.lock, state)
            for probe in (p for p in self._trials.verify(state).probes if p.status == "failed"):
                if written.text is None or not failed_before(self._trials, candidates, probe.name):
                    yield Fault.of_probe(self._trials, state.target.name, probe)

    def _finding_fault(self, finding: Finding, target: str) -> Fault:
        before, crates = self._before[target].lock, read_crates(self._project)

        def shows_in(state: TargetState) -> bool:
            if finding.code in _ABOUT_ONE_RELEASE:
                pin = state.lock.by_name.get(finding.package or "")
                is_new = pin is not None and not pin.same_release(before.by_name.get(pin.name))
                return is_new and target in finding.targets
            return any(
                (each.code, each.package, each.severity) == (finding.code, finding.package, "error")
                for each in check_offline(self._project, [state], crates)
            )

        return Fault(target, finding, shows_in, shows_in)

    def _state(self, holds: Sequence[Hold], target: str) -> TargetState | None:
        return next((s for s in self._plan(holds).states if s.target.name == target), None)

    def _still_shows(self, fault: Fault, holds: Sequence[Hold]) -> bool:
        state = self._state(holds, fault.target)
        return state is None or fault.persists_in(state)

    def _hold_back(self, fault: Fault, holds: list[Hold]) -> Culprit | None:
        """Add holds until the fault is gone, running only its probe. Returns what resists them."""
        first = len(holds)
        try:
            while len(holds) == first or self._still_shows(fault, holds):
                culprit = self._next_culprit(fault, holds)
                if (hold := self._cheapest_hold(culprit, holds)) is None:
                    return culprit
                holds.append(hold)
            # One of a pair may have been held for nothing, now that a later hold is there.
            for hold in [each for each in holds[first:-1] if len(each.culprit.changes) > 1]:
                if not self._still_shows(fault, [each for each in holds if each is not hold]):
                    holds.remove(hold)
        except BudgetSpentError:
            pass  # the next full verification tells whether these holds suffice
        return None

    def _next_culprit(self, fault: Fault, holds: list[Hold]) -> Culprit:
        """It has no changes if the fault is there before any upgrade."""
        state, before = self._state(holds, fault.target), self._before[fault.target]
        assert state is not None
        candidates = CandidateLocks(self._session, before.lock, state, self._project.rules)
        is_stale = before.text != self._written[fault.target].text
        cause = fault.cause
        if not candidates.changes or (
            is_stale
            and isinstance(cause, ProbeResult)
            and failed_before(self._trials, candidates, cause.name)
        ):
            return Culprit(fault, ())
        broken = cause.name if isinstance(cause, ProbeResult) else f"check: {cause.code}"
        with self._session.progress(f"searching for what breaks {broken} on {fault.target}"):
            return find_culprit(
                candidates, fault, candidates.changes, [h.culprit.names for h in holds]
            )

    def _cheapest_hold(self, culprit: Culprit, holds: list[Hold]) -> Hold | None:
        target = culprit.fault.target
        state, layers = self._state(holds, target), self._layers_of(target)
        names = [(name,) for name in culprit.names] if culprit.is_certain else [(*culprit.names,)]
        possible = [
            hold
            for hold in (Hold(culprit, packages, layers) for packages in names)
            if state and (after := self._state([*holds, hold], target)) and after.lock != state.lock
        ]
        # Of packages that fail only together, hold the one that costs the fewest upgrades.
        return max(possible, key=lambda hold: len(self._plan([*holds, hold]).changes), default=None)

    def _layers_of(self, target: str) -> tuple[str, ...]:
        files = self._before[target].inputs.files
        bases = [name for name, state in self._before.items() if state.target.output in files]
        return tuple(dict.fromkeys([*(n for base in bases for n in self._layers_of(base)), target]))
