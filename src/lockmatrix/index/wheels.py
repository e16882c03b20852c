"""Fetch wheels' file lists and libraries by range, and keep what was learnt of each wheel."""

import gzip
import json
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from lockmatrix.formats.checksums import digest
from lockmatrix.formats.elf import read_library
from lockmatrix.formats.spans import DamagedError
from lockmatrix.formats.wheels import is_library
from lockmatrix.index.client import IndexClient
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.binaries import (
    Library,
    Listing,
    NativeCode,
    WheelFile,
    libraries_in,
    rocblas_archs_in,
)
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.threads import raise_if_cancelled

#: Raise its number whenever a reader keeps other facts than before.
_FOLDER = "wheels-3"


class WheelReader:
    """Reads wheels, on the network or on disk, and none of them twice. Threads may share it.

    What it learns is kept under a digest of the names, sizes and CRCs of the wheel's files. A
    SHA-256 leads to that key only once it is confirmed, since a mirror may serve another file and
    a part of one shows no hash: by the hash of a small wheel, or by the size that the index lists
    and the same contents in two commands. Until then the table of contents is fetched each time.
    """

    def __init__(self, client: IndexClient, cache: Path) -> None:
        self._client = client
        self._folder = cache / _FOLDER
        self._keys: dict[Artifact, str] = {}
        self._listings: dict[str, Listing] = {}
        self._read: dict[str, NativeCode] = {}
        self._code: dict[tuple[str, ...], NativeCode] = {}
        self._turns: dict[str, threading.Lock] = {}

    def key_of(self, wheel: Artifact) -> str:
        """What the other methods know a wheel by. Raises UnavailableError."""
        with self._turns.setdefault(wheel.sha256 or wheel.url, threading.Lock()):
            if wheel not in self._keys:
                key = wheel.sha256 and self._load("confirmed", wheel.sha256)
                self._keys[wheel] = key if key and self.listing(key) else self._list(wheel)
            return self._keys[wheel]

    def _list(self, wheel: Artifact) -> str:
        with self._client.open_wheel(wheel) as archive:
            listing = archive.listing()
        key = digest(listing)
        self._listings[key] = listing
        if wheel.sha256:
            is_seen_again = wheel.size and self._load("seen", wheel.sha256) == key
            self._save("files", key, listing)
            kind = "confirmed" if archive.is_hashed or is_seen_again else "seen"
            self._save(kind, wheel.sha256, key)
        return key

    def listing(self, key: str) -> Listing:
        """A wheel's files. Empty if the cache has lost them."""
        if key not in self._listings and (kept := self._load("files", key)):
            self._listings[key] = dict(zip(kept, map(WheelFile._make, kept.values()), strict=True))
        return self._listings.get(key, {})

    def unread(self, key: str, paths: Sequence[str]) -> list[str]:
        """Those of a wheel's libraries that would have to be fetched."""
        return [path for path in paths if path not in self._read_so_far(key).paths]

    def read(self, wheel: Artifact, paths: Sequence[str], advance: Callable[[float], None]) -> None:
        """Fetch and read libraries of a wheel, telling `advance` of the bytes as they come."""

        def on_progress(packed_bytes: float) -> None:
            raise_if_cancelled()
            advance(packed_bytes)

        key = self.key_of(wheel)
        with self._turns.setdefault(key, threading.Lock()):
            if not (paths := self.unread(key, paths)):
                return
            with self._client.open_wheel(wheel) as archive:
                if archive.listing() != self.listing(key):
                    raise ValueError("it is not the file that was there before")
                old, new = self._read_so_far(key), archive.native_code(paths, on_progress)
            libraries, damaged = (*old.libraries, *new.libraries), {**old.damaged, **new.damaged}
            self._read[key] = NativeCode((*old.paths, *new.paths), libraries, damaged)
            self._save("code", key, [self._read[key].paths, list(map(_fields, libraries)), damaged])

    def code(self, key: str, paths: Sequence[str]) -> NativeCode:
        """A wheel's native code, as if no libraries but these had ever been read."""
        if (key, *paths) not in self._code:
            listing, read = self.listing(key), self._read_so_far(key) if paths else NativeCode()
            every, libraries = libraries_in(listing), {each.path: each for each in read.libraries}
            self._code[key, *paths] = NativeCode(
                every,
                tuple(libraries[path] for path in sorted(paths) if path in libraries),
                {path: read.damaged[path] for path in paths if path in read.damaged},
                tuple(path for path in every if path not in paths),
                rocblas_archs_in(listing),
            )
        return self._code[key, *paths]

    def on_disk(self, files: Mapping[str, Path]) -> NativeCode:
        """Read installed libraries, which are given by path, unless they are as they were."""
        if not files:
            return NativeCode()
        question = [(path, *_stamp_of(file)) for path, file in files.items()]
        kept, damaged = self.answer(question, lambda: _read_in_place(files))
        return NativeCode(tuple(files), tuple(map(_library_from, kept)), damaged)

    def answer(self, question: object, ask: Callable[[], Any], *, anew: bool = False) -> Any:
        """A lasting fact about a wheel, which is asked for only once unless `anew`."""
        kept = self._load("answers", digest(question))
        found = ask() if anew or kept is None else kept
        if found != kept:
            self._save("answers", digest(question), found)
        return found

    def recall(self, question: object) -> str | None:
        """The key of the wheel that was remembered as the answer to a question."""
        key: str | None = self._load("choices", digest(question))
        return key

    def remember(self, question: object, wheel: Artifact) -> None:
        """Note which wheel answers a question, so that no index need be asked it again."""
        if key := self._load("confirmed", wheel.sha256 or ""):
            self._save("choices", digest(question), key)

    def _read_so_far(self, key: str) -> NativeCode:
        if key not in self._read:
            paths, kept, damaged = self._load("code", key) or ((), (), {})
            libraries = tuple(map(_library_from, kept))
            self._read.setdefault(key, NativeCode(tuple(paths), libraries, damaged))
        return self._read[key]

    def _load(self, kind: str, key: str) -> Any:
        """What was saved. None if nothing was, or if gzip's checksum shows that it is damaged."""
        with suppress(OSError, EOFError, ValueError, zlib.error):
            return json.loads(gzip.decompress((self._folder / kind / key).read_bytes()))
        return None

    def _save(self, kind: str, key: str, value: object) -> None:
        write_to_cache(self._folder / kind / key, gzip.compress(json.dumps(value).encode(), 3))


def _fields(library: Library) -> dict[str, Any]:
    return {each.name: getattr(library, each.name) for each in fields(library)}


def _library_from(kept: Mapping[str, Any]) -> Library:
    frozen: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in kept.items()}
    return Library(**frozen)


def _stamp_of(file: Path) -> tuple[object, ...]:
    status = file.stat()
    return file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


def _read_in_place(files: Mapping[str, Path]) -> tuple[list[dict[str, Any]], dict[str, str]]:
    libraries, damaged = [], {}
    for path, file in files.items():
        try:
            with file.open("rb") as stream:
                if is_library(stream.read(1024)):
                    libraries.append(_fields(read_library(stream, path)))
        except (DamagedError, OSError) as error:
            damaged[path] = str(error)
    return libraries, damaged
