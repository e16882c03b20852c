"""The two sides of a file that git could not merge."""

import re
from dataclasses import dataclass

from lockmatrix.errors import InputError

#: For each marker, those that may come just before it.
_FOLLOWS = {"<": ">", "|": "<", "=": "<|", ">": "="}


@dataclass(frozen=True)
class Sides:
    """A half-merged text, with every conflict settled one way, and the other."""

    ours: str
    theirs: str
    #: What both started from. git writes that only in its styles `diff3` and `zdiff3`.
    base: str | None


def sides_of(text: str, file: str) -> Sides:
    """Split a text at its conflict markers. Raises InputError if they do not pair up."""
    versions: dict[str, list[str]] = {"<": [], "|": [], "=": []}
    seen = ">"
    first = re.search(r"^<+(?= |$)", text, re.MULTILINE)  # `conflict-marker-size` sets its length
    marker = re.compile(rf"([<|=>])\1{{{len(first[0]) - 1 if first else 6}}}( |$)")
    for number, line in enumerate(text.splitlines(keepends=True), start=1):
        if marker.match(line):
            if seen[-1] not in _FOLLOWS[line[0]]:
                raise _unpaired(file, number)
            seen += line[0]
        elif seen[-1] in versions:
            versions[seen[-1]].append(line)
        else:
            for lines in versions.values():
                lines.append(line)
    if seen[-1] != ">":
        raise _unpaired(file, len(text.splitlines()))
    ours, base, theirs = map("".join, versions.values())
    return Sides(ours, theirs, base if seen.count("|") == seen.count("<") else None)


def _unpaired(file: str, line: int) -> InputError:
    return InputError(
        f"{file}:{line}: a git conflict marker is missing or out of place",
        hint=f"`git checkout --merge {file}` brings them back; then run `lockmatrix lock`",
    )
