"""Bring a candidate that passes as near to the old locks as it can be and still pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from packaging.version import Version

from lockmatrix.model.state import over_base
from lockmatrix.upgrade.clues import Clues
from lockmatrix.upgrade.culprits import fewest_changes
from lockmatrix.upgrade.cures import CureSearch
from lockmatrix.upgrade.moves import Candidate, Moves
from lockmatrix.upgrade.other_releases import FEW, likeliest_break

_MOST_TRIES_FOR_FEWER_PINS = 3

#: A target and a package.
Key = tuple[str, str]


@dataclass(frozen=True)
class Cure:
    """A move that is needed, and what fails without it."""

    target: str
    package: str
    #: The release that it would have without this move. None if it would not be in the lock.
    old: Version | None
    new: Version
    #: The release after the new one, if that was seen to fail.
    first_failing: Version | None
    #: Of that release, or else of the old one.
    clues: Clues


class Nearest:
    """Holds the best candidate so far. Each step may raise BudgetSpentError."""

    def __init__(self, search: CureSearch, found: Candidate) -> None:
        self._search = search
        self._start = search.start
        self.best = found
        #: For each move, the oldest release above it that was seen to fail.
        self._failing: dict[Key, tuple[Version, Clues]] = {}

    def drop_needless_moves(self) -> None:
        """Keep only the moves without which it fails."""
        # The earlier cures are at their best releases, so they are put back if they can be.
        search = self._search
        found = self.best = search.passing({**self.best.moves, **self._start.moves}) or self.best
        moved = {(c.target, c.package): c.new.version for c in found.changes if c.old and c.new}
        versions = {key: version for key, version in moved.items() if version} | dict(found.moves)

        def made(taken: list[Key]) -> list[Key]:
            candidate = search.candidate({key: versions[key] for key in taken})
            keys = [(each.target, each.package) for each in candidate.changes] if candidate else []
            return [key for key in keys if key in versions] or taken

        def passes(taken: list[Key]) -> bool:
            return search.passing({key: versions[key] for key in taken}) is not None

        among, first = list(found.moves), search.failures[0].clues
        needs = over_base(self._start.states[first.target]).lock.children
        near = {name for each in first.suspects for name in (each, *needs.get(each, ()))}
        likely = [key for key in among if key[1] in near or key in self._start.moves]
        if 0 < len(likely) < len(among) / 2 and passes(likely):
            among = likely
        needed = fewest_changes(among, made, passes)
        self.best = search.candidate({key: versions[key] for key in needed}) or found

    def improve(self) -> None:
        """Take newer releases, and then any that drag fewer pins along and are not much older."""
        self._take_newer()
        if self._swap_for_dragged_pin():
            self._take_newer()
        search = self._search
        tries = math.inf if search.failures[0].guesses.can_try_all else _MOST_TRIES_FOR_FEWER_PINS
        for moves in self._alternatives():
            if self.best.size <= self._start.size + 1 or not tries:
                return
            has_failed = any(each.candidate.moves == moves for each in search.failures)
            other = None if has_failed else search.candidate(moves)
            if other and other.size < self.best.size:
                tries -= 1
                self.best = search.passing(moves) or self.best

    def _swap_for_dragged_pin(self) -> bool:
        """A move may cure only by dragging another pin along. If so, move that one instead."""
        search, best = self._search, self.best
        for key, change in product(self._new_moves(), best.changes):
            dragged, new = (change.target, change.package), change.new and change.new.version
            if key in search.final or dragged in best.moves or not (change.old and new):
                continue
            moves = {each: best.moves[each] for each in best.moves if each != key} | {dragged: new}
            other = search.candidate(moves) if new in self._choices(dragged) else None
            if other and other.size < best.size and search.passing(moves):
                self.best = other
                return True
        return False

    def _alternatives(self) -> Iterator[Moves]:
        """The releases just below each new move, and then those near a suspect's old pin."""
        search, first = self._search, self._search.failures[0]
        for key in self._new_moves():
            new, old = self.best.moves[key], self._old_version(key)
            older = [v for v in self._choices(key) if v < new and not (old and v < old < new)]
            for version in reversed(older[-FEW:]):
                if self.best.size > len(self.best.moves) and key not in search.final:
                    yield {**self.best.moves, key: version}
        for name in first.guesses.suspects:
            key = first.clues.target, name
            old, choices = self._old_version(key), self._choices(key)
            newer = [each for each in choices if old and each > old]
            older = [each for each in choices if each not in newer]
            for version in sorted([*newer[-FEW:], *older[-FEW:]], reverse=True):
                edge = self._failing.get(key)
                if not (edge and old and edge[0] <= version < old):  # it is known to fail
                    yield search.mover.adding(self._start.moves, key[0], {name: version})

    def cures(self) -> list[Cure]:
        """The moves that this search has added, each with its evidence."""
        found, failures = [], self._search.failures
        for key in self._new_moves():
            (target, name), new = key, self.best.moves[key]
            own = (each for each in failures if each.is_progress and name in each.clues.suspects)
            failure = next(own, failures[0])
            # Other moves may have dragged it away from the old pin, to the release that failed.
            old = over_base(failure.candidate.states[target]).lock.version_of(name)
            failing, clues = self._failing.get(key, (old, failure.clues))
            old = old if failing == old else self._old_version(key)
            is_next = failing and failing > new and not any(v < failing for v in self._newer(key))
            found.append(Cure(target, name, old, new, failing if is_next else None, clues))
        return found

    def _new_moves(self) -> list[Key]:
        return [key for key, new in self.best.moves.items() if self._start.moves.get(key) != new]

    def _take_newer(self) -> None:
        for key in self._new_moves():
            if key not in self._search.final:
                self._take_newest(key)
                while self._take_last_patch(key):
                    self._take_newest(key)

    def _take_last_patch(self, key: Key) -> bool:
        """What one patch release breaks, a later one often mends."""
        series = self.best.moves[key].release[:2]
        patches = [each for each in self._newer(key) if each.release[:2] == series]
        if key not in self._failing or not patches[1:]:
            return False
        if other := self._search.passing({**self.best.moves, key: patches[-1]}):
            self.best = other
            del self._failing[key]
        return other is not None

    def _take_newest(self, key: Key) -> None:
        """Bisect for the newest release that passes. An upgrade is not worth more moved pins."""
        newer, limit = self._newer(key), self._old_version(key)
        most = self.best.size if limit and limit < self.best.moves[key] else math.inf
        # Another target has found the edge already, so the next release will likely show it.
        is_at_edge = self._search.proved.get(key[1]) == self.best.moves[key]
        # A few releases are tried from the newest down, so that a bad one hides no good one.
        is_few = len(self._choices(key)) <= FEW
        while newer:
            version = newer[0] if is_at_edge else newer[-1]
            if not (is_few or is_at_edge):
                end = max(newer[-1], limit or newer[-1])
                version = likeliest_break([self.best.moves[key], *newer, end])
            moves, is_at_edge = {**self.best.moves, key: version}, False
            other, clues = self._search.candidate(moves), None
            if other and other.size <= most:
                other, clues = self._search.attempt(moves)
            if other is None:
                newer.remove(version)
            elif clues or other.size > most:
                newer, limit = [each for each in newer if each < version], version
                self._failing.update({key: (version, clues)} if clues else {})
            else:
                newer, self.best = [each for each in newer if each > version], other

    def _old_version(self, key: Key) -> Version | None:
        return over_base(self._search.mover.start.states[key[0]]).lock.version_of(key[1])

    def _newer(self, key: Key) -> list[Version]:
        """The releases above a move's. For a downgrade, they end below the old pin."""
        new, old = self.best.moves[key], self._old_version(key)
        newer = [each for each in self._choices(key) if each > new]
        return [each for each in newer if not old or old < new or each < old]

    def _choices(self, key: Key) -> list[Version]:
        own = [each.guesses for each in self._search.failures if each.clues.target == key[0]]
        earlier = [self._start.moves[key]] if key in self._start.moves else []
        return sorted({*own[0].choices(key[1]), *earlier}) if own else []
