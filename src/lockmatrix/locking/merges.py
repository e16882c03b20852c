"""Merge the pins of two sides, keeping each side's moves, and say what became of them.

The merged inputs have the last word. Within them, a side's move is kept even if it is a downgrade,
and other pins make room. Two commits or URLs have no order, so ours wins. A package that one side
removed stays only if something still needs it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand


@dataclass(frozen=True)
class Merge:
    """One target's half-merged lock: the pins of each side, and those to start from."""

    ours: Lock
    theirs: Lock
    #: None if neither git nor the markers tell what both sides started from.
    base: Lock | None
    #: By package, the releases that the file has now: both, unless their hunk was resolved.
    standing: Mapping[str, Sequence[Pin]] = field(default_factory=dict)

    @property
    def pins(self) -> list[Pin]:
        """Each package of either side, as `pin_of` chooses it."""
        names = sorted({*self.ours.by_name, *self.theirs.by_name})
        return [self.pin_of(name) for name in names]

    @property
    def lock(self) -> Lock:
        """Those pins, under our side's header."""
        provided = (*self.ours.provided, *self.theirs.provided)
        return replace(
            self.ours,
            pins=tuple(pin for pin in self.pins if pin not in provided),
            provided=tuple(pin for pin in self.pins if pin in provided),
        )

    def pin_of(self, name: str) -> Pin:
        """The pin that the file was resolved to, or that a side moved to; else the newer."""
        sides = [lock.by_name[name] for lock in (self.ours, self.theirs) if name in lock.by_name]
        standing = self.standing.get(name, ())
        sides = [p for p in sides if any(map(p.same_release, standing))] or [*standing] or sides
        moved = [pin for pin in sides if self._is_move(pin)] or sides
        first, last = moved[0], moved[-1]
        return last if first.version and last.version and last.version > first.version else first

    def is_by_hand(self, name: str) -> bool:
        """Whether the file was resolved to another release than the sides would lead to."""
        return not self.pin_of(name).same_release(replace(self, standing={}).pin_of(name))

    def _is_move(self, pin: Pin) -> bool:
        """Whether a side brought the pin, or its hashes. With no base, any difference may be."""
        for lock in [self.base] if self.base else [self.ours, self.theirs]:
            old = lock.by_name.get(pin.name)
            if not (old and pin.same_release(old) and pin.hashes == old.hashes):
                return True
        return False

    @property
    def moves(self) -> tuple[Demand, ...]:
        """A constraint for each version that a side moved to, or added.

        A choice by hand comes first. A package comes before those that it needs, which often moved
        only for its sake; otherwise they go by name. Of two that clash, the first wins.
        """
        moved = [
            p for p in self.pins if p.version and (self._is_move(p) or self.is_by_hand(p.name))
        ]
        both = (*self.ours.pins, *self.theirs.pins)
        depth = Counter(name for pin in moved for name in reachable(both, [pin.name]))
        moved.sort(key=lambda pin: (not self.is_by_hand(pin.name), depth[pin.name]))
        return tuple(Demand.constraint(p.name, f"=={p.version}", Strategy.MERGE) for p in moved)


@dataclass(frozen=True)
class Choice:
    """A package on which the sides of a merge differ, and what the new lock has."""

    target: str
    package: str
    ours: Pin | None
    theirs: Pin | None
    chosen: Pin | None
    reason: str


def merges_of_releases(
    ours: Sequence[Pin], theirs: Sequence[Pin], base: Sequence[Pin] | None, standing: Sequence[Pin]
) -> Iterator[Merge]:
    """A merge for each release of one package, of which a uv.lock may have several.

    Those on which the sides differ are paired in order. One that is left over has taken the place
    of a release that they share, or given way to it.
    """
    shared = _without(ours, _without(ours, theirs))
    filler = shared[-1] if shared else None
    differing = zip_longest(_without(ours, shared), _without(theirs, shared), fillvalue=filler)
    for pair in [*((pin, pin) for pin in shared), *differing]:
        others = _without([*ours, *theirs], pair)
        old = _without(base or (), others)
        old.sort(key=lambda pin: (not _without([pin], shared), bool(_without([pin], pair))))
        one, other = (Lock((pin,) if pin else ()) for pin in pair)
        before = None if base is None else Lock(tuple(old[:1]))
        yield Merge(one, other, before, {[*ours, *theirs][0].name: _without(standing, others)})


def _without(pins: Iterable[Pin], others: Sequence[Pin | None]) -> list[Pin]:
    return [pin for pin in pins if not any(map(pin.same_release, others))]


def choices_in(target: str, merge: Merge, new: Mapping[str, Pin]) -> Iterator[Choice]:
    """What a new lock has of each package on which the sides differed."""
    for pin in merge.pins:
        ours, theirs = merge.ours.by_name.get(pin.name), merge.theirs.by_name.get(pin.name)
        chosen = new.get(pin.name)
        if ours is None or not ours.same_release(theirs):
            reason = _reason(merge, pin, (ours, theirs), chosen)
            yield Choice(target, pin.name, ours, theirs, chosen, reason)


def _reason(merge: Merge, wanted: Pin, sides: Sequence[Pin | None], chosen: Pin | None) -> str:
    if chosen is None:
        return "nothing needs it any more"
    if not chosen.same_release(wanted):
        return f"{wanted.release} does not fit the merged inputs and pins"
    if merge.is_by_hand(chosen.name):
        return "the file was resolved that way"
    side = "our side" if chosen.same_release(sides[0]) else "their side"
    before = merge.base.by_name.get(chosen.name) if merge.base else None
    if None in sides:
        return "it is still needed" if before else f"{side} added it"
    if before and any(before.same_release(pin) for pin in sides):
        return f"{side} moved it"
    cause = "both sides moved it" if merge.base else "nothing tells which side moved it"
    return f"{cause}; this is {'the newer' if chosen.version else 'ours'}"
