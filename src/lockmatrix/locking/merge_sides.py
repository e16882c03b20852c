"""Find the locks that git left unmerged, and the texts that went into each.

Until a lock is added, git's index has both sides and their ancestor, even if the file has no
markers. Afterwards there are only the markers, which by default lack the ancestor.
"""

from contextlib import suppress
from dataclasses import dataclass

from lockmatrix.errors import InputError
from lockmatrix.formats.conflict_markers import Sides, sides_of
from lockmatrix.system.files import Files, HalfMergedError, decode, to_text
from lockmatrix.system.git import (
    as_merge_left_it,
    is_merged_by_line,
    merged_in_favour_of,
    unmerged_versions,
)


@dataclass(frozen=True)
class Unmerged:
    """A lock that is being merged."""

    sides: Sides
    #: The file as it stands, with the conflicts that are left settled each way. Empty if it tells
    #: nothing beyond the sides.
    standing: tuple[str, ...] = ()


def unmerged_locks(files: Files, names: list[str]) -> dict[str, Unmerged]:
    """Those of the locks that are unmerged in git's index, or else have conflict markers.

    The markers are second best, since a side with the other's clean parts may not be a valid lock.
    """
    found, in_index = {}, unmerged_versions(files.root, names) if names else {}
    for file in names:
        text, versions = to_text(files.data(file) or b""), in_index.get(file, {})
        if {"ours", "theirs"} <= versions.keys():
            found[file] = _from_index(files, file, text, versions)
            continue
        try:
            files.text(file)
        except HalfMergedError:
            found[file] = Unmerged(sides_of(text, file))
    return found


def refuse_unmerged(files: Files, names: list[str]) -> None:
    """Raise InputError for a lock that looks whole, and is only one side of an open merge."""
    for file, unmerged in unmerged_locks(files, names).items():
        if not unmerged.standing:
            hint = f"run `lockmatrix lock` first, and `git add {file}`"
            raise InputError(f"git has not merged {file}", hint=hint)


def _from_index(files: Files, file: str, text: str, versions: dict[str, bytes]) -> Unmerged:
    base = None
    with suppress(HalfMergedError):  # as it is, where git had to merge two bases
        base = decode(versions["base"], file) if "base" in versions else None
    sides = Sides(decode(versions["ours"], file), decode(versions["theirs"], file), base)
    standing = sides_of(text, file)
    as_git_left_it = [merged_in_favour_of(side, vars(sides)) for side in ("ours", "theirs")]
    # One side as a whole is what `-merge` or `git checkout --ours` leaves. No hunk was resolved.
    is_resolved_so = text in as_git_left_it and is_merged_by_line(files.root, file)
    is_one_side = text in (sides.ours, sides.theirs) and not is_resolved_so
    # git has several ways to line texts up, so its own record of the conflicts is asked too.
    is_untouched = text == to_text(as_merge_left_it(files.root, file)) and standing.ours != text
    if is_one_side or is_untouched or [standing.ours, standing.theirs] == as_git_left_it:
        return Unmerged(sides)
    return Unmerged(sides, (standing.ours, standing.theirs))
