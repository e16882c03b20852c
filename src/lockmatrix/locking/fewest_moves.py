"""Improve a resolver's answer, so that the fewest pins move and each stays near its old version.

A resolver gives up a preference as soon as it is in its way, and then takes the newest release.

Moves are counted for one target at a time. A package that is added or removed is no move.
"""

from collections.abc import Callable, Collection, Sequence

from packaging.version import Version

from lockmatrix.audit.bounds import dependents_demands
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.budget import Budget
from lockmatrix.locking.nearness import by_nearness
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import PackageMetadata, Strategy
from lockmatrix.model.requirements import Demand, binding
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.session import Problem

#: To spare its own dependencies a move, a downgrade passes over at most so many releases. The very
#: old ones often fit only because they state no bounds.
_LONGEST_FALL = 20


def moved_pins(kept: Sequence[Pin], lock: Lock) -> set[str]:
    """The names of the kept pins that the lock has at another version, builds aside."""
    moved = set()
    for pin in kept:
        now = lock.version_of(pin.name)
        if pin.version and now and public(now) != public(pin.version):
            moved.add(pin.name)
    return moved


class FewestMoves:
    """Searches for the best lock for one problem, starting from an answer to it."""

    def __init__(
        self,
        attempt: Callable[[Problem], Lock | None],
        budget: Budget,
        problem: Problem,
        kept: Sequence[Pin],
        lock: Lock,
        asked_for: Collection[str],
    ) -> None:
        """`attempt` resolves a problem if it can. The pins in `asked_for` stay as in `lock`."""
        self._attempt = attempt
        self._budget = budget
        self._kept = kept
        self._old = {pin.name: public(pin.version) for pin in kept if pin.version}
        self._problem = problem.adding(*(_staying(lock, name) for name in asked_for))
        self._best = lock
        moved = moved_pins(kept, lock)
        #: One try for each pin that the resolver moved is not charged to the budget.
        self._free_tries = len(moved)
        self._ruled_out = {name for name in moved if not self._allows(name, self._old[name])}
        # A bound on a package is no reason to find a way of doing without it.
        self._must_remain = {*self._ruled_out, *asked_for}

    def best_lock(self, catalog: Catalog, placed: Collection[str] = ()) -> Lock:
        """The lock with the fewest moves, in which each is as short as the others allow.

        The pins in `placed` are not brought nearer.
        """
        self._search(self._problem, self._best, self._ruled_out)
        for name in sorted(moved_pins(self._kept, self._best).difference(placed)):
            self._shorten_fall(catalog, name)
        moved = moved_pins(self._kept, self._best)
        preferred = {pin.name: pin.version for pin in self._problem.preferred}
        settled = self._best.by_name.keys() & self._old.keys() - moved
        settled |= {name for name in moved if self._best.version_of(name) == preferred.get(name)}
        settled |= moved.intersection(placed)
        # A dependent goes first, since it decides what its dependencies may be.
        for name in sorted(moved - settled, key=lambda each: (self._depth(each, moved), each)):
            if self._best.version_of(name):
                stays = [_staying(self._best, each) for each in sorted(settled)]
                nearer = self._nearer_versions(catalog, name, settled)
                self._bring_near(self._problem.adding(*stays), name, nearer)
            if self._best.version_of(name):
                settled.add(name)
            settled &= self._best.by_name.keys()
        return self._best

    def _search(self, problem: Problem, lock: Lock, given_up: set[str]) -> None:
        """Branch and bound. A better lock keeps some pin that `lock` moves, so each is held.

        `given_up` are the pins that move in any lock which the earlier branches do not cover.
        """
        for name in sorted(moved_pins(self._kept, lock) - given_up):
            if len(given_up) >= self._cost(self._best):
                return
            stay = Demand.constraint(name, f"=={self._old[name]}", Strategy.FEWEST_MOVES)
            self._free_tries -= 1
            target, is_free = problem.target.name, self._free_tries >= 0
            held = problem.demands[len(self._problem.demands) :]
            if not self._budget.allows(target, held, [stay], is_free=is_free, is_optional=True):
                return
            if found := self._try(problem.adding(stay)):
                self._best = min(self._best, found, key=self._cost)
                self._search(problem.adding(stay), found, given_up)
            given_up = given_up | {name}

    def _shorten_fall(self, catalog: Catalog, name: str) -> None:
        """Let a downgrade take its dependencies along, if it can then stay much nearer."""
        lock, now = self._best, self._best.version_of(name)
        if now is None or now > self._old[name]:
            return
        others = lock.by_name.keys() & self._old.keys() - {name, *lock.children.get(name, ())}
        nearer = [each for each in self._nearer_versions(catalog, name, others) if each > now]
        problem = self._problem.adding(*(_staying(lock, each) for each in sorted(others)))
        self._bring_near(problem, name, nearer[:-_LONGEST_FALL], at_any_cost=True)

    def _try(self, problem: Problem) -> Lock | None:
        """The problem's lock, if it has one that meets all of its demands, overridden or not."""
        lock = self._attempt(problem)
        if lock is None or not self._must_remain <= lock.by_name.keys():
            return None
        ours = (each for each in problem.demands if isinstance(each.origin, Strategy))
        return lock if lock.satisfies(*ours) else None

    def _cost(self, lock: Lock) -> int:
        return len(moved_pins(self._kept, lock))

    def _demands_on(self, name: str) -> list[Demand]:
        return binding([demand for demand in self._problem.demands if demand.name == name])

    def _allows(self, name: str, version: Version) -> bool:
        return all(demand.unlabelled.allows(version) for demand in self._demands_on(name))

    def _depth(self, name: str, among: set[str]) -> int:
        """How many of these packages need the named one, directly or through each other."""
        above: set[str] = set()
        pending = [name]
        while pending:
            parents = among.intersection(self._best.by_name[pending.pop()].parents) - above
            above |= parents
            pending += parents
        return len(above)

    def _nearer_versions(self, catalog: Catalog, name: str, settled: set[str]) -> list[Version]:
        """The releases nearer to the old one than the present is, less those known not to fit."""
        pin, demands = self._best.by_name[name], self._demands_on(name)
        assert pin.version is not None
        if any(demand.exact_version for demand in demands):
            return []
        files = catalog.installable(catalog.releases_beside(pin))
        if any(file.tags and file.version == pin.version for file in files):
            files = [file for file in files if file.tags]  # nearness is not worth a build
        now = public(pin.version)
        ordered = by_nearness([now, *map(public, usable_versions(files))], self._old[name])
        nearer = [each for each in ordered[: ordered.index(now)] if each != self._old[name]]
        if nearer and not any(demand.role == "override" for demand in demands):
            for need in dependents_demands(catalog, self._best, name):
                assert isinstance(need.origin, PackageMetadata)
                if need.origin.package in settled and catalog.platform.matches(need.marker):
                    demands.append(need)
        return [each for each in nearer if all(d.unlabelled.allows(each) for d in demands)]

    def _bring_near(
        self, problem: Problem, name: str, nearer: list[Version], *, at_any_cost: bool = False
    ) -> None:
        """Take the first of the versions that fits. Those up to any one of them form a range."""
        unfit, fit = 0, len(nearer) + 1
        # The very nearest usually fits; and if not, usually none does.
        counts = [len(nearer), 1]
        while fit - unfit > 1:
            count = counts.pop() if counts else (unfit + fit) // 2
            specifier = f">={min(nearer[:count])},<={max(nearer[:count])}"
            found = self._try(problem.adding(Demand.constraint(name, specifier, Strategy.NEARNESS)))
            is_worth_it = found and (at_any_cost or self._cost(found) <= self._cost(self._best))
            if found and found.version_of(name) and is_worth_it:
                self._best, fit = found, count
            else:
                unfit = count


def _staying(lock: Lock, name: str) -> Demand:
    """A constraint that keeps a package at the lock's version."""
    version = lock.version_of(name)
    return Demand.constraint(name, f"=={version.public}" if version else "", Strategy.FEWEST_MOVES)
