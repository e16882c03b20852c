"""A start for uv from the sides of a merged uv.lock."""

from collections.abc import Iterable, Sequence

import rtoml

from lockmatrix.formats.uv_lock import parse_uv_lock
from lockmatrix.model.locks import Pin

_IDENTITY = ("name", "version", "source", "resolution-markers")


def preferring(pins: Iterable[Pin], file: str, texts: Sequence[str | None]) -> str:
    """A uv.lock with these pins and no dependencies, from which uv takes versions and commits.

    The texts are ours, theirs, the base or None, and any others that have some of the pins.
    """
    wholes = [parse_uv_lock(text, file) for text in texts if text]
    document, theirs = dict(wholes[0].document), wholes[1].document
    # uv passes over a lock that was made in another mode, and forks as the lock did.
    for key in {*document, *theirs} if texts[2] else ():
        if document.get(key) == wholes[2].document.get(key):
            document[key] = theirs.get(key)
    wanted = set(map(str, pins))
    tables: dict[object, dict[str, object]] = {}
    for whole in wholes:
        for package in whole.packages:
            if str(package.pin) in wanted:
                table = {key: package.table[key] for key in _IDENTITY if key in package.table}
                tables.setdefault((str(package.pin), package.pin.index), table)
    document["package"] = list(tables.values())
    return rtoml.dumps(document, none_value=None)
