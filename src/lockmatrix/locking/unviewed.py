"""What changes in a uv.lock outside its targets: in other extras and groups."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from lockmatrix.formats.lock_format import format_of
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target


def changes_outside(
    targets: Sequence[Target], old: Mapping[str, Lock], new: Mapping[str, Lock]
) -> list[Change]:
    """The moves of packages that none of the targets has. The file's name stands for a target."""
    changes = []
    shared = [target.output or "" for target in targets if format_of(target).is_uv_project]
    for file in dict.fromkeys(shared):
        views = [target for target in targets if target.output == file]
        viewed: set[str] = set()
        for view in views:
            for lock in (old[view.name], new[view.name]):
                viewed.update(pin.name for pin in (*lock.pins, *lock.projects))
        first = views[0]
        before, after = (format_of(first).all_pins(each[first.name], first) for each in (old, new))
        if before and after:
            moves = changes_between(file, _rest(before, viewed), _rest(after, viewed))
            changes += [replace(move, reason="no target has it") for move in moves]
    return changes


def _rest(pins: Iterable[Pin], viewed: set[str]) -> Lock:
    """The other packages. uv lists a package's versions in order, so the newest stands for it."""
    return Lock(tuple({pin.name: pin for pin in pins if pin.name not in viewed}.values()))
