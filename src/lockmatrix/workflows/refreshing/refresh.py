"""The largest upgrade that still works."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.checks.offline import check_offline
from lockmatrix.formats.cargo import read_crates
from lockmatrix.formats.state import TargetState
from lockmatrix.locking.between import Between
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.model import Demand, Finding, Location
from lockmatrix.project import Target
from lockmatrix.results import ProbeResult, TargetResult
from lockmatrix.workflows.refreshing.culprits import Culprit, Fault, find_culprit
from lockmatrix.workflows.refreshing.trials import BudgetSpentError, Trials

_ABOUT_ONE_RELEASE = ("no-wheel", "vanished")


@dataclass(frozen=True)
class Hold:
    """Packages kept at their locked versions, and why."""

    culprit: Culprit
    packages: tuple[str, ...]


@dataclass
class Refresh:
    plan: Plan
    holds: list[Hold] = field(default_factory=list)
    #: A fault that no hold could remove. Nothing is to be written then.
    unsolved: Fault | None = None
    results: list[TargetResult] = field(default_factory=list)
    #: Failures that the old locks had too, by target.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        return self.unsolved is None and not self.plan.is_blocked


class Refresher:
    def __init__(self, trials: Trials, targets: Sequence[Target], options: LockOptions) -> None:
        self._trials = trials
        self._session = trials.verifier.session
        self._project = trials.verifier.project
        self._targets = targets
        self._options = options
        self._plans: dict[frozenset[tuple[str, str]], Plan] = {}
        #: What `lock` would write. It is the old locks, unless they are stale.
        self.base = make_plan(self._session, self._project, targets, LockOptions())
        self._before = {state.target.name: state for state in self.base.states}

    def refresh(self) -> Refresh:
        if not self.base.states:
            return Refresh(self.base)
        holds: list[Hold] = []
        while (plan := self._plan(holds)).states and (fault := next(self._faults(plan), None)):
            if not self._hold_back(fault, holds):
                return Refresh(plan, holds, fault)
        results = [self._trials.verify(state) for state in plan.states] if plan.texts else []
        known = [(r.name, probe) for r in results for probe in r.probes if probe.status == "failed"]
        return Refresh(plan, holds, None, results, known)

    def _plan(self, holds: Sequence[Hold]) -> Plan:
        everywhere = self._project.same_version
        held = frozenset(
            (target, name)
            for hold in holds
            for name in hold.packages
            for target in (self._before if name in everywhere else [hold.culprit.fault.target])
        )
        if held not in self._plans:
            demands = {
                target: tuple(
                    Demand.constraint(name, f"=={version}", Location("refresh"), "held back")
                    for on, name in sorted(held)
                    if on == target and (version := state.lock.version_of(name))
                )
                for target, state in self._before.items()
            }
            options = replace(self._options, held=demands)
            self._plans[held] = make_plan(self._session, self._project, self._targets, options)
        return self._plans[held]

    def _faults(self, plan: Plan) -> Iterator[Fault]:
        """Findings come first, since they cost no probe."""
        known = set(map(_identity, self.base.findings))
        for finding in plan.findings:
            if finding.severity == "error" and _identity(finding) not in known:
                yield self._finding_fault(finding)
        for state in plan.states if plan.texts else ():
            name = state.target.name
            for probe in self._trials.verify(state).probes:
                if probe.status == "failed":
                    before = self._trials.probe(self._before[name], probe.name)
                    if (before.name, before.status) != (probe.name, "failed"):
                        yield Fault.of_probe(self._trials, name, probe)

    def _finding_fault(self, finding: Finding) -> Fault:
        target = next(name for name in (*finding.targets, *self._before) if name in self._before)
        before, crates = self._before[target].lock, read_crates(self._project)

        def shows_in(state: TargetState) -> bool:
            if finding.code in _ABOUT_ONE_RELEASE:
                pin = state.lock.by_name.get(finding.package or "")
                return pin is not None and not pin.same_release(before.by_name.get(pin.name))
            return _identity(finding) in map(
                _identity, check_offline(self._project, [state], crates)
            )

        return Fault(target, f"check: {finding.code}", finding.message, shows_in)

    def _state(self, holds: Sequence[Hold], target: str) -> TargetState | None:
        return next((s for s in self._plan(holds).states if s.target.name == target), None)

    def _still_shows(self, fault: Fault, holds: Sequence[Hold]) -> bool:
        state = self._state(holds, fault.target)
        return state is None or fault.shows_in(state)

    def _hold_back(self, fault: Fault, holds: list[Hold]) -> bool:
        """Add holds until the fault is gone, running nothing but its own probe."""
        first = len(holds)
        try:
            while len(holds) == first or self._still_shows(fault, holds):
                if (hold := self._next_hold(fault, holds)) is None:
                    return False
                holds.append(hold)
            # One of a pair may have been held for nothing, now that a later hold is there.
            for hold in [each for each in holds[first:-1] if len(each.culprit.changes) > 1]:
                if not self._still_shows(fault, [each for each in holds if each is not hold]):
                    holds.remove(hold)
        except BudgetSpentError:
            pass  # the next full verification tells whether these holds suffice
        return True

    def _next_hold(self, fault: Fault, holds: list[Hold]) -> Hold | None:
        state = self._state(holds, fault.target)
        assert state is not None
        between = Between(self._session, self._before[fault.target].lock, state)
        if not between.changes:
            return None
        with self._session.progress(f"searching for what breaks {fault.name} on {fault.target}"):
            culprit = find_culprit(
                between, fault, between.changes, [h.culprit.names for h in holds]
            )
        names = [(name,) for name in culprit.names] if culprit.is_certain else [(*culprit.names,)]
        possible = [
            hold
            for hold in (Hold(culprit, packages) for packages in names)
            if (after := self._state([*holds, hold], fault.target)) and after.lock != state.lock
        ]
        # Of packages that fail only together, hold the one that costs the fewest upgrades.
        return max(possible, key=lambda hold: len(self._plan([*holds, hold]).changes), default=None)


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.code, finding.package, finding.targets[:1]
