"""Resolve one target within its rules, moving as few pins as can be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.checks.agreement import broken_rules, split_groups
from lockmatrix.locking.driver import bound_for_driver
from lockmatrix.locking.fewest_moves import FewestMoves, moved_pins
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.together import meeting_points
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Strategy
from lockmatrix.model.project import Rule, Together
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import vendor_of
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session


class UnsolvableError(Exception):
    """One or more targets do not resolve.

    Carries the problems as they stood when they failed, with all that was added to them.
    """

    def __init__(self, *failures: tuple[Problem, ResolutionError]) -> None:
        self.failures = failures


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

    def solve(self, problem: Problem) -> Lock:
        """The lock that answers the problem with the fewest moves. Raises UnsolvableError.

        If no lock suits the target's `driver`, it gives the best other one, and a check says why.
        """
        if problem.target.driver is not None:
            with suppress(UnsolvableError):
                return self._solve(problem)
        return self._solve(replace(problem, target=replace(problem.target, driver=None)))

    def with_plain_rules(self, problem: Problem) -> Problem:
        """The problem with the rules that have no condition."""
        rules = (rule for rule in self.rules if rule.always_applies(problem.target))
        return problem.adding(*(rule.require for rule in rules))

    def _solve(self, problem: Problem) -> Lock:
        problem = self.with_plain_rules(problem)
        problem = problem.adding(*self._furthest_upgrades(problem))
        problem = self._with_merged_moves(problem)
        return self._with_fewest_moves(problem, self._within_rules(problem))

    def attempt(self, problem: Problem) -> Lock | None:
        """Any lock for a problem that has the plain rules already. None if it has none."""
        with suppress(UnsolvableError):
            return self._within_rules(problem)
        return None

    def _with_merged_moves(self, problem: Problem) -> Problem:
        """The problem, holding on to as many of the moves of a merge's sides as fit."""
        moves = self.options.moves_to_keep(problem.target.name)
        moves = moves or self.options.moves_of_other_locks(self.old)
        if not moves or self.attempt(problem.adding(*moves)):
            return problem.adding(*moves)
        for move in moves:
            if self.attempt(problem.adding(move)):
                problem = problem.adding(move)
        return problem

    def _furthest_upgrades(self, problem: Problem) -> list[Demand]:
        """Constraints that take each package named by `-P` as far as it can go.

        A resolver stops an upgrade at the first pin in its way, so it is tried with none.
        """
        asked = [pin for pin in self._within_rules(problem).pins if self.options.asks_for(pin.name)]
        if not any(self._has_newer(problem, pin) for pin in asked):
            return []
        free = self._within_rules(replace(problem, kept=(), preferred=()))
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

    def _resolve(self, problem: Problem) -> Lock:
        """Run the resolver once, unless the old lock is known to be the answer."""
        kept = {pin.name for pin in problem.kept}
        is_untouched = kept >= self.old.by_name.keys() and not problem.preferred
        steering = (each for each in problem.demands if not isinstance(each.origin, InputLine))
        if self.is_up_to_date and is_untouched and self.old.satisfies(*steering):
            return self.old
        try:
            return self.session.resolve(problem)
        except ResolutionError as conflict:
            raise UnsolvableError((problem, conflict)) from None

    def _in_step(self, problem: Problem) -> Lock:
        """Resolve, so that the packages of each `together` rule have one version."""
        lock = self._resolve(problem)
        group = next(split_groups(self.together, problem.target, lock), None)
        # Overrides can keep a group apart against our constraints. A check then says so.
        if group is None or any(demand.origin is group.origin for demand in problem.demands):
            return lock
        catalog = self.session.catalog(problem.target, problem.options)
        is_free = any(map(self.options.upgrades, group.packages))
        kept = () if is_free else (*problem.kept, *problem.preferred)
        return self._meeting(
            problem, group, meeting_points(catalog, group, lock, problem.demands, kept)
        )

    def _meeting(self, problem: Problem, group: Together, versions: list[Version]) -> Lock:
        """Resolve with the group at the first of the versions that fits. The first's error stands.

        Where not even the range of many versions fits, none of them is tried.
        """
        try:
            return self._in_step(problem.adding(*group.at(versions[0])))
        except UnsolvableError:
            middle = (len(versions) + 1) // 2
            for some in (versions[1:2], versions[2:middle], versions[max(middle, 2) :]):
                with suppress(UnsolvableError):
                    if len(some) > 1:
                        self._resolve(problem.adding(*group.within(min(some), max(some))))
                    if some:
                        return self._meeting(problem, group, some)
            raise

    def _within_rules(self, problem: Problem) -> Lock:
        """Resolve within the conditional rules.

        A resolver knows no conditions, so each rule is added once its condition is seen. The
        target's `driver` is kept in the same way.
        """
        lock = self._in_step(problem)
        rule = next(broken_rules(self.rules, problem.target, lock), None)
        if rule is None or rule.when is None or rule.require in problem.demands:
            bound = bound_for_driver(problem.target, lock)
            if bound is None or bound in problem.demands:
                return lock
            # The toolkit's own pins would hold torch back, or push it further than it need go.
            kept = tuple(pin for pin in problem.kept if vendor_of(pin.name) != "cuda")
            return self._within_rules(replace(problem, kept=kept).adding(bound))
        try:
            return self._within_rules(problem.adding(rule.require))
        except UnsolvableError:
            with suppress(UnsolvableError):
                return self._within_rules(problem.adding(rule.way_out(lock)))
            raise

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
        search = FewestMoves(self.attempt, problem, kept, lock, asked_for)
        return search.best_lock(self.session.catalog(problem.target, problem.options))
