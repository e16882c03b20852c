"""Resolve the targets that share a uv.lock, within their rules and holds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from lockmatrix.checks.agreement import broken_rules, split_groups
from lockmatrix.formats.uv_lock import pins_in
from lockmatrix.formats.uv_views import parse_view
from lockmatrix.locking.driver import bound_for_driver
from lockmatrix.locking.one_target import UnsolvableError
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.together import meeting_points
from lockmatrix.locking.uv_indexes import UvIndexes
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Rule, Together
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.protocol import ConflictError, Limits, ResolutionError, SharedVersionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.resolvers.uv_runner import packages_named
from lockmatrix.system.files import Files

#: How many releases of one package are ruled out, one after another, for one target's sake.
_MOST_EXCLUSIONS = 10


@dataclass(frozen=True)
class _Answer:
    """A text of the lock, and the bounds under which uv wrote it."""

    bounds: tuple[Demand, ...]
    text: str
    #: By target.
    views: dict[str, Lock]


@dataclass(frozen=True)
class SharedSolver:
    """Has uv rewrite one uv.lock, as often as it takes for every view of it to be right.

    uv takes a bound for the whole file only. So one is added when a target is seen to need it,
    and a looser one is tried where other extras or Pythons cannot live with it.
    """

    session: Session
    files: Files
    project: Project
    options: LockOptions
    #: All the targets of the file, with their old locks.
    states: Sequence[TargetState]
    #: By target, what its view must meet besides its inputs and the rules.
    asked: Mapping[str, Sequence[Demand]]
    #: Packages whose pins are set aside, besides those that `options` upgrades.
    released: Collection[str] = ()

    def solve(self) -> dict[str, Lock]:
        """Each target's new view. Raises UnsolvableError."""
        self.session.settings.warn_of_unapplied(uv_applies_its_own=True)
        self._indexes.refuse_before_locking()
        try:
            answer = self._run(self.options.upgrade_packages)
        except ResolutionError as error:
            self._indexes.refuse_lost(packages_named(str(error)))
            raise UnsolvableError(*self._failures(error)) from None
        answer = self._with_merged_moves(self._within_demands(answer))
        return self._within_drivers(answer).views

    @cached_property
    def _indexes(self) -> UvIndexes:
        asked_for = [demand.name for demand in self.options.upgrade_packages]
        return UvIndexes(self.session, self.states[0], asked_for, self._lines)

    @property
    def _lines(self) -> list[Demand]:
        return [demand for state in self.states for demand in state.inputs.demands]

    def _run(self, bounds: tuple[Demand, ...]) -> _Answer:
        upgrades = {*self.released, *(f"{each.name}{each.specifier}" for each in bounds)}
        if self.options.upgrade:  # what no target installs could not be verified, so it stays
            upgrades.update(name for state in self.states for name in state.lock.by_name)
        session, first, gate = self.session, self.states[0], self._indexes.gate

        def ask(limits: Limits) -> tuple[str, list[Pin]]:
            text = session.uv_projects.relock(self.files, first.target, upgrades, limits, gate)
            self._indexes.refuse_unasked(text)
            return text, self._pins_in(text)

        if session.cooldown:
            catalog, demands = session.catalog_of(first), (*self._lines, *bounds)
            text = session.cooldown.resolve(first.target, catalog, demands, ask)
        else:
            text, _ = ask(Limits())
        views = {state.target.name: parse_view(text, state.target) for state in self.states}
        return _Answer(bounds, text, views)

    def _problem(self, state: TargetState, *more: Demand) -> Problem:
        """The target by itself, which is what a conflict is traced in."""
        demands = (*state.inputs.demands, *self.options.upgrade_packages, *more)
        return Problem(state.target, demands, state.inputs.options, state.lock.pins)

    def _failure(self, problem: Problem) -> ResolutionError | None:
        try:
            self.session.resolve(problem)
        except ConflictError as error:
            return error
        return None

    def _failures(self, error: ResolutionError) -> list[tuple[Problem, ResolutionError]]:
        """The first target that fails by itself. If none does, uv's account has to do."""
        problems = [self._problem(state) for state in self.states]
        if isinstance(error, ConflictError):
            for problem in problems:
                if own := self._failure(problem):
                    return [(problem, own)]
        return [(problems[0], error)]

    def _within_demands(self, answer: _Answer) -> _Answer:
        """The answer, or a further one, in which each view meets its demands and its rules."""
        for state in self.states:
            lock = answer.views[state.target.name]
            for demand in self.asked[state.target.name]:
                if not lock.satisfies(demand):
                    return self._meeting(answer, state, demand)
            for rule in broken_rules(self.project.rules, state.target, lock):
                return self._keeping(answer, state, rule)
            for group in split_groups(self.project.together, state.target, lock):
                return self._in_step(answer, state, group)
        return answer

    def _in_step(self, answer: _Answer, state: TargetState, group: Together) -> _Answer:
        """Bring a group to one version. Where that fails, a check says so."""
        if any(bound.origin is group.origin for bound in answer.bounds):
            return answer
        catalog = self.session.catalog_of(state)
        demands = (*state.inputs.demands, *self.asked[state.target.name], *answer.bounds)
        kept = () if any(map(self.options.upgrades, group.packages)) else state.lock.pins
        lock = answer.views[state.target.name]
        for version in meeting_points(catalog, group, lock, demands, kept)[:_MOST_EXCLUSIONS]:
            if further := self._adding(answer, *group.at(version)):
                return further
        return answer

    def _keeping(self, answer: _Answer, state: TargetState, rule: Rule) -> _Answer:
        """Meet a rule, or else move away from its condition."""
        try:
            return self._meeting(answer, state, rule.require)
        except UnsolvableError:
            if rule.when is not None:
                way_out = rule.way_out(answer.views[state.target.name])
                if further := self._adding(answer, way_out):
                    return further
            raise

    def _meeting(self, answer: _Answer, state: TargetState, demand: Demand) -> _Answer:
        """A further answer, in which the target meets the demand."""
        for bound in self._bounds_for(answer, state, demand):
            if bound not in answer.bounds:
                with suppress(ConflictError):
                    return self._within_demands(self._run((*answer.bounds, bound)))
        problem = self._problem(state, *self.asked[state.target.name], demand)
        raise UnsolvableError((problem, self._failure(problem) or SharedVersionError(demand)))

    def _bounds_for(self, answer: _Answer, state: TargetState, demand: Demand) -> Iterator[Demand]:
        """Bounds on the whole file that bring a target nearer to a demand, the surest first."""
        yield demand.unlabelled
        name, wanted = demand.name, demand.exact_version
        has = answer.views[state.target.name].version_of(name)
        if wanted and has and wanted < has:  # an older Python may need an older release
            yield Demand.constraint(name, f"<={wanted.public}", demand.origin)
        versions = {pin.version for pin in self._pins_in(answer.text) if pin.name == name}
        tries = sum(each.name == name for each in answer.bounds)
        if len(versions) > 1 and tries < _MOST_EXCLUSIONS:  # the target has a version of its own
            yield Demand.constraint(name, f"!={has}", demand.origin)

    def _adding(self, answer: _Answer, *bounds: Demand) -> _Answer | None:
        """The answer with further bounds. None if they leave none, or are there already."""
        if not set(bounds) <= set(answer.bounds):
            with suppress(ConflictError, UnsolvableError):
                return self._within_demands(self._run((*answer.bounds, *bounds)))
        return None

    def _with_merged_moves(self, answer: _Answer) -> _Answer:
        """Add each move that the other side of a merge made, if it fits."""
        kept: list[tuple[str, Demand]] = []
        for state in self.states:
            name = state.target.name
            for move in self.options.moves_to_keep(name):
                with suppress(UnsolvableError):
                    is_met = answer.views[name].satisfies(move)
                    further = answer if is_met else self._meeting(answer, state, move)
                    if all(further.views[target].satisfies(each) for target, each in kept):
                        answer = further
                        kept.append((name, move))
        return answer

    def _within_drivers(self, answer: _Answer) -> _Answer:
        """Steer away from a CUDA that a `driver` cannot run. Where that fails, a check says so."""
        for state in self.states:
            while bound := bound_for_driver(state.target, answer.views[state.target.name]):
                further = self._adding(answer, bound)
                if further is None:
                    break
                answer = further
        return answer

    def _pins_in(self, text: str | None) -> list[Pin]:
        """Every package in a text of the lock."""
        return pins_in(text, self.states[0].target.output or "")
