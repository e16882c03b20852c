"""Search for a candidate that passes, trying the most promising guess first."""

import heapq
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise

from packaging.version import Version

from lockmatrix.model.state import over_base
from lockmatrix.resolvers.build_gate import NewBuildError
from lockmatrix.stack.wording import some
from lockmatrix.upgrade.clues import Clues
from lockmatrix.upgrade.guesses import LATE, Guess, Guesses
from lockmatrix.upgrade.judges import Judges, is_untestable
from lockmatrix.upgrade.moves import Candidate, Mover, Moves
from lockmatrix.upgrade.other_releases import likeliest_break

#: How much sooner or later than its parent's a failure's own guesses take their turns.
_AFTER_PROGRESS, _AFTER_OTHER_FAILURE, _AFTER_SAME_FAILURE = -3, 5, 20
#: A finding costs no probe run, so the budget alone would not end every search.
_MOST_CANDIDATES = 300


@dataclass(eq=False)
class Failure:
    """A candidate that failed, as a place to search on from."""

    candidate: Candidate
    clues: Clues
    guesses: Guesses
    turn: float
    #: Each move that led here cured something.
    is_progress: bool
    #: By package and version, how each single move from here failed.
    seen: dict[str, dict[Version, object]] = field(default_factory=dict)


class CureSearch:
    """Cures one failure of a candidate, and keeps all earlier ones cured."""

    def __init__(
        self, mover: Mover, judges: Judges, start: Candidate, clues: Clues, *, obeys: bool
    ) -> None:
        """If it `obeys`, it thinks only of versions that the inputs and the rules allow."""
        self.mover = mover
        self.start = start
        self._judges = judges
        self._obeys = obeys
        self._queue: list[tuple[float, int, Failure, Guess]] = []
        self._order = count()
        self._tried = {frozenset(start.moves.items())}
        #: The versions that have cured earlier failures, as on other targets.
        self.proved = {name: version for (_, name), version in start.moves.items()}
        #: The moves that are at their best release already.
        self.final: set[tuple[str, str]] = set()
        #: The start's comes first.
        self.failures: list[Failure] = []
        self._expand(self._failure(start, clues, 0, is_progress=True))

    @property
    def furthest(self) -> Failure | None:
        """The failure that remained once all was cured that could be, if it is another."""
        later = (each for each in self.failures[1:] if each.is_progress)
        return min(later, key=lambda each: each.turn, default=None)

    @property
    def is_bound(self) -> bool:
        """Whether the inputs or the rules may have kept a cure from being tried."""
        return any(each.guesses.is_bound() for each in self.failures if each.is_progress)

    def first_that_passes(self) -> Candidate | None:
        """Try the guesses in turn. Each failure brings more. Raises BudgetSpentError."""
        # An earlier cure may be the cause, and another one for that fault may do.
        if self.start.moves and (clues := self._judges.failure_of(self.mover.start)):
            old = self._failure(self.mover.start, clues, _AFTER_OTHER_FAILURE, is_progress=False)
            self._expand(old)
        while self._queue and len(self._tried) < _MOST_CANDIDATES:
            _, _, parent, guess = heapq.heappop(self._queue)
            versions = {} if self._is_hopeless(parent.clues, guess) else guess.versions()
            moves = self.mover.adding(parent.candidate.moves, parent.clues.target, versions)
            if not versions or frozenset(moves.items()) in self._tried:
                continue
            self._tried.add(frozenset(moves.items()))
            candidate, clues = self.attempt(moves, guess.words)
            if candidate and clues:
                self._follow(parent, candidate, clues, {} if guess.words else versions)
            elif candidate:
                if guess.is_final:
                    self.final.update(moves.keys() - parent.candidate.moves.keys())
                return candidate
        return None

    def candidate(self, moves: Moves) -> Candidate | None:
        """The locks that the moves lead to."""
        return self.mover.candidate(moves, obeys=self._obeys and self.start.plan is not None)

    def attempt(self, moves: Moves, words: str = "") -> tuple[Candidate | None, Clues | None]:
        """The candidate, if it can be judged; and its failure, unless it passes."""
        if candidate := self.candidate(moves):
            new = [key for key in moves if self.start.moves.get(key) != moves[key]] or moves
            undone = [f"{key[1]} unmoved" for key in self.start.moves if key not in moves]
            words = words or some([*(f"{key[1]} {moves[key]}" for key in new), *undone])
            with suppress(NewBuildError):  # installing it would take a new build
                clues = self._judges.failure_of(candidate, words)
                if not (clues and is_untestable(clues, self.failures[0].clues.result.name)):
                    return candidate, clues
        return None, None

    def passing(self, moves: Moves) -> Candidate | None:
        """The candidate, if it passes."""
        candidate, clues = self.attempt(moves)
        return None if clues else candidate

    def _failure(
        self, candidate: Candidate, clues: Clues, turn: float, *, is_progress: bool
    ) -> Failure:
        guesses = Guesses(self.mover, candidate.states[clues.target], clues, obeys=self._obeys)
        self.failures.append(Failure(candidate, clues, guesses, turn, is_progress))
        return self.failures[-1]

    def _expand(self, failure: Failure) -> None:
        for guess in failure.guesses.of_whole_lock() if failure.is_progress else ():
            self._push(failure, guess)
        for guess in failure.guesses.of_suspects(self.proved):
            self._push(failure, guess)

    def _push(self, failure: Failure, guess: Guess) -> None:
        heapq.heappush(self._queue, (failure.turn + guess.turn, next(self._order), failure, guess))

    def _is_hopeless(self, clues: Clues, guess: Guess) -> bool:
        """Whether a failure that points at no package deserves no more than the first guesses."""
        if clues.suspects or guess.turn < LATE:
            return False
        is_projects = isinstance(clues.raised_in, str) and "AssertionError" not in clues.error
        return (is_projects and not guess.words) or self._judges.fails_with_no_packages(clues)

    def _follow(
        self, parent: Failure, candidate: Candidate, clues: Clues, single: Mapping[str, Version]
    ) -> None:
        """Decide how soon to search on from a candidate that failed, if at all.

        `single` is the move that led to it, unless the whole lock was moved.
        """
        is_same = clues.signature == parent.clues.signature
        is_news = all(clues.signature != each.clues.signature for each in self.failures)
        is_news = is_news and parent.is_progress
        is_progress = is_news and bool(single) and set(clues.suspects).isdisjoint(single)
        delay = _AFTER_SAME_FAILURE if is_same else _AFTER_OTHER_FAILURE
        turn = parent.turn + (_AFTER_PROGRESS if is_progress else delay)
        failure = self._failure(candidate, clues, turn, is_progress=is_progress)
        if is_progress or (is_news and clues.supplier) or (single and failure.guesses.can_try_all):
            self._expand(failure)
        for name, version in () if is_progress else single.items():
            self._look_between(parent, name, version, clues)

    def _look_between(self, parent: Failure, name: str, version: Version, clues: Clues) -> None:
        """Between a release that has the fault and one that has another, one may have neither."""
        own = over_base(parent.candidate.states[parent.clues.target]).lock.version_of(name)
        seen = parent.seen.setdefault(name, {own: parent.clues.signature} if own else {})
        seen[version] = clues.signature
        for low, high in pairwise(sorted(seen)):
            between = [each for each in parent.guesses.choices(name) if low < each < high]
            is_edge = [seen[low], seen[high]].count(parent.clues.signature) == 1
            if between and is_edge and version in (low, high):
                middle = likeliest_break([low, *between, high])
                self._push(parent, Guess(1.5, partial(dict, {name: middle})))
