"""Finish git's merge of a lock: start from the pins of both sides, and keep each side's moves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lockmatrix.errors import InputError
from lockmatrix.formats.conflict_markers import Sides, sides_of
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.locks import parse_lock, refuse_hand_written
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.system.files import Files, HalfMergedError, decode, to_text
from lockmatrix.system.git import unmerged_versions


@dataclass(frozen=True)
class Merge:
    """One target's half-merged lock: the pins of each side, and those to start from."""

    ours: Lock
    theirs: Lock
    #: None if neither git nor the markers tell what both sides started from.
    base: Lock | None

    @property
    def pins(self) -> list[Pin]:
        """Each package of either side, as the side that moved it has it; else the newer."""
        names = sorted({*self.ours.by_name, *self.theirs.by_name})
        return [self._pin_of(name) for name in names]

    @property
    def lock(self) -> Lock:
        """Those pins, under our side's header."""
        provided = (*self.ours.provided, *self.theirs.provided)
        return replace(
            self.ours,
            pins=tuple(pin for pin in self.pins if pin not in provided),
            provided=tuple(pin for pin in self.pins if pin in provided),
        )

    def _pin_of(self, name: str) -> Pin:
        ours, theirs = self.ours.by_name.get(name), self.theirs.by_name.get(name)
        sides = [pin for pin in (ours, theirs) if pin is not None]
        moved = [pin for pin in sides if self._is_move(pin)] or sides
        first, last = moved[0], moved[-1]
        return last if first.version and last.version and last.version > first.version else first

    def _is_move(self, pin: Pin) -> bool:
        """Whether a side brought the pin. With no base, any on which they differ may be a move."""
        before = [self.base] if self.base else [self.ours, self.theirs]
        return not all(pin.same_release(lock.by_name.get(pin.name)) for lock in before)

    @property
    def moves(self) -> tuple[Demand, ...]:
        """A constraint for each version that a side moved to, or added.

        A package comes before those that it needs, which often moved only for its sake.
        """
        moved = [pin for pin in self.pins if pin.version and self._is_move(pin)]
        both = (*self.ours.pins, *self.theirs.pins)
        depth = Counter(name for pin in moved for name in reachable(both, [pin.name]))
        moved.sort(key=lambda pin: depth[pin.name])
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


def with_merges_begun(project: Project, files: Files) -> tuple[Files, dict[str, Merge]]:
    """The files with each half-merged lock made readable; and, by target, those merges."""
    texts: dict[str, str] = {}
    merges: dict[str, Merge] = {}
    for target in project.targets:
        file = target.output
        if file is None or target.is_read_only or not _is_half_merged(files, file):
            continue
        sides = _sides(files, file)
        ours, theirs = (parse_lock(text, files.root, target) for text in (sides.ours, sides.theirs))
        refuse_hand_written(target, sides.ours, ours)
        base = None
        with suppress(InputError):
            base = None if sides.base is None else parse_lock(sides.base, files.root, target)
        merge = merges[target.name] = Merge(ours, theirs, base)
        # Only uv writes a uv.lock. It stays as our side has it, and their moves are asked for.
        texts[file] = format_of(target).render(merge.lock, files.root, target)
    return files.with_planned(texts), merges


def _is_half_merged(files: Files, file: str) -> bool:
    try:
        files.text(file)
    except HalfMergedError:
        return True
    return False


def _sides(files: Files, file: str) -> Sides:
    """The sides as git has them while the merge is open; or else by the file's markers.

    The markers are second best, since a side with the other's clean parts may not be a valid lock.
    """
    versions = unmerged_versions(files.root, file)
    if not {"ours", "theirs"} <= versions.keys():
        return sides_of(to_text(files.data(file) or b""), file)
    base = None
    with suppress(HalfMergedError):  # as it is, where git had to merge two bases
        base = decode(versions["base"], file) if "base" in versions else None
    return Sides(decode(versions["ours"], file), decode(versions["theirs"], file), base)


def choices_in(merges: Mapping[str, Merge], locks: Mapping[str, Lock]) -> list[Choice]:
    """What the new locks have of each package on which the sides differed."""
    choices = []
    for target, merge in merges.items():
        if target not in locks:
            continue
        for pin in merge.pins:
            ours, theirs = merge.ours.by_name.get(pin.name), merge.theirs.by_name.get(pin.name)
            chosen = locks[target].by_name.get(pin.name)
            if ours is None or not ours.same_release(theirs):
                reason = _reason(merge, pin, (ours, theirs), chosen)
                choices.append(Choice(target, pin.name, ours, theirs, chosen, reason))
    return choices


def _reason(merge: Merge, wanted: Pin, sides: Sequence[Pin | None], chosen: Pin | None) -> str:
    if chosen is None:
        return "nothing needs it any more"
    if not chosen.same_release(wanted):
        return f"{wanted.release} does not fit the merged inputs and pins"
    side = "our side" if chosen.same_release(sides[0]) else "their side"
    before = merge.base.by_name.get(chosen.name) if merge.base else None
    if None in sides:
        return "it is still needed" if before else f"{side} added it"
    if before and any(before.same_release(pin) for pin in sides):
        return f"{side} moved it"
    cause = "both sides moved it" if merge.base else "nothing tells which side moved it"
    return f"{cause}; this is {'the newer' if chosen.version else 'ours'}"
