"""Read the user's files as text, and remember what was read."""

import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import webencodings

from lockmatrix.errors import InputError

MAX_FILE_BYTES = 32 * 2**20
#: What `decode` puts in place of a byte that it cannot read. In a comment it does no harm.
UNREADABLE = "\ufffd"

_CONFLICT_MARKER = re.compile(r"^(<{7,}|>{7,})( |$)", re.MULTILINE)


class HalfMergedError(InputError):
    """A file still has git's conflict markers."""


class Files:
    """A project's files as one command saw them. Each is read from disk only once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._read: dict[str, bytes | None] = {}
        self._texts: dict[str, str] = {}
        self._planned: Mapping[str, str] = {}
        #: What a reader made of a file's text, by both. Targets share most of their inputs.
        self.parsed: dict[tuple[str, str], Any] = {}

    def data(self, file: str) -> bytes | None:
        """What the file held when it was first read; None if it did not exist."""
        if file not in self._read:
            self._read[file] = read_bytes(self.root, file)
        return self._read[file]

    def text(self, file: str) -> str | None:
        """The file's planned text if it has one, else its data as text."""
        if file in self._planned:
            return self._planned[file]
        data = self.data(file)
        if data is not None and file not in self._texts:
            self._texts[file] = decode(data, file)
        return self._texts.get(file)

    def exists(self, file: str) -> bool:
        """Whether the file is planned or on disk."""
        return file in self._planned or self.data(file) is not None

    def with_planned(self, texts: Mapping[str, str]) -> "Files":
        """The same files as they would be with these texts written."""
        planned = Files(self.root)
        planned._read, planned._texts, planned.parsed = self._read, self._texts, self.parsed
        planned._planned = {**self._planned, **texts}
        return planned

    def changed(self) -> list[str]:
        """The files that no longer hold what was read."""
        return [file for file, data in self._read.items() if read_bytes(self.root, file) != data]


def relative_to(root: Path, path: Path) -> str:
    """A path as messages and locks spell it: relative, with forward slashes."""
    return Path(os.path.relpath(path, root)).as_posix()


def read_bytes(root: Path, file: str) -> bytes | None:
    """A file's content, to just past the size limit. None if it does not exist."""
    try:
        with (root / file).open("rb") as stream:
            # Asking for the limit would set that much memory aside. A pipe has no size.
            size = os.fstat(stream.fileno()).st_size or MAX_FILE_BYTES
            return stream.read(min(size, MAX_FILE_BYTES) + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from error


def read_text(root: Path, file: str) -> str:
    """The text of a file that must exist."""
    data = read_bytes(root, file)
    if data is None:
        raise InputError(f"cannot read {file}: No such file or directory")
    return decode(data, file)


def to_text(data: bytes) -> str:
    """Read UTF-8, or UTF-16 that has a byte order mark, with any kind of line ending."""
    text, _ = webencodings.decode(data, "utf-8", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, file: str) -> str:
    """A file's data as text. Refuses one that is too large, is not text, or is half merged."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    text = to_text(data)
    if "\0" in text:
        line = line_of(text, "\0")
        raise InputError(
            f"{file}:{line}: a NUL character: "
            "it is binary, UTF-32, or UTF-16 with no byte order mark",
            hint="save it as UTF-8",
        )
    may_be_merged = "<" * 7 in text or ">" * 7 in text  # far faster than the pattern
    if may_be_merged and (marker := _CONFLICT_MARKER.search(text)):
        line = text.count("\n", 0, marker.start()) + 1
        raise HalfMergedError(
            f"{file}:{line}: a git conflict marker",
            hint="finish the merge; in a lock that it writes, `lockmatrix lock` does that for you",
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
    """Write a file whole or not at all. A cache that cannot be written only costs time."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}")
        partial.write_bytes(data)
        partial.replace(path)
