"""Render changed pins: what moved, on which targets, and why."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from lockmatrix.diagnose.diff import CrateChange
from lockmatrix.locking.changes import Change, Kind
from lockmatrix.reports.markup import table


def change_json(change: Change) -> dict[str, Any]:
    """One change as a JSON object."""
    return {
        "target": change.target,
        "package": change.package,
        "change": change.kind,
        "old": change.old.release if change.old else None,
        "new": change.new.release if change.new else None,
        "reason": change.reason or None,
    }


def crate_change_json(change: CrateChange) -> dict[str, Any]:
    """One tracked crate as a JSON object."""
    crate = change.crate
    return {
        "crate": crate.name,
        "file": crate.lockfile,
        "tracks": crate.tracks,
        "old": change.old,
        "new": change.new,
    }


def _crate_row(change: CrateChange) -> list[str]:
    old, new = (", ".join(side) or "-" for side in (change.old, change.new))
    kind = "unchanged" if change.old == change.new else "changed"
    return [f"{change.crate.name} (crate)", kind, old, new, change.crate.lockfile, ""]


def changes_table(changes: Sequence[Change], style: str, crates: Sequence[CrateChange] = ()) -> str:
    """A table with a row for each change, and all the targets that share it. Downgrades lead.

    A tracked crate comes below its package.
    """
    targets = defaultdict(list)
    for change in sorted(changes, key=lambda each: (get_args(Kind).index(each.kind), each.package)):
        old, new = (pin.release if pin else "-" for pin in (change.old, change.new))
        kind = change.kind.replace("-", " ")
        targets[change.package, kind, old, new, change.reason].append(change.target)
    headings = ["package", "change", "from", "to", "targets", "why"]
    rows = [[*row, ", ".join(names), reason] for (*row, reason), names in targets.items()]
    for crate in crates:
        places = [number for number, row in enumerate(rows, 1) if row[0] == crate.crate.tracks]
        rows.insert(max(places, default=len(rows)), _crate_row(crate))
    if not any(change.reason for change in changes):
        return table(style, headings[:-1], [row[:-1] for row in rows])
    return table(style, headings, rows)
