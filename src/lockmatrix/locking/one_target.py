"""Resolve one target within its rules and the cooldown, moving as few pins as can be."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lockmatrix.checks.agreement import broken_rules
from lockmatrix.locking.cooldown import too_new
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Strategy
from lockmatrix.model.project import Rule
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.threads import in_parallel


class UnsolvableError(Exception):
    """Carries the problems as they stood when they failed, with all that was added to them."""

    def __init__(self, *failures: tuple[Problem, ResolutionError]) -> None:
        self.failures = failures


def moved_pins(kept: Sequence[Pin], lock: Lock) -> set[str]:
    return {
        pin.name
        for pin in kept
        if pin.version and (now := lock.version_of(pin.name)) and public(now) != public(pin.version)
    }


@dataclass(frozen=True)
class TargetSolver:
    session: Session
    rules: Sequence[Rule]
    options: LockOptions
    old: Lock
    #: The old lock is known to be the answer to the present inputs.
    is_up_to_date: bool = False

    def solve(self, problem: Problem) -> Lock:
        unconditional = (
            r.require for r in self.rules if r.covers(problem.target) and r.when is None
        )
        problem = problem.adding(*unconditional)
        problem = problem.adding(*self._furthest(problem))
        return self._with_fewest_moves(problem, self._cooled(problem))

    def _furthest(self, problem: Problem) -> list[Demand]:
        """A resolver stops an upgrade at the first pin in its way. Try it with none."""
        asked = [pin for pin in self._cooled(problem).pins if self.options.asks_for(pin.name)]
        if not any(self._has_newer(problem, pin) for pin in asked):
            return []
        free = self._cooled(replace(problem, kept=(), preferred=()))
        return [
            Demand.constraint(pin.name, f"=={newest}", Strategy.FURTHEST_UPGRADE)
            for pin in asked
            if pin.version and (newest := free.version_of(pin.name)) and newest > pin.version
        ]

    def _has_newer(self, problem: Problem, pin: Pin) -> bool:
        catalog = self.session.catalog(problem.target, problem.options)
        files = catalog.all_artifacts(pin.name, from_torch_index=pin.from_torch_index)
        demands = [demand for demand in problem.demands if demand.name == pin.name]
        return pin.version is not None and any(
            version > pin.version and all(demand.allows(version) for demand in demands)
            for version in usable_versions(files)
        )

    def _resolve(self, problem: Problem) -> Lock:
        is_untouched = len(problem.kept) == len(self.old.by_name) and not problem.preferred
        steering = (each for each in problem.demands if not isinstance(each.origin, InputLine))
        if self.is_up_to_date and is_untouched and satisfies(self.old, *steering):
            return self.old
        try:
            return self.session.resolve(problem)
        except ResolutionError as conflict:
            raise UnsolvableError((problem, conflict)) from None

    def _within_rules(self, problem: Problem) -> tuple[Problem, Lock]:
        """A resolver knows no conditions, so each rule is added once its condition is seen."""
        lock = self._resolve(problem)
        rule = next(broken_rules(self.rules, problem.target, lock), None)
        if rule is None or rule.when is None or rule.require in problem.demands:
            return problem, lock
        try:
            return self._within_rules(problem.adding(rule.require))
        except UnsolvableError:
            avoid = f"!={lock.version_of(rule.when.name)}"
            way_out = Demand.constraint(rule.when.name, avoid, rule.when.origin)
            with suppress(UnsolvableError):
                return self._within_rules(problem.adding(way_out))
            raise

    def _cooled(self, problem: Problem) -> Lock:
        problem, lock = self._within_rules(problem)
        cutoff = self.options.uploaded_before
        catalog = self.session.catalog(problem.target, problem.options) if cutoff else None
        seen: set[Pin] = set()
        while catalog and (pins := [pin for pin in self._arrivals(lock) if pin not in seen]):
            seen.update(pins)
            found = in_parallel(lambda pin: too_new(catalog, pin, self.old, cutoff), pins)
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
        return [
            pin
            for pin in lock.pins
            if not pin.same_release(self.old.by_name.get(pin.name))
            and not self.options.asks_for(pin.name)
        ]

    def _with_fewest_moves(self, problem: Problem, lock: Lock) -> Lock:
        """Resolvers give up a preference as soon as it is in their way. Try to hold each."""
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
            if all(d.unlabelled.allows(pin.version) for d in problem.demands if d.name == pin.name):
                stay = f"=={pin.version.public}"
                hold = Demand.constraint(pin.name, stay, Strategy.FEWEST_MOVES)
                with suppress(UnsolvableError):
                    held = problem.adding(hold)
                    attempt = self._cooled(held)
                    if moved_pins(kept, attempt) < moved and satisfies(attempt, *wanted):
                        problem, lock, moved = held, attempt, moved_pins(kept, attempt)
        return lock


def satisfies(lock: Lock, *demands: Demand) -> bool:
    return all(demand.allows(lock.version_of(demand.name)) for demand in demands)
