"""Resolve one target within its rules and the cooldown, moving as few pins as can be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lockmatrix.checks.agreement import broken_rules
from lockmatrix.locking.cooldown import too_new
from lockmatrix.locking.driver import bound_for_driver
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Strategy
from lockmatrix.model.project import Rule
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import public, vendor_of
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.threads import in_parallel


class UnsolvableError(Exception):
    """One or more targets do not resolve.

    Carries the problems as they stood when they failed, with all that was added to them.
    """

    def __init__(self, *failures: tuple[Problem, ResolutionError]) -> None:
        self.failures = failures


def moved_pins(kept: Sequence[Pin], lock: Lock) -> set[str]:
    """The names of the kept pins that the lock has at another version, builds aside."""
    moved = set()
    for pin in kept:
        now = lock.version_of(pin.name)
        if pin.version and now and public(now) != public(pin.version):
            moved.add(pin.name)
    return moved


@dataclass(frozen=True)
class TargetSolver:
    """Runs the resolver on one target, as often as its rules, upgrades and cooldown need."""

    session: Session
    rules: Sequence[Rule]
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

    def _solve(self, problem: Problem) -> Lock:
        unconditional = (
            rule.require for rule in self.rules if rule.covers(problem.target) and rule.when is None
        )
        problem = problem.adding(*unconditional)
        problem = problem.adding(*self._furthest_upgrades(problem))
        return self._with_fewest_moves(problem, self._within_cooldown(problem))

    def _furthest_upgrades(self, problem: Problem) -> list[Demand]:
        """Constraints that take each package named by `-P` as far as it can go.

        A resolver stops an upgrade at the first pin in its way, so it is tried with none.
        """
        asked = [
            pin for pin in self._within_cooldown(problem).pins if self.options.asks_for(pin.name)
        ]
        if not any(self._has_newer(problem, pin) for pin in asked):
            return []
        free = self._within_cooldown(replace(problem, kept=(), preferred=()))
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
        is_untouched = len(problem.kept) == len(self.old.by_name) and not problem.preferred
        steering = (each for each in problem.demands if not isinstance(each.origin, InputLine))
        if self.is_up_to_date and is_untouched and satisfies(self.old, *steering):
            return self.old
        try:
            return self.session.resolve(problem)
        except ResolutionError as conflict:
            raise UnsolvableError((problem, conflict)) from None

    def _within_rules(self, problem: Problem) -> tuple[Problem, Lock]:
        """Resolve within the conditional rules. Gives the problem as it ends up, and its lock.

        A resolver knows no conditions, so each rule is added once its condition is seen. The
        target's `driver` is kept in the same way.
        """
        lock = self._resolve(problem)
        rule = next(broken_rules(self.rules, problem.target, lock), None)
        if rule is None or rule.when is None or rule.require in problem.demands:
            bound = bound_for_driver(problem.target, lock)
            if bound is None or bound in problem.demands:
                return problem, lock
            # The toolkit's own pins would hold torch back, or push it further than it need go.
            kept = tuple(pin for pin in problem.kept if vendor_of(pin.name) != "cuda")
            return self._within_rules(replace(problem, kept=kept).adding(bound))
        try:
            return self._within_rules(problem.adding(rule.require))
        except UnsolvableError:
            avoid = f"!={lock.version_of(rule.when.name)}"
            way_out = Demand.constraint(rule.when.name, avoid, rule.when.origin)
            with suppress(UnsolvableError):
                return self._within_rules(problem.adding(way_out))
            raise

    def _within_cooldown(self, problem: Problem) -> Lock:
        """Resolve within the rules, avoiding releases that are too young for the cooldown."""
        problem, lock = self._within_rules(problem)
        cutoff = self.options.uploaded_before
        if cutoff is None:
            return lock
        catalog = self.session.catalog(problem.target, problem.options)
        seen: set[Pin] = set()
        while pins := [pin for pin in self._arrivals(lock) if pin not in seen]:
            seen.update(pins)
            found = in_parallel(lambda pin: too_new(catalog, pin, self.old.pins, cutoff), pins)
            waits = [wait for wait in found if wait is not None]
            with suppress(UnsolvableError):
                problem, lock = self._within_rules(problem.adding(*waits))
                continue
            # Where the inputs leave only a fresh release, it is theirs to ask for.
            for wait in waits:
                with suppress(UnsolvableError):
                    problem, lock = self._within_rules(problem.adding(wait))
        return lock

    def _arrivals(self, lock: Lock) -> list[Pin]:
        """The pins that are new or have moved, and that `-P` did not ask for."""
        return [
            pin
            for pin in lock.pins
            if not pin.same_release(self.old.by_name.get(pin.name))
            and not self.options.asks_for(pin.name)
        ]

    def _with_fewest_moves(self, problem: Problem, lock: Lock) -> Lock:
        """Try to put each moved pin back, and keep the attempts in which fewer pins move.

        Resolvers give up a preference as soon as it is in their way.
        """
        chosen = {pin.name for pin in problem.preferred} if self.options.align else set()
        kept = [pin for pin in problem.kept if pin.name not in chosen]
        wanted = [
            pin.as_demand("constraint")
            for pin in lock.pins
            if self.options.upgrades(pin.name) or pin.name in chosen
        ]
        moved = moved_pins(kept, lock)
        for pin in kept:
            if pin.name not in moved:
                continue
            assert pin.version is not None
            demands = [demand for demand in problem.demands if demand.name == pin.name]
            if not all(demand.unlabelled.allows(pin.version) for demand in demands):
                continue
            stay = Demand.constraint(pin.name, f"=={pin.version.public}", Strategy.FEWEST_MOVES)
            with suppress(UnsolvableError):
                narrowed = problem.adding(stay)
                attempt = self._within_cooldown(narrowed)
                still_moved = moved_pins(kept, attempt)
                if still_moved < moved and satisfies(attempt, *wanted):
                    problem, lock, moved = narrowed, attempt, still_moved
        return lock


def satisfies(lock: Lock, *demands: Demand) -> bool:
    """Whether the lock's versions meet all of the demands. A package that it lacks meets any."""
    return all(demand.allows(lock.version_of(demand.name)) for demand in demands)
