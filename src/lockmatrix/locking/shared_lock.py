"""Resolve the targets that share a uv.lock, within their rules and holds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from lockmatrix.formats.uv_lock import pins_in
from lockmatrix.formats.uv_views import parse_view
from lockmatrix.locking.budget import Budget
from lockmatrix.locking.new_code import NewCode
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.steering import Bounds, SteeringLoop, UnsolvableError
from lockmatrix.locking.uv_indexes import UvIndexes
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.protocol import ConflictError, Limits, ResolutionError, SharedVersionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.resolvers.uv_runner import packages_named
from lockmatrix.system.files import Files


@dataclass(frozen=True)
class SharedSolver:
    """Has uv rewrite one uv.lock, as often as it takes for every view of it to be right.

    uv takes a bound for the whole file only. So one is added when a target is seen to need it,
    and a looser one is tried where other extras or Pythons cannot live with it.
    """

    session: Session
    files: Files
    options: LockOptions
    #: All the targets of the file, with their old locks.
    states: Sequence[TargetState]
    #: Packages whose pins are set aside, besides those that `options` upgrades.
    released: Collection[str] = ()
    _texts: dict[Bounds, str] = field(default_factory=dict)
    #: The versions that a merge was resolved to, and that fit. No view need have the package.
    _by_hand: list[Demand] = field(default_factory=list)

    def solve(
        self,
        project: Project,
        budget: Budget,
        problems: Sequence[Problem],
        new_code: Mapping[str, NewCode],
    ) -> Mapping[str, Lock]:
        """Each target's new view. Raises UnsolvableError."""
        session, options = self.session, self.options
        try:
            self._texts[()] = self.unsteered()
        except ResolutionError as error:
            self._indexes.refuse_lost(packages_named(str(error)))
            raise UnsolvableError(self._first_failure(error)) from None
        for choice in options.moves_to_keep(self.states[0].target.output or ""):
            with suppress(ConflictError):  # the inputs have the last word
                self._texts[()] = self._relock((*options.upgrade_packages, choice))
                self._by_hand.append(choice)
        moves = []
        for state in self.states:
            moves += [(state.target.name, m) for m in options.moves_to_keep(state.target.name)]
        rules, together = project.rules, project.together
        loop = SteeringLoop(session, rules, together, options, budget, self, problems, new_code)
        return loop.solved().keeping(moves).locks

    def unsteered(self) -> str:
        """The text that uv writes with no bound of ours. Raises ResolutionError."""
        self.session.settings.warn_of_unapplied(uv_applies_its_own=True)
        self._indexes.refuse_before_locking()
        return self._relock(self.options.upgrade_packages)

    def resolve(self, problems: Sequence[Problem], bounds: Bounds) -> dict[str, Lock]:
        """The views of what uv writes under these bounds."""
        if bounds not in self._texts:
            try:
                self._texts[bounds] = self._relock((*self.options.upgrade_packages, *bounds))
            except ConflictError:
                raise UnsolvableError from None
        return {s.target.name: parse_view(self._texts[bounds], s.target) for s in self.states}

    def bounds_for(self, problem: Problem, lock: Lock, demand: Demand) -> Iterator[Demand]:
        """Bounds on the whole file that bring a target nearer to a demand, the surest first."""
        yield demand.unlabelled
        name, wanted, has = demand.name, demand.exact_version, lock.version_of(demand.name)
        if wanted and has and wanted < has:  # an older Python may need an older release
            yield Demand.constraint(name, f"<={wanted.public}", demand.origin)
        versions = {pin.version for pin in self._pins_in(lock.whole_text) if pin.name == name}
        if len(versions) > 1:  # the target has a version of its own
            yield Demand.constraint(name, f"!={has}", demand.origin)

    def give_up(self, problem: Problem, demand: Demand) -> None:
        """Blame the target's own lines if they are in the way, and else the rest of the file."""
        problem = problem.adding(demand)
        raise UnsolvableError((problem, self._failure(problem) or SharedVersionError(demand)))

    @cached_property
    def _indexes(self) -> UvIndexes:
        asked_for = [demand.name for demand in self.options.upgrade_packages]
        return UvIndexes(
            self.session, self.states[0], asked_for, self._lines, self._seed or self.states[0].text
        )

    @property
    def _seed(self) -> str | None:
        return self.options.seeds.get(self.states[0].target.output or "")

    @property
    def _lines(self) -> list[Demand]:
        """What the project's files ask for. The lock's own roots vouch for no index."""
        demands = (demand for state in self.states for demand in state.inputs.demands)
        return [demand for demand in demands if demand.file != self.states[0].target.output]

    def _relock(self, bounds: Bounds) -> str:
        bounds = (*self._by_hand, *bounds)
        upgrades = {*self.released, *(f"{each.name}{each.specifier}" for each in bounds)}
        if self.options.upgrade:  # what no target installs could not be verified, so it stays
            upgrades.update(name for state in self.states for name in state.lock.by_name)
        for state in self.states:  # no bound can name a commit, so a held one is not let go
            sourced = (pin.name for pin in state.lock.pins if pin.source)
            upgrades -= {name for name in sourced if self.options.holds(state.target.name, name)}
        session, first, gate = self.session, self.states[0], self._indexes.gate

        def ask(limits: Limits) -> tuple[str, list[Pin]]:
            text = session.uv_projects.relock(
                self.files, first.target, upgrades, limits, gate, self._seed
            )
            self._indexes.refuse_unasked(text)
            return text, self._pins_in(text)

        if session.cooldown is None:
            return ask(Limits())[0]
        catalog, demands = session.catalog_of(first), (*self._lines, *bounds)
        return session.cooldown.resolve(first.target, catalog, demands, ask)

    def _failure(self, problem: Problem) -> ResolutionError | None:
        try:
            self.session.resolve(problem)
        except ConflictError as error:
            return error
        return None

    def _first_failure(self, error: ResolutionError) -> tuple[Problem, ResolutionError]:
        """The first target that fails by itself. If none does, uv's account has to do."""
        problems = []
        for state in self.states:
            demands = (*state.inputs.demands, *self.options.upgrade_packages)
            problems.append(Problem(state.target, demands, state.inputs.options, state.lock.pins))
            if isinstance(error, ConflictError) and (own := self._failure(problems[-1])):
                return problems[-1], own
        return problems[0], error

    def _pins_in(self, text: str | None) -> list[Pin]:
        """Every package in a text of the lock."""
        return pins_in(text, self.states[0].target.output or "")
