"""Resolve one target within its rules, moving as few pins as can be."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from lockmatrix.locking.budget import Budget
from lockmatrix.locking.driver import bound_for_driver
from lockmatrix.locking.fewest_moves import FewestMoves, moved_pins
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.steering import Bounds, SteeringLoop, UnsolvableError
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Strategy
from lockmatrix.model.project import Rule, Together
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import vendor_of
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session

if TYPE_CHECKING:
    from lockmatrix.locking.new_code import NewCode


@dataclass(frozen=True)
class TargetSolver:
    """Runs the resolver on one target, as often as its rules and upgrades need."""

    session: Session
    rules: Sequence[Rule]
    together: Sequence[Together]
    options: LockOptions
    old: Lock
    #: The old lock is known to be the answer to the present inputs.
    is_up_to_date: bool = False
    budget: Budget = field(default_factory=Budget)
    #: By target, the judge of new pins' native code. With none, no wheel is read.
    new_code: Mapping[str, "NewCode"] = field(default_factory=dict)

    def solve(self, problem: Problem) -> Lock:
        """The lock that answers the problem with the fewest moves. Raises UnsolvableError."""
        name = problem.target.name
        loop = self._loop(self.with_plain_rules(problem)).solved()
        if upgrades := self._furthest_upgrades(loop.problems[0], loop.locks[name]):
            with suppress(UnsolvableError):  # so new a release does not load
                loop = self._loop(loop.problems[0].adding(*upgrades)).run()
        moves = self.options.moves_to_keep(name) or self.options.moves_of_other_locks(self.old)
        loop = loop.keeping([(name, move) for move in moves])
        return self._with_fewest_moves(loop.problems[0], loop.locks[name])

    def with_plain_rules(self, problem: Problem) -> Problem:
        """The problem with the rules that have no condition."""
        rules = (rule for rule in self.rules if rule.always_applies(problem.target))
        return problem.adding(*(rule.require for rule in rules))

    def attempt(self, problem: Problem) -> Lock | None:
        """Any lock for a problem that has the plain rules already. None if it has none."""
        with suppress(UnsolvableError):
            return self._loop(problem).run().locks[problem.target.name]
        return None

    def resolve(self, problems: Sequence[Problem], bounds: Bounds) -> dict[str, Lock]:
        """Run the resolver once, unless the old lock is known to be the answer."""
        problem = problems[0].adding(*bounds)
        if any(bound.origin is Strategy.DRIVER for bound in bounds):
            # The toolkit's own pins would hold torch back, or push it further than it need go.
            kept = tuple(pin for pin in problem.kept if vendor_of(pin.name) != "cuda")
            problem = replace(problem, kept=kept)
        is_untouched = {pin.name for pin in problem.kept} >= self.old.by_name.keys()
        steering = (each for each in problem.demands if not isinstance(each.origin, InputLine))
        is_known = self.is_up_to_date and is_untouched and not problem.preferred
        if is_known and self.old.satisfies(*steering):
            return {problem.target.name: self.old}
        try:
            return {problem.target.name: self.session.resolve(problem)}
        except ResolutionError as conflict:
            raise UnsolvableError((problem, conflict)) from None

    def bounds_for(self, problem: Problem, lock: Lock, demand: Demand) -> list[Demand]:
        """The demand itself, unless the resolver has been given it already."""
        return [] if demand in problem.demands else [demand]

    def give_up(self, problem: Problem, demand: Demand) -> None:
        """Only an override outranks a bound, and a check says so."""

    def _loop(self, problem: Problem) -> SteeringLoop:
        settings = self.session, self.rules, self.together, self.options, self.budget
        return SteeringLoop(*settings, self, [problem], self.new_code)

    def _furthest_upgrades(self, problem: Problem, lock: Lock) -> list[Demand]:
        """Constraints that take each package named by `-P` as far as it can go.

        A resolver stops an upgrade at the first pin in its way, so it is tried with none.
        """
        asked = [pin for pin in lock.pins if self.options.asks_for(pin.name)]
        if not any(self._has_newer(problem, pin) for pin in asked):
            return []
        unread = replace(self._loop(replace(problem, kept=(), preferred=())), new_code={})
        free = unread.run().locks[problem.target.name]
        upgrades = []
        for pin in asked:
            newest = free.version_of(pin.name)
            if pin.version and newest and newest > pin.version:
                upgrades.append(
                    Demand.constraint(pin.name, f"=={newest}", Strategy.FURTHEST_UPGRADE)
                )
        return upgrades

    def _has_newer(self, problem: Problem, pin: Pin) -> bool:
        """Whether the index has a newer release that the demands on the package allow."""
        catalog = self.session.catalog(problem.target, problem.options)
        files = catalog.releases_beside(pin)
        demands = [demand for demand in problem.demands if demand.name == pin.name]
        return pin.version is not None and any(
            version > pin.version and all(demand.allows(version) for demand in demands)
            for version in usable_versions(files)
        )

    def _with_fewest_moves(self, problem: Problem, lock: Lock) -> Lock:
        """The lock, or one in which fewer pins move, or move less far."""
        aligned = {pin.name for pin in problem.preferred} if self.options.align else set()
        kept = [pin for pin in problem.kept if pin.name not in aligned]
        if bound_for_driver(problem.target, self.old):  # the toolkit has to go, whatever it costs
            kept = [pin for pin in kept if vendor_of(pin.name) != "cuda"]
        if not moved_pins(kept, lock):
            return lock
        asked_for = [
            pin.name for pin in lock.pins if self.options.upgrades(pin.name) or pin.name in aligned
        ]
        search = FewestMoves(self.attempt, self.budget, problem, kept, lock, asked_for)
        # What had to move in order to load is at its best release already, if not at its nearest.
        code = self.new_code.get(problem.target.name)
        steered = {each.pin.name for each in code.passed_over(lock)} if code else set()
        return search.best_lock(self.session.catalog(problem.target, problem.options), steered)
