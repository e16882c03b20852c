"""Find the largest upgrade that still works, by holding back the pins that break something.

A hold keeps a version, or a branch's commit, and lasts for one refresh. The search sees only what
fails on this machine: without the target's GPU, what `binaries` or a stand-in can show.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.bisections import ReportedCulprit
from lockmatrix.loading.faults import is_native_fault
from lockmatrix.locking.changes import Change
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.model.findings import UNREAD
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES, CHECK, INSTALL, ProbeResult, TargetResult, unless_run
from lockmatrix.model.sources import Repository
from lockmatrix.model.state import TargetState, locks_of, over_base
from lockmatrix.resolvers.protocol import BuildError
from lockmatrix.system.files import Files
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.comparison import Comparison, Fault
from lockmatrix.upgrade.culprits import Culprit, find_culprit, uninstallable
from lockmatrix.upgrade.runners import as_planned
from lockmatrix.upgrade.trials import BudgetSpentError, Trials

_NO_WHEEL = CHECK + "no-wheel"


@dataclass(frozen=True)
class Hold:
    """Packages kept at their locked versions, and why."""

    culprit: Culprit
    packages: tuple[str, ...]
    #: The one that failed, and those whose locks it is layered on.
    targets: tuple[str, ...]


@dataclass
class Refresh:
    """The upgrade that was arrived at, with what was held back to get there."""

    plan: Plan
    holds: list[Hold] = field(default_factory=list)
    #: What no hold could remove. Nothing is to be written then.
    unsolved: Culprit | None = None
    results: list[TargetResult] = field(default_factory=list)
    #: Failures that the old locks had too, by target.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)
    #: A sentence for each culprit that a runner reported, and that no hold could remove.
    not_held: list[str] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        """Whether no fault is unsolved, and no finding blocks the plan."""
        return self.unsolved is None and not self.plan.is_blocked

    @property
    def is_unread(self) -> bool:
        """Whether a wheel could not be read. Then too, nothing is to be written."""
        is_unlisted = any(finding.code == UNREAD for finding in self.plan.findings)
        return is_unlisted or any(result.unavailable for result in self.results)


class Refresher:
    """Plans an upgrade of the targets, and adds holds until it has no new fault."""

    def __init__(
        self,
        trials: Trials,
        files: Files,
        written: Mapping[str, TargetState],
        targets: Sequence[Target],
        options: LockOptions,
        *,
        runs_probes: bool,
    ) -> None:
        self._files = files
        self._trials = trials
        self._session = trials.verifier.session
        self._project = trials.verifier.project
        self._targets = targets
        self._options = options
        self._plans: dict[frozenset[tuple[str, str]], Plan] = {}
        self._written = written
        #: By target and probe, the failures of the written locks that have come to light.
        self._failing: dict[tuple[str, str], ProbeResult] = {}
        self._runs_probes = runs_probes
        #: The old locks, moved only as far as their inputs demand if they are stale.
        self._base = make_plan(self._session, self._project, files, targets, LockOptions())
        self._before = {state.target.name: state for state in self._base.states}

    def refresh(self, reported: Sequence[ReportedCulprit] = ()) -> Refresh:
        """Plan, hold back the cause of the first fault, and repeat. Writes no lock.

        The `reported` culprits were found on other machines, and are held with no search.
        """
        if not self._base.states:
            return Refresh(self._base)
        outcome = self._refresh(reported)
        if reported and not outcome.is_sound:  # a runner may hold a pin, and not stop the refresh
            outcome = self._refresh(())
        outcome.not_held = [
            f"{culprit.fault.target}: its runner blames {', '.join(culprit.names)} for "
            f"{culprit.fault.name}, but no usable lock has that held"
            for culprit in self._still_planned(reported, outcome.holds)
        ]
        return outcome

    def _refresh(self, reported: Sequence[ReportedCulprit]) -> Refresh:
        holds = self._unreadable_commits()
        while True:
            # One hold may free an upgrade that a runner blames, so each plan is looked at anew.
            while hold := self._hold_for_any(reported, holds):
                holds.append(hold)
            plan = self._with_listings(self._plan(holds))
            self._trials.changed.update(change.package for change in plan.changes)
            fault = next(self._faults(plan), None) if plan.states else None
            if fault is None:
                break
            if unsolved := self._hold_back(fault, holds):
                return Refresh(plan, [], unsolved)
        if not self._can_probe(plan):
            known = [(target, probe) for (target, _), probe in self._failing.items()]
            return Refresh(plan, holds, known=known)
        outcome = Refresh(plan, holds)
        for state in plan.states:
            result, failures = self._comparison(state).result()
            outcome.results.append(result)
            outcome.known += [(result.name, probe) for probe in failures]
        outcome.results = unless_run(outcome.results, self._trials.verifier.options.probes)
        return outcome

    def _unreadable_commits(self) -> list[Hold]:
        """Holds for the branches whose new commits keep any plan from being made."""
        try:
            self._plan([])
        except (BuildError, InputError) as error:
            cause, holds = ProbeResult(INSTALL, "failed", str(error)), []
            for target, state in self._before.items():
                for pin in state.lock.pins:
                    if isinstance(pin.source, Repository):
                        newest = replace(pin, source=replace(pin.source, revision=None))
                        culprit = Culprit(
                            Fault(target, cause), (Change(target, pin.name, pin, newest),)
                        )
                        holds.append(Hold(culprit, (pin.name,), (target,)))
            self._plan(holds)  # which raises again, if no branch is the cause
            for hold in list(holds):
                with suppress(BuildError, InputError):
                    self._plan([other for other in holds if other is not hold])
                    holds.remove(hold)
            return holds
        return []

    def _hold_for_any(self, reported: Sequence[ReportedCulprit], holds: list[Hold]) -> Hold | None:
        """A hold against the first of the runners' culprits that is planned and can be held."""
        for culprit in self._still_planned(reported, holds):
            with suppress(LockmatrixError):  # the hold leads to a release that does not build
                hold = self._cheapest_hold(culprit, holds)
                if hold and not self._plan([*holds, hold]).is_blocked:
                    return hold
        return None

    def _still_planned(
        self, reported: Sequence[ReportedCulprit], holds: Sequence[Hold]
    ) -> Iterator[Culprit]:
        """The runners' culprits whose moves the plan makes under these holds."""
        for each in reported:
            if state := self._state(holds, each.target):
                written = locks_of(self._written.values())
                changes = CandidateLocks.of(self._session, written, state).changes_to(state)
                if culprit := as_planned(each, changes):
                    yield culprit

    def _plan(self, holds: Sequence[Hold]) -> Plan:
        """The upgrade under these holds. Each is planned once."""
        held = self._held_pins(holds)
        if held not in self._plans:
            demands = {target: self._constraints(target, held) for target in self._before}
            options = replace(self._options, held=demands)
            self._plans[held] = make_plan(
                self._session, self._project, self._files, self._targets, options
            )
        return self._plans[held]

    def _held_pins(self, holds: Sequence[Hold]) -> frozenset[tuple[str, str]]:
        """The holds as (target, package). A `same-version` package is held on every target."""
        held: set[tuple[str, str]] = set()
        for hold in holds:
            for name in hold.packages:
                targets = self._before if name in self._project.same_version else hold.targets
                held.update((target, name) for target in targets)
        return frozenset(held)

    def _constraints(self, target: str, held: frozenset[tuple[str, str]]) -> tuple[Demand, ...]:
        """The constraints that keep a target's held pins at their old versions."""
        lock = self._before[target].lock
        constraints = []
        for held_on, name in sorted(held):
            if held_on == target and (pin := lock.by_name.get(name)):
                bound = f"=={pin.version}" if pin.version else ""
                constraints.append(Demand.constraint(name, bound, Strategy.HOLD))
        return tuple(constraints)

    def _faults(self, plan: Plan) -> Iterator[Fault]:
        """The faults that the plan brings. Findings come first, since they cost no probe."""
        comparisons = [self._comparison(state) for state in plan.states if plan.texts]
        for each in comparisons:
            # A release with no wheel comes first, since no other search can try it.
            for finding in sorted(plan.findings, key=lambda found: found.code != "no-wheel"):
                if finding.severity == "error" and each.state.target.name in finding.targets:
                    names = [CHECK + finding.code, *[BINARIES] * is_native_fault(finding)]
                    yield from filter(None, map(each.fault, names))
        for each in comparisons if self._can_probe(plan) else ():
            # `binaries` first, since searching with it builds no environment.
            probes = self._trials.verify(each.state).probes
            for probe in sorted(probes, key=lambda each: each.name != BINARIES):
                if probe.status == "failed" and (old := each.before(probe)).faults:
                    self._failing[each.state.target.name, probe.name] = old
                yield from filter(None, [each.fault(probe.name)])

    def _can_probe(self, plan: Plan) -> bool:
        return self._runs_probes and bool(plan.texts) and not plan.is_blocked

    def _comparison(self, state: TargetState) -> Comparison:
        candidates = CandidateLocks.of(self._session, locks_of(self._written.values()), state)
        has_lock = self._written[state.target.name].text is not None
        return Comparison(self._trials, state, candidates if has_lock else None)

    def _with_listings(self, plan: Plan) -> Plan:
        """The plan, with the findings on its wheels' tables of contents, which `lock` leaves."""
        if not plan.texts:
            return plan
        more = audit(self._project, plan.states, Need.LISTINGS, self._session).findings
        return replace(plan, findings=list(dict.fromkeys([*more, *plan.findings])))

    def _state(self, holds: Sequence[Hold], target: str) -> TargetState | None:
        """A target as it is planned under these holds; None if the plan does not have it."""
        states = self._plan(holds).states
        return next((state for state in states if state.target.name == target), None)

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
            for hold in holds[first:-1]:
                others = [other for other in holds if other is not hold]
                is_doubtful = len(hold.culprit.changes) > 1 or fault.name == _NO_WHEEL
                if is_doubtful and not self._still_shows(fault, others):
                    holds.remove(hold)
        except BudgetSpentError:
            pass  # the next full verification tells whether these holds suffice
        return None

    def _next_culprit(self, fault: Fault, holds: list[Hold]) -> Culprit:
        """Search for what still causes the fault under these holds.

        The culprit has no changes if the fault is there before any upgrade.
        """
        state, before = self._state(holds, fault.target), self._before[fault.target]
        assert state is not None
        rules, together = self._project.rules, self._project.together
        candidates = CandidateLocks.of(
            self._session, locks_of(self._before.values()), state, rules, together
        )
        is_stale = before.text != self._written[fault.target].text
        least = Comparison(self._trials, state, candidates)
        if not candidates.changes or (is_stale and not least.fault(fault.name)):
            return Culprit(fault, ())
        if fault.name == _NO_WHEEL and (culprit := uninstallable(least, fault)):
            return culprit
        with self._session.progress(f"searching for what breaks {fault.name} on {fault.target}"):
            suspects = [hold.culprit.names for hold in holds]
            return find_culprit(candidates, fault, candidates.changes, suspects)

    def _cheapest_hold(self, culprit: Culprit, holds: list[Hold]) -> Hold | None:
        """The hold against a culprit that keeps the most upgrades; None if none alters the lock."""
        target = culprit.fault.target
        state, layers = self._state(holds, target), layers_under(target, self._before)
        if state is None:
            return None
        if culprit.is_certain:
            choices = [Hold(culprit, (name,), layers) for name in culprit.names]
        else:
            # A move that the inputs force is in the base already, and cannot be held.
            base, planned = (over_base(s).lock.by_name for s in (self._before[target], state))
            names = [n for n in culprit.names if str(base.get(n)) != str(planned.get(n))]
            choices = [Hold(culprit, tuple(names), layers)]
        possible = []
        for hold in choices:
            after = self._state([*holds, hold], target)
            if after and over_base(after).lock != over_base(state).lock:
                possible.append(hold)
        # Of packages that fail only together, hold the one that costs the fewest upgrades.
        return max(possible, key=lambda hold: len(self._plan([*holds, hold]).changes), default=None)


def layers_under(target: str, states: Mapping[str, TargetState]) -> tuple[str, ...]:
    """The targets whose locks this one reads or overlays, directly or not, and then itself."""
    layers = [target]
    for layer in layers:  # which grows meanwhile
        own = states[layer]
        files = {*own.inputs.files, *(base.target.output for base in own.bases)}
        for name, state in states.items():
            if state.target.output in files and name not in layers:
                layers.append(name)
    return (*(name for name in states if name in layers[1:]), target)
