"""The loop that steers a resolver: resolve, find a fault, add a bound with its reason, repeat."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, product
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from packaging.version import Version

from lockmatrix.checks.agreement import broken_rules, split_groups
from lockmatrix.locking.budget import Budget
from lockmatrix.locking.driver import bound_for_driver
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.together import meeting_points
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import InputLine
from lockmatrix.model.project import Rule, Together
from lockmatrix.model.requirements import Demand
from lockmatrix.resolvers.protocol import NotLoadingError, ResolutionError
from lockmatrix.resolvers.session import Problem, Session

if TYPE_CHECKING:
    from lockmatrix.locking.new_code import NewCode

_log = logging.getLogger(__name__)

Bounds = tuple[Demand, ...]


class UnsolvableError(Exception):
    """Targets do not resolve. It carries their problems, with all that was added to them."""

    def __init__(self, *failures: tuple[Problem, ResolutionError]) -> None:
        self.failures = failures


class Solver(Protocol):
    """Resolves one file: the lock of a target, or one that several share."""

    def resolve(self, problems: Sequence[Problem], bounds: Bounds) -> Mapping[str, Lock]:
        """Each target's lock. Raises UnsolvableError, with no failures if `give_up` is to tell."""

    def bounds_for(self, problem: Problem, lock: Lock, demand: Demand) -> Iterable[Demand]:
        """Bounds that may each bring a target nearer to a demand, the surest first."""

    def give_up(self, problem: Problem, demand: Demand) -> None:
        """Raise UnsolvableError for a demand that no bound helps, or leave it to the checks."""


class Fault(NamedTuple):
    """What a lock should meet, and the ways to get it there, the best first."""

    #: None for native code, whose ways end by raising if they must.
    demand: Demand | None
    ways: Iterable[Bounds]


@dataclass(frozen=True)
class SteeringLoop:
    """Runs a solver until the locks of its targets have no fault that a bound can mend."""

    session: Session
    rules: Sequence[Rule]
    together: Sequence[Together]
    options: LockOptions
    budget: Budget
    solver: Solver
    problems: Sequence[Problem]
    #: By target, the judge of the native code that its lock brings in, if that is to be read.
    new_code: Mapping[str, "NewCode"] = field(default_factory=dict)
    #: By target, once it has run.
    locks: Mapping[str, Lock] = field(default_factory=dict)

    def run(self) -> Self:
        """This loop with its `locks`. Raises UnsolvableError."""
        return replace(self, locks=self._steer(()))

    def solved(self) -> Self:
        """The same, less each `driver` that no lock suits. A check then says why."""
        try:
            return self.run()
        except UnsolvableError as error:
            steered = [each for each in self.problems if each.target.driver]
            if not steered or isinstance(error.failures[0][1], NotLoadingError):
                raise
            failed = error.failures[0][0].target.name
            problem = next((each for each in steered if each.target.name == failed), steered[0])
            _log.debug("%s: no lock suits its driver", problem.target.name)
            free = replace(problem, target=replace(problem.target, driver=None))
            problems = [free if each is problem else each for each in self.problems]
            return replace(self, problems=problems).solved()

    def keeping(self, moves: Sequence[tuple[str, Demand]]) -> Self:
        """This loop, with as many of a merge's moves as fit. Each comes with its target's name."""
        if not moves:
            return self
        problems = []
        for problem in self.problems:
            own = [move for name, move in moves if name == problem.target.name]
            problems.append(problem.adding(*own))
        with suppress(UnsolvableError):
            return replace(self, problems=problems).run()
        if len(moves) == 1:
            _log.debug("%s: the merge's `%s` does not fit", *moves[0])
            return self
        middle = len(moves) // 2
        return self.keeping(moves[:middle]).keeping(moves[middle:])

    def _steer(self, bounds: Bounds) -> Mapping[str, Lock]:
        """Search depth first. Each way but a fault's first is charged to the budget."""
        locks = self.solver.resolve(self.problems, bounds)
        # Wheels are read last, when nothing else is going to move them.
        for find, problem in product((self._faults, self._native_faults), self.problems):
            name, errors = problem.target.name, []
            for fault in find(problem, locks[name], bounds):
                for number, way in enumerate(fault.ways):
                    if set(way) <= set(bounds):
                        continue
                    if not self.budget.allows(name, bounds, way, is_free=number == 0):
                        break
                    try:
                        return self._steer((*bounds, *way))
                    except UnsolvableError as error:
                        _log.debug("%s: no lock with %s", name, ", ".join(map(str, way)))
                        errors += [error] if error.failures else []
                if fault.demand and errors:
                    raise errors[0]
                if fault.demand:
                    self.solver.give_up(problem, fault.demand)
        return locks

    def _faults(self, problem: Problem, lock: Lock, bounds: Bounds) -> Iterator[Fault]:
        """What the checks would find in a lock, and what it fails of the command's demands."""
        target = problem.target

        def ways_to(demand: Demand) -> Iterator[Bounds]:
            return ((bound,) for bound in self.solver.bounds_for(problem, lock, demand))

        for demand in problem.demands:
            if not isinstance(demand.origin, InputLine) and not lock.satisfies(demand):
                yield Fault(demand, ways_to(demand))
        for group in split_groups(self.together, target, lock):
            # Overrides can keep a group apart against our bounds.
            if not any(bound.origin is group.origin for bound in bounds):
                catalog = self.session.catalog(target, problem.options)
                is_free = any(map(self.options.upgrades, group.packages))
                kept = () if is_free else (*problem.kept, *problem.preferred)
                versions = meeting_points(catalog, group, lock, (*problem.demands, *bounds), kept)
                yield Fault(group.at(versions[0])[0], self._ways_to_meet(group, versions, bounds))
        # A resolver knows no conditions, so such a rule is added once its condition is seen.
        for rule in broken_rules(self.rules, target, lock):
            way_out = [(rule.way_out(lock),)] if rule.when else []
            yield Fault(rule.require, chain(ways_to(rule.require), way_out))
        if bound := bound_for_driver(target, lock):
            yield Fault(bound, [(bound,)])

    def _native_faults(self, problem: Problem, lock: Lock, bounds: Bounds) -> Iterator[Fault]:
        """One fault for all the new pins that do not load, since they may share a cure."""
        name = problem.target.name

        def resolve(demand: Demand) -> tuple[Demand, Lock] | None:
            for bound in dict.fromkeys([demand, *self.solver.bounds_for(problem, lock, demand)]):
                with suppress(UnsolvableError):
                    new = self.solver.resolve(self.problems, (*bounds, bound))[name]
                    if demand.name in new.by_name and new.satisfies(demand):
                        return bound, new
            return None

        def ways(code: "NewCode") -> Iterator[Bounds]:
            from lockmatrix.locking.native import ways_to_load  # an idle `lock` starts fast

            if stuck := (yield from ways_to_load(code, problem.adding(*bounds), lock, resolve)):
                raise UnsolvableError((problem, NotLoadingError(stuck)))

        if (code := self.new_code.get(name)) and code.may_differ(replace(code.state, lock=lock)):
            yield Fault(None, ways(code))

    def _ways_to_meet(
        self, group: Together, versions: list[Version], bounds: Bounds
    ) -> Iterator[Bounds]:
        """The group at each version. Where the range of many does not fit, none is tried."""
        yield group.at(versions[0])
        middle = (len(versions) + 1) // 2
        for some in filter(None, (versions[1:2], versions[2:middle], versions[max(middle, 2) :])):
            with suppress(UnsolvableError):
                if len(some) > 1:
                    within = group.within(min(some), max(some))
                    self.solver.resolve(self.problems, (*bounds, *within))
                yield from self._ways_to_meet(group, some, bounds)
