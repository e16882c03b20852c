"""A start for uv from the sides of a merged uv.lock."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import rtoml

from lockmatrix.formats.uv_lock import parse_uv_lock
from lockmatrix.model.locks import Pin

_IDENTITY = ("name", "version", "source", "resolution-markers")


def preferring(pins: Iterable[Pin], file: str, texts: Sequence[str | None]) -> str:
    """A uv.lock with these pins and no dependencies, from which uv takes versions and commits.

    The texts are ours, theirs, the base or None, and any others that have some of the pins.
    """
    wholes = [parse_uv_lock(text, file) for text in texts if text]
    document, other = dict(wholes[0].document), wholes[1].document
    # uv passes over a lock that was made in another mode, and forks as the lock did.
    for key in {*document, *other} if texts[2] else ():
        if document.get(key) == wholes[2].document.get(key):
            document[key] = other.get(key)
    ours, theirs, base, *rest = (_tables_in(text, file) for text in texts)
    # A release that was typed into the file still has another's files.
    typed = {key: _only(table, _IDENTITY) for each in (base, *rest) for key, table in each.items()}
    tables = typed | theirs | ours
    tables |= {key: table for key, table in theirs.items() if ours.get(key) == base.get(key)}
    wanted = set(map(str, pins))
    document["package"] = [table for (release, _), table in tables.items() if release in wanted]
    return rtoml.dumps(document, none_value=None)


def _tables_in(text: str | None, file: str) -> dict[tuple[str, str | None], dict[str, Any]]:
    """By release and index, each package's entry with its files."""
    packages = parse_uv_lock(text, file).packages if text else []
    keys = (*_IDENTITY, "sdist", "wheels")
    return {(str(each.pin), each.pin.index): _only(each.table, keys) for each in packages}


def _only(table: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: table[key] for key in keys if key in table}
