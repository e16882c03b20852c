"""Turn the moves that a search thinks of into locks, within the inputs or in spite of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.state import read_states
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.locking.one_target import TargetSolver
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.locking.tried_versions import loosened, state_with_versions
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.resolvers.build_gate import NewBuildError
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.files import Files
from lockmatrix.upgrade.clues import Clues
from lockmatrix.upgrade.holds import layers_under
from lockmatrix.upgrade.other_releases import OtherReleases

#: By target and package, the version to take. All other pins move only as far as they must.
Moves = Mapping[tuple[str, str], Version]
Versions = Mapping[str, Version]


class Wish(NamedTuple):
    """A move of a whole lock."""

    preferred: Sequence[Pin]
    #: These may not move.
    stay: Sequence[Pin]
    #: Of the failure that it is to cure.
    clues: Clues


@dataclass(frozen=True)
class Candidate:
    """The locks that some moves lead to."""

    moves: Moves
    #: By target.
    states: Mapping[str, TargetState]
    #: What differs from the locks that the search began with.
    changes: Sequence[Change] = ()
    #: None if the inputs and the rules were set aside, so that it cannot be written.
    plan: Plan | None = None

    @property
    def size(self) -> int:
        """How many pins it moves, not counting those that come or go."""
        return sum(bool(change.old and change.new) for change in self.changes)


class Mover:
    """Makes the candidates of one project. Each is resolved once."""

    def __init__(
        self,
        session: Session,
        project: Project,
        files: Files,
        targets: Sequence[Target],
        start: Candidate,
    ) -> None:
        self.session = session
        self.project = project
        self._files = files
        self._targets = targets
        self.start = start
        self.releases = {n: OtherReleases(session, over_base(s)) for n, s in start.states.items()}
        self._made: dict[object, Candidate | None] = {(frozenset(), True): start}
        #: Whether the inputs, the rules or other targets have left some moves with no lock.
        self.has_conflicts = False

    def forbid_new_builds(self) -> None:
        """From now on, let no resolver build what the locks do not need already."""
        buildable: set[str] = set()
        for name, state in self.start.states.items():
            others = format_of(state.target).all_pins(state.lock, state.target)
            pins = [pin for pin in others if pin.name not in state.lock.by_name]
            pins += [pin for pin in state.lock.pins if not self.releases[name].has_wheel(pin)]
            buildable.update(f"{pin.name}=={pin.version}" for pin in pins)
        self.session.buildable = frozenset(buildable)

    def adding(self, moves: Moves, target: str, versions: Mapping[str, Version]) -> Moves:
        """The moves with more on one target. These replace those of targets that share the pin."""
        states, kept = self.start.states, {}
        layers = layers_under(target, states)
        for (other, name), version in moves.items():
            is_same_file = states[other].target.output == states[target].target.output
            is_shared = is_same_file or other in layers or name in self.project.same_version
            if not (is_shared and name in versions):
                kept[other, name] = version
        lock = over_base(states[target]).lock
        return kept | {(target, n): v for n, v in versions.items() if v != lock.version_of(n)}

    def candidate(self, moves: Moves, *, obeys: bool) -> Candidate | None:
        """The locks with these moves. None if there are none, or they would need a new build."""
        key = frozenset(moves.items()), obeys
        if key not in self._made:
            try:
                found = self._planned(moves) if obeys else self._despite_inputs(moves)
            except (ResolutionError, NewBuildError):
                found = None
            self._made[key] = found if found and self._is_usable(found) else None
        return self._made[key]

    def nearest_to(self, wish: Wish, state: TargetState, *, obeys: bool) -> Sequence[Pin]:
        """The pins of a lock that has as many of the preferred releases as can be had."""
        state, project = state if obeys else unbound(state), self.project
        demands = [_bound(pin.name, pin.version) for pin in wish.stay if pin.version]
        demands.append(Demand.constraint(wish.preferred[0].name, "", Strategy.FIX))
        kept, inputs = tuple(state.lock.by_name.values()), state.inputs
        problem = Problem(state.target, inputs.demands, inputs.options, kept, (*wish.preferred,))
        rules = project.rules if obeys else ()
        solver = TargetSolver(self.session, rules, project.together, LockOptions(), state.lock)
        try:
            lock = solver.attempt(solver.with_plain_rules(problem.adding(*demands)))
        except (ResolutionError, NewBuildError):
            return ()
        return lock.pins if lock else ()

    def plan_of(self, moves: Moves) -> Plan:
        """What `lock` makes of the moves, which may be a conflict."""
        held: dict[str, list[Demand]] = {name: [] for name in self.start.states}
        for (target, name), version in moves.items():
            for layer in layers_under(target, self.start.states):
                held[layer].append(_bound(name, version))
        options = LockOptions(held={target: tuple(demands) for target, demands in held.items()})
        return make_plan(self.session, self.project, self._files, self._targets, options)

    def _planned(self, moves: Moves) -> Candidate | None:
        plan = self.plan_of(moves)
        if unread := [finding for finding in plan.findings if finding.code == UNREAD]:
            raise UnavailableError(unread[0].message, hint=unread[0].hint)
        if plan.is_blocked and not (plan.states and _errors(plan) <= _errors(self.start.plan)):
            self.has_conflicts |= not plan.states
            return None
        states = read_states(self.project, self._files.with_planned(plan.texts))
        return self._candidate(moves, {state.target.name: state for state in states}, plan)

    def _despite_inputs(self, moves: Moves) -> Candidate | None:
        states = {}
        for target in dict.fromkeys(target for target, _ in moves):
            state = self.start.states[target]
            tried = [
                Demand(name, Strategy.FIX, SpecifierSet(f"=={version}"))
                for (own, name), version in moves.items()
                if own == target
            ]
            found = state_with_versions(self.session, self.project, unbound(state), tried)
            if isinstance(found, Finding):
                return None
            states[target] = replace(found, inputs=state.inputs)
        return self._candidate(moves, states, None)

    def _candidate(
        self, moves: Moves, states: Mapping[str, TargetState], plan: Plan | None
    ) -> Candidate:
        changes: list[Change] = []
        for name, state in states.items():
            old = over_base(self.start.states[name]).lock
            changes += changes_between(name, old, over_base(state).lock)
        changes = [change for change in changes if change.kind != "hashes-changed"]
        return Candidate(moves, {**self.start.states, **states}, changes, plan)

    def _is_usable(self, candidate: Candidate) -> bool:
        """Whether it has the moves that were asked for, and a wheel for each new pin."""
        for (target, name), version in candidate.moves.items():
            old, new = (over_base(each.states[target]).lock for each in (self.start, candidate))
            is_dropped = name in old.by_name and name not in new.by_name
            if new.version_of(name) != version and not is_dropped:
                return False
        pins = ((change.target, change.new) for change in candidate.changes)
        return all(self.releases[target].has_wheel(pin) for target, pin in pins if pin)


def unbound(state: TargetState) -> TargetState:
    """The target with inputs that ask for the same packages, at any version."""
    inputs = state.inputs
    names = {each.name for each in inputs.demands}
    names -= {each.name for each in inputs.demands if each.source or each.role == "override"}
    return replace(state, inputs=replace(inputs, demands=tuple(loosened(inputs, names))))


def _errors(plan: Plan | None) -> set[tuple[str, str | None]]:
    findings = plan.findings if plan else ()
    return {(each.code, each.package) for each in findings if each.severity == "error"}


def _bound(name: str, version: Version) -> Demand:
    return Demand.constraint(name, f"=={version}", Strategy.FIX)
