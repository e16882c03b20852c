"""Think of moves that might cure a failure: of the packages that it points at, or of all."""

import sys
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

from packaging.version import Version

from lockmatrix.audit.bounds import dependents_demands
from lockmatrix.checks.inputs import declared_demands
from lockmatrix.loading.advice import release_that_loads
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import comes_with_torch
from lockmatrix.system.threads import in_parallel
from lockmatrix.upgrade.clues import Clues
from lockmatrix.upgrade.moves import Mover, Versions, Wish
from lockmatrix.upgrade.other_releases import FEW, series_of, spread_over

#: If a pin is this much younger than one that needs it, one release back is unlikely to do.
_LONG_AFTER = timedelta(days=180)
#: With no suspect, each move is tried by itself up to so many, and together up to so many locks.
_MOST_SINGLE_MOVES, _MOST_LOCKS = 12, 32

#: From this turn on come the guesses that are worth trying only while there is hope.
LATE = 3


class Guess(NamedTuple):
    """Versions to try, and how soon."""

    turn: float
    versions: Callable[[], Versions]
    #: What it is, if it moves the whole lock.
    words: str = ""
    #: It is the best release already, and a newer one that passes the probes would be no better.
    is_final: bool = False


class Guesses:
    """The guesses for one failure of one lock."""

    def __init__(self, mover: Mover, state: TargetState, clues: Clues, *, obeys: bool) -> None:
        """Unless it `obeys`, the versions need not suit the inputs and the rules."""
        self._mover = mover
        self._session = mover.session
        self._project = mover.project
        self._state = over_base(state)
        self._releases = mover.releases[state.target.name]
        self._clues = clues
        self._obeys = obeys
        self._pins = {pin.name: pin for pin in self._state.lock.pins if pin.version}
        self._blamed = [self._pins[name] for name in clues.suspects if name in self._pins]

    def choices(self, name: str) -> list[Version]:
        """The other releases that a package may take, the oldest first."""
        is_addition = name not in self._state.lock.by_name and not self._obeys
        if name not in self._pins and not is_addition:
            return []
        pin = self._pins.get(name, Pin(name, None))
        demands = self._demands.get(name, ()) if self._obeys else ()
        others = (each for each in self._releases.dates_of(pin) if each != pin.version)
        return [each for each in others if all(d.unlabelled.allows(each) for d in demands)]

    def is_bound(self) -> bool:
        """Whether an input or a rule rules out any release, or a suspect is not in the lock."""
        bounds = (each for name in self._pins for each in self._demands.get(name, ()))
        absent = set(self._clues.suspects) - self._state.lock.by_name.keys()
        return any(demand.specifier for demand in bounds) or bool(absent)

    @cached_property
    def _demands(self) -> Mapping[str, list[Demand]]:
        demands = dict(declared_demands(self._project, self._state))
        for rule in self._project.rules:
            if rule.when and rule.applies(self._state.target, self._state.lock):
                demands[rule.require.name] = [*demands.get(rule.require.name, ()), rule.require]
        return demands

    @cached_property
    def suspects(self) -> list[str]:
        """The packages to move one at a time. With no clue, all of a very small lock."""
        if self._clues.suspects:
            return list(self._clues.suspects)
        names = list(self._all_choices)
        is_small = sum(map(len, self._all_choices.values())) <= _MOST_SINGLE_MOVES
        return names if is_small else []

    @property
    def can_try_all(self) -> bool:
        """Whether the suspects have so few releases that every combination can be tried."""
        counts = [len(self.choices(name)) for name in self.suspects]
        if self._clues.suspects:
            return max(counts) <= FEW and bool(self._clues.supplier or prod(counts) <= _MOST_LOCKS)
        return prod(count + 1 for count in counts) <= _MOST_LOCKS

    def of_suspects(self, proved: Mapping[str, Version]) -> Iterator[Guess]:
        """Moves of one package each. The suspects take turns, and upgrades come first.

        `proved` are the versions that have cured other targets.
        """
        if self._clues.result.name == BINARIES and self._clues.suspects:
            yield Guess(-2, self._that_loads, is_final=True)
        for name in self.suspects:
            if proved.get(name) in self.choices(name):
                yield Guess(-1, partial(dict, {name: proved[name]}))
            for turn, version in self._order_of(name):
                turn += 0 if self._clues.suspects else LATE + 1
                # Of two lines in the way, the one to keep is that of the package which needs it.
                turn += 0 if self._obeys or self._clues.supplier in (None, name) else 2
                is_wanted = self._state.lock.is_wanted(name) and not self._clues.supplier
                yield Guess(turn + 2.5 * is_wanted, partial(dict, {name: version}))

    def _that_loads(self) -> Versions:
        faulty = self._clues.suspects[0]
        release = release_that_loads(self._session, self._project, self._state, faulty)
        return {release.name: release.version} if release and release.version else {}

    def _order_of(self, name: str) -> Iterator[tuple[float, Version]]:
        """A package's releases in the order of their promise, each with its turn."""
        pin, choices = self._pins.get(name, Pin(name, None)), self.choices(name)
        newer = [each for each in choices if pin.version and each > pin.version]
        older = [each for each in choices if each not in newer]
        fitting = self._suiting_dependents(pin, choices)
        ups = [*[each for each in newer if each in fitting][-1:], *spread_over(newer)]
        downs = spread_over([each for each in older if each in fitting] or older)
        downs += [] if set(older) <= set(downs) or older[FEW:] else older[::-1]
        date, own = self._earliest(self._blamed), self._releases.uploaded(pin)
        is_younger = date and older[FEW:] and (own is None or own > date)
        if date and is_younger and (dated := self._releases.current_on(date, pin, older)):
            downs.insert(0 if own is None or own - date > _LONG_AFTER else 1, dated)
        # With a date to go by, the older of the suspects is unlikely to be cured by going back.
        delay = 2 if date and own == date and older[FEW:] and self._blamed[1:] else 0
        delay += 3 * comes_with_torch(name)
        for number, version in enumerate(dict.fromkeys(ups)):
            yield number * (1 if newer[FEW:] else 0.1) + 3 * comes_with_torch(name), version
        for number, version in enumerate(dict.fromkeys(downs)):
            yield 0.9 + number + delay, version

    def _suiting_dependents(self, pin: Pin, versions: list[Version]) -> list[Version]:
        """Those of the versions for which no other pin has to move."""
        if not versions:
            return []
        state = self._state
        catalog = self._session.catalog_of(state)
        needs = dependents_demands(catalog, state.lock, pin.name, state.inputs.demands)
        return [each for each in versions if all(need.unlabelled.allows(each) for need in needs)]

    def _earliest(self, pins: list[Pin]) -> datetime | None:
        return min(filter(None, map(self._releases.uploaded, pins)), default=None)

    def of_whole_lock(self) -> Iterator[Guess]:
        """Moves of every pin but torch's: to the newest, to a date, and ever further back."""

        def guess(turn: float, words: str, choose: Callable[[Pin, list[Version]], object]) -> Guess:
            return Guess(turn, partial(self._whole_lock, choose), words)

        def back(steps: int, pin: Pin, choices: list[Version]) -> Version | None:
            older = [each for each in choices if pin.version and each < pin.version]
            older = series_of(older) if steps > 1 and older[FEW:] else older
            return older[max(len(older) - steps, 0)] if older else None

        def on(date: datetime, pin: Pin, choices: list[Version]) -> Version | None:
            own = self._releases.uploaded(pin)
            return self._releases.current_on(date, pin, choices) if own and own > date else None

        def newest(pin: Pin, choices: list[Version]) -> Version | None:
            return choices[-1] if pin.version and choices[-1] > pin.version else None

        yield guess(2, "the newest of everything", newest)
        roots = [pin for pin in self._pins.values() if pin.is_root]
        for date in dict.fromkeys(filter(None, map(self._earliest, (self._blamed, roots)))):
            yield guess(2.1, f"everything as on {date:%Y-%m-%d}", partial(on, date))
        if not self._clues.missing or not self._clues.suspects:
            yield guess(2.2, "everything one release back", partial(back, 1))
            yield guess(2.3, "the oldest of everything", partial(back, sys.maxsize))
            for steps in (2, 4, 12):
                yield guess(
                    LATE + steps / 100, f"everything {steps} steps back", partial(back, steps)
                )

    @cached_property
    def _all_choices(self) -> dict[str, list[Version]]:
        names = [name for name in self._pins if not comes_with_torch(name)]
        self._demands  # noqa: B018 - before the threads need it
        found = zip(names, in_parallel(self.choices, names), strict=True)
        return {name: choices for name, choices in found if choices}

    def _whole_lock(self, choose: Callable[[Pin, list[Version]], object]) -> Versions:
        """What moves when each package's chosen release is preferred. It need not be had."""
        preferred = []
        for name, choices in self._all_choices.items():
            if isinstance(version := choose(self._pins[name], choices), Version):
                preferred.append(Pin(name, version))
        if not preferred:
            return {}
        stay = [pin for name, pin in self._pins.items() if name not in self._all_choices]
        wish = Wish(preferred, stay, self._clues)
        pins = self._mover.nearest_to(wish, self._state, obeys=self._obeys)
        moved = (pin for pin in pins if pin.name in self._all_choices)
        return {p.name: p.version for p in moved if p.version and p.version in self.choices(p.name)}
