"""Turn a user's file into text, whichever editor or shell saved it."""

import codecs
import os
import re
import threading
from pathlib import Path

from lockmatrix.errors import InputError

MAX_FILE_BYTES = 32 * 2**20

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8-sig"),
)
_CODING = re.compile(rb"(?:.*\n)??#.*\b(?:file)?(?:en)?coding[:=][ \t]*([-\w.]+)")
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)


def relative_to(root: Path, path: Path) -> str:
    """A path as messages and locks spell it."""
    return Path(os.path.relpath(path, root)).as_posix()


def read_text(root: Path, file: str) -> str:
    try:
        with (root / file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from error
    return decode(data, file)


def decode(data: bytes, file: str) -> str:
    """Decode as pip does: by byte order mark, then by `coding:` line, then as UTF-8."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    declared = _CODING.match(data)
    encoding = next(
        (name for marks, name in _MARKS if data.startswith(marks)),
        declared[1].decode() if declared else "utf-8",
    )
    try:
        text = re.sub(r"\r\n?", "\n", data.decode(encoding))
    except (ValueError, LookupError) as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{file}:{line}: not valid {encoding}", hint="save it as UTF-8") from error
    if "\0" in text:
        raise InputError(f"{file}:{line_of(text, chr(0))}: a NUL byte", hint="save it as UTF-8")
    if marker := _CONFLICT_MARKER.search(text):
        raise InputError(
            f"{file}:{text.count(chr(10), 0, marker.start()) + 1}: a git conflict marker",
            hint="finish the merge; for a lock, take either side and run `lockmatrix lock`",
        )
    return text


def line_of(text: str, *needles: str) -> int | None:
    """The line of the last needle, each being looked for after the one before."""
    position = 0
    for needle in needles:
        position = text.find(needle, position)
        if position < 0:
            return None
    return text.count("\n", 0, position) + 1


def write_to_cache(path: Path, data: bytes) -> None:
    """Whole or not at all, since another command may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}")
    partial.write_bytes(data)
    partial.replace(path)
