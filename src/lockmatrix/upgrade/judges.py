"""The probes and checks that a candidate has to pass, because they have failed before."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from lockmatrix.model.locks import Lock
from lockmatrix.model.results import CHECK, INSTALL, ProbeResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.upgrade.clues import ClueReader, Clues
from lockmatrix.upgrade.moves import Candidate
from lockmatrix.upgrade.trials import Trials

_log = logging.getLogger(__name__)
#: As for `git bisect run`, a command that ends so cannot judge this candidate.
_CANNOT_JUDGE = "exited with status 125"


class Judges:
    """Runs them on candidates, the newest judge first, and each once on one set of pins."""

    def __init__(
        self, trials: Trials, before: Mapping[str, TargetState], asked: Collection[str]
    ) -> None:
        """A probe that was not `asked` for need only be no worse than `before`."""
        self._trials = trials
        self._before = before
        self._asked = asked
        #: By target and judge, the faults that may stay for now, as each gets a search of its own.
        self._put_off: dict[tuple[str, str], set[str]] = {}
        #: By target and pins, the state that the trials know them by.
        self._states = {_pins_of(state): state for state in before.values()}
        #: By probe, the faults that may stay for good.
        self.given_up: dict[str, set[str]] = defaultdict(set)
        #: Each way in which a set of pins has failed.
        self._seen: set[tuple[object, tuple[str, ...]]] = set()

    def add(self, state: TargetState, clues: Clues) -> None:
        """Make a judge of a probe that has failed on this lock."""
        key = state.target.name, clues.result.name
        self._states[_pins_of(state)] = state
        self._put_off.pop(key, None)  # so that it is the newest
        self._put_off[key] = self._reader_of(state).unrelated_faults(clues) | self.given_up[key[1]]

    def give_up(self, clues: Clues) -> None:
        """Let the faults of a cause stay, since it has no cure."""
        self.given_up[clues.result.name] |= clues.faults
        del self._put_off[clues.target, clues.result.name]

    def _reader_of(self, state: TargetState) -> ClueReader:
        return ClueReader(self._trials.verifier.session, over_base(state))

    def must_pass(self, name: str) -> bool:
        """Whether a failure of this probe is to be cured, even if it is an old one."""
        return not self._asked or name in (*self._asked, INSTALL) or name.startswith(CHECK)

    def failure_of(self, candidate: Candidate, words: str = "") -> Clues | None:
        """Why the candidate does not pass; None if it does. Raises BudgetSpentError.

        The `words` say what is being tried.
        """
        for target, name in reversed(self._put_off):
            state = self._announce(candidate.states[target], name, words)
            for run in self._trials.attempts(state, name, 1, is_search=True):
                if not self._is_good(target, name, run):
                    clues = self._reader_of(state).read(run, self._put_off[target, name])
                    self._seen.add((clues.signature, _pins_of(state)))
                    return clues
        return None

    def _announce(self, state: TargetState, name: str, words: str) -> TargetState:
        """Name a set of pins if it is new, and give the state that the trials know it by."""
        if _pins_of(state) not in self._states:
            self._trials.refuse_if_spent(name)
            _log.info("%s: trying %s", state.target.name, words)
        return self._states.setdefault(_pins_of(state), state)

    def is_steady(self, candidate: Candidate, clues: Clues) -> bool:
        """Whether a failure shows with other pins too, or else in a second run."""
        if sum(signature == clues.signature for signature, _ in self._seen) > 1:
            return True
        state, name = self._states[_pins_of(candidate.states[clues.target])], clues.result.name
        _log.info("%s: making sure that %s fails without the cure", clues.target, name)
        runs = self._trials.attempts(state, name, 2)
        return not any(self._is_good(clues.target, name, run) for run in runs)

    def fails_with_no_packages(self, clues: Clues) -> bool:
        """Whether a command fails in the same way in an empty environment."""
        state, name = self._before[clues.target], clues.result.name
        if name not in self._trials.verifier.project.commands:
            return False
        empty = replace(state, target=state.target.plain, lock=Lock(), base=None)
        self._announce(empty, name, "no packages at all")
        run = self._trials.attempts(empty, name, 1, is_search=True)[0]
        again = self._reader_of(empty).read(run)
        return run.status == "failed" and again.signature == clues.signature

    def _is_good(self, target: str, name: str, run: ProbeResult) -> bool:
        """Whether a run passes, and not by showing less than the old lock did."""
        old = self._trials.attempts(self._before[target], name, 1)[0]
        if old.name != name:
            old = ProbeResult(name, "skipped", "")
        if run.name != name or run.is_worse_than(old):
            return False
        if not self.must_pass(name):
            return True
        if _hides_fault(old, run) or not run.faults <= self._put_off[target, name]:
            return False
        # `imports` names all that it could not show, so what was missing before may stay so.
        return run.status in ("passed", old.status) or "imported" in run.facts


def _hides_fault(old: ProbeResult, new: ProbeResult) -> bool:
    """Whether a failure has gone only because it is no longer tried, or no longer counts."""
    not_shown = set(new.facts.get("not_shown", ()))
    if any(map(not_shown.issuperset, old.facts.get("causes", ()))):
        return True
    return bool(old.faults) and old.faults <= not_shown.union(new.facts.get("excused", ()))


def is_untestable(clues: Clues, name: str) -> bool:
    """Whether a candidate did not get as far as the named probe's verdict."""
    has_no_environment = clues.result.name == INSTALL and name != INSTALL
    return has_no_environment or _CANNOT_JUDGE in clues.result.summary


def _pins_of(state: TargetState) -> tuple[str, ...]:
    return (state.target.name, *map(str, over_base(state).lock.pins))
