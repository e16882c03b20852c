"""Fetch wheels' file lists and libraries by range, and keep what was learnt of each wheel."""

import gzip
import json
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lockmatrix.formats.checksums import digest
from lockmatrix.index.client import IndexClient
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.binaries import (
    Library,
    Listing,
    NativeCode,
    WheelFile,
    gpu_code_in,
    libraries_in,
)
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.threads import raise_if_cancelled

#: Raise its number whenever a reader keeps other facts than before.
_FOLDER = "wheels-2"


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
        self._fetched: dict[str, Listing] = {}
        self._kept: dict[str, Listing] = {}
        self._reading: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def listing(self, wheel: Artifact) -> Listing:
        """The wheel's files. Raises UnavailableError."""
        with self._lock:
            reading = self._reading[wheel.sha256 or wheel.url]
        with reading:
            key = wheel.sha256 and self._load("confirmed", wheel.sha256)
            if listing := (key and self.kept_listing(key)) or self._fetched.get(wheel.url):
                return listing
            with self._client.open_wheel(wheel) as archive:
                listing = archive.listing()
            if wheel.sha256:
                key = digest(listing)
                is_seen_again = wheel.size and self._load("seen", wheel.sha256) == key
                self._save("files", key, listing)
                self._save(
                    "confirmed" if archive.is_hashed or is_seen_again else "seen", wheel.sha256, key
                )
            if not (archive.is_hashed or local_path(wheel.url)):
                self._fetched[wheel.url] = listing
            return listing

    def kept_listing(self, key: str) -> Listing:
        """The same from the cache alone. Empty if it is not there."""
        if key not in self._kept and (kept := self._load("files", key)):
            self._kept[key] = dict(zip(kept, map(WheelFile._make, kept.values()), strict=True))
        return self._kept.get(key, {})

    def known_code(self, wheel: Artifact, *, names_only: bool) -> NativeCode | None:
        """The wheel's native code, or its libraries' names, if no library has to be fetched."""
        paths = libraries_in(self.listing(wheel))
        if names_only or not paths:
            return NativeCode(paths)
        return self.kept_code(self._key(wheel), names_only=False)

    def kept_code(self, key: str, *, names_only: bool) -> NativeCode | None:
        """The same for the wheel with this key, from the cache alone."""
        kept = None if names_only else self._load("code", key)
        if kept is None:
            listing = self.kept_listing(key)
            paths = libraries_in(listing)
            return NativeCode(paths) if listing and (names_only or not paths) else None
        libraries = (
            Library(**{name: _frozen(value) for name, value in fields.items()})
            for fields in kept["libraries"]
        )
        return NativeCode(tuple(kept["paths"]), tuple(libraries), kept["damaged"])

    def read_code(self, wheel: Artifact, advance: Callable[[float], None]) -> NativeCode:
        """Fetch and read the wheel's libraries, telling `advance` of the bytes as they come."""

        def on_progress(packed_bytes: float) -> None:
            raise_if_cancelled()
            advance(packed_bytes)

        code = self._native_code(wheel, on_progress)
        libraries = [vars(library) for library in code.libraries]
        self._save("code", self._key(wheel), vars(code) | {"libraries": libraries})
        return code

    def gpu_code(self, wheel: Artifact, names: tuple[str, ...]) -> list[str]:
        """The GPU code in the wheel's libraries of these names. No other library is fetched."""
        key = digest([self._key(wheel), names])
        found: list[str] | None = self._load("gpu-code", key)
        if found is None:
            code = self.kept_code(self._key(wheel), names_only=False)
            found = gpu_code_in(code or self._native_code(wheel, lambda _: None, names), names)
            self._save("gpu-code", key, found)
        return found

    def recall(self, question: object) -> str | None:
        """The key of the wheel that was remembered as the answer to a question."""
        key: str | None = self._load("choices", digest(question))
        return key

    def remember(self, question: object, wheel: Artifact) -> None:
        """Note which wheel answers a question, so that no index need be asked it again."""
        if key := self._load("confirmed", wheel.sha256 or ""):
            self._save("choices", digest(question), key)

    def _native_code(
        self, wheel: Artifact, advance: Callable[[float], None], endings: tuple[str, ...] = ("",)
    ) -> NativeCode:
        with self._client.open_wheel(wheel) as archive:
            if archive.listing() != self.listing(wheel):
                raise ValueError("it is not the file that was there before")
            return archive.native_code(advance, endings)

    def _key(self, wheel: Artifact) -> str:
        key: str | None = wheel.sha256 and self._load("confirmed", wheel.sha256)
        return key or digest(self.listing(wheel))

    def _load(self, kind: str, key: str) -> Any:
        """What was saved. None if nothing was, or if gzip's checksum shows that it is damaged."""
        with suppress(OSError, EOFError, ValueError, zlib.error):
            return json.loads(gzip.decompress((self._folder / kind / key).read_bytes()))
        return None

    def _save(self, kind: str, key: str, value: object) -> None:
        write_to_cache(self._folder / kind / key, gzip.compress(json.dumps(value).encode(), 3))


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
