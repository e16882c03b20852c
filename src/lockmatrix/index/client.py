"""Ask indexes what a resolver does not report: files, hashes, dates and requirements."""

import hashlib
import math
import tempfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from lockmatrix.formats.checksums import digest
from lockmatrix.index.errors import RefusedError, UnreachableError
from lockmatrix.index.indexes import Index
from lockmatrix.index.settings import Settings
from lockmatrix.index.simple_api import parse_page
from lockmatrix.model.artifacts import Artifact, ProjectStatus, artifact_named
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.redaction import public_url, without_credentials

if TYPE_CHECKING:
    from lockmatrix.formats.wheels import Wheel
    from lockmatrix.index.http import Http
    from lockmatrix.index.remote_file import Parts

_PAGE_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_PAGES_KEPT = 48
#: A wheel up to this size is fetched whole, which takes one request and shows its hash.
_LARGEST_HASHED = 2**20


class IndexClient:
    """One command's questions to indexes, on the network or on disk. Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pages: dict[tuple[Index, str], list[Artifact]] = {}
        self._absent: set[tuple[Index, str]] = set()
        self._fetching: dict[tuple[Index, str], threading.Lock] = defaultdict(threading.Lock)
        self._releases: dict[tuple[Index, str, Version | None], list[Artifact]] = {}
        self._parts: Parts = {}
        self._hashes: dict[str, tuple[str, ...]] = {}
        self._statuses: dict[tuple[Index, str], ProjectStatus | None] = {}
        self._http: Http | None = None
        self._lock = threading.Lock()

    @property
    def http(self) -> "Http":
        """The connections, which are set up at the first request."""
        from lockmatrix.index.http import Http

        with self._lock:
            self._http = self._http or Http(self._settings)
        return self._http

    def artifacts(self, index: Index, name: str) -> list[Artifact]:
        """Every file of a project, as the index lists it now."""
        key = index, name
        with self._lock:
            fetching = self._fetching[key]
        with fetching:
            if key in self._absent:
                return []
            page = self._pages.get(key) or self._list(index, name)
            if not page:
                self._absent.add(key)
                return []
            with self._lock:
                self._pages[key] = page
                # A big project's page takes megabytes, and callers go package by package.
                if len(self._pages) > _PAGES_KEPT:
                    del self._pages[next(iter(self._pages))]
        return page

    def release(self, index: Index, name: str, version: Version | None) -> list[Artifact]:
        """The files of one release. They are kept for longer than their page."""
        key = index, name, version
        if key not in self._releases:
            self._releases[key] = [f for f in self.artifacts(index, name) if f.version == version]
        return self._releases[key]

    def status(self, index: Index, name: str) -> ProjectStatus | None:
        """How the index has marked a project, if its page has been read."""
        return self._statuses.get((index, name))

    def _list(self, index: Index, name: str) -> list[Artifact]:
        url = index.page_of(name)
        try:
            if folder := local_path(url):
                return _list_folder(folder, name)
            response, body = self.http.get(url, _PAGE_HEADERS, index=index.url)
            content_type = response.headers.get("Content-Type", "")
            files, status = parse_page(body, content_type, response.url, name, is_flat=index.flat)
            self._statuses[index, name] = status
        except RefusedError as refusal:
            ignored = index.uv_keys.get("ignore-error-codes", [403] * index.is_torch_index)
            if refusal.code in (404, 410, *ignored):
                return []
            raise
        except ValueError as error:
            raise UnreachableError(f"{url}: {error}") from error
        return [_with_public_url(file, index) for file in files]

    def sha256(self, url: str, *, may_be_cached: bool = False, may_change: bool = False) -> str:
        """Download a file to hash it, since some indexes give no hash."""
        [found] = self.hashes(url, ["sha256"], may_be_cached=may_be_cached, may_change=may_change)
        return found.removeprefix("sha256:")

    def hashes(
        self,
        url: str,
        algorithms: Sequence[str],
        *,
        listed: str | None = None,
        may_be_cached: bool = False,
        may_change: bool = False,
    ) -> tuple[str, ...]:
        """Download a file for its hashes of these kinds, as in `sha512:DIGEST`.

        Cached ones are used until the SHA-256 that the index has `listed` changes, or the server's
        ETag or date for the file. If it gives neither, they are used unless the file `may_change`.
        """
        if path := local_path(url):
            try:
                with path.open("rb") as file:
                    return _hashes_of(file, algorithms)
            except OSError as error:
                raise UnreachableError(f"cannot read {path}: {error.strerror}") from error
        key = digest([without_credentials(url), listed, *algorithms])
        if key not in self._hashes:
            record = self._settings.cache / "hashes" / key
            kept = self._cached_hashes(url, record, may_change=may_change) if may_be_cached else ()
            self._hashes[key] = kept or self._download_hashes(url, algorithms, record)
        return self._hashes[key]

    def _download_hashes(
        self, url: str, algorithms: Sequence[str], record: Path
    ) -> tuple[str, ...]:
        with tempfile.TemporaryFile() as file:
            response = self.http.download(url, file)
            if not _is_whole_archive(file):
                raise UnreachableError(f"{url} is cut short, or is not a wheel or an sdist")
            hashes = _hashes_of(file, algorithms)
        write_to_cache(record, f"{','.join(hashes)} {_edition_in(response.headers)}".encode())
        return hashes

    def _cached_hashes(self, url: str, record: Path, *, may_change: bool) -> tuple[str, ...]:
        with suppress(OSError, RefusedError):
            hashes, _, edition = record.read_text(encoding="utf-8").partition(" ")
            if edition == self._edition_of(url) if edition else not may_change:
                return tuple(hashes.split(","))
        return ()

    def _edition_of(self, url: str) -> str:
        try:
            return _edition_in(self.http.head(url).headers)
        except (RefusedError, UnreachableError):  # a signed URL is often good for GET alone
            with tempfile.TemporaryFile() as file:
                return _edition_in(self.http.download(url, file, {"Range": "bytes=0-0"}).headers)

    def requirements(self, wheel: Artifact) -> list[Requirement]:
        """What a wheel's metadata requires, for every platform and extra."""
        from packaging.metadata import parse_email  # slow to import

        key = digest([without_credentials(wheel.url), wheel.sha256])
        cached = self._settings.cache / "metadata" / key
        may_have_changed = not wheel.sha256 and local_path(wheel.url)
        if cached.is_file() and not may_have_changed:
            lines = cached.read_text(encoding="utf-8").splitlines()
        else:
            lines = parse_email(self._metadata(wheel))[0].get("requires_dist", [])
            write_to_cache(cached, "\n".join(lines).encode())
        requirements = []
        for line in lines:
            with suppress(InvalidRequirement):  # old wheels hold some; uv mends them
                requirements.append(Requirement(line))
        return requirements

    def _metadata(self, wheel: Artifact) -> bytes:
        if wheel.has_metadata and not local_path(wheel.url):
            address = urlsplit(wheel.url)
            with suppress(RefusedError):
                _, body = self.http.get(address._replace(path=f"{address.path}.metadata").geturl())
                if b"Metadata-Version:" in body:  # and not, say, a login page
                    return body
        with self.open_wheel(wheel) as archive:
            return archive.metadata()

    @contextmanager
    def open_wheel(self, wheel: Artifact) -> Iterator["Wheel"]:
        """The open wheel. Raises UnreachableError if it is damaged, another, or cannot be read."""
        from lockmatrix.formats.wheels import ZIP_ERRORS, Wheel  # few commands open a wheel

        try:
            if path := local_path(wheel.url):
                with path.open("rb") as file:
                    yield Wheel(file, is_hashed=_is_hashed(file, wheel, math.inf))
            else:
                from lockmatrix.index.remote_file import RemoteFile  # imports requests: slow

                is_small = (wheel.size or 0) <= _LARGEST_HASHED
                remote: Any = RemoteFile(
                    self.http, self._parts, wheel.url, wheel.size, is_whole=is_small
                )
                with remote:
                    is_hashed = _is_hashed(remote, wheel, _LARGEST_HASHED)
                    yield Wheel(remote, remote.read_ahead_to, is_hashed=is_hashed)
        except ZIP_ERRORS as error:
            raise UnreachableError(f"{wheel.filename} is not a readable wheel: {error}") from error
        except OSError as error:
            raise UnreachableError(f"cannot read {wheel.filename}: {error}") from error

    def has_file(self, url: str) -> bool:
        """Whether there is a file at a URL. Raises UnavailableError if its host does not tell."""
        if path := local_path(url):
            return path.is_file()
        try:
            with tempfile.TemporaryFile() as file:
                self.http.download(url, file, {"Range": "bytes=0-0"})
        except RefusedError as refusal:
            if refusal.code in (404, 410):
                return False
            raise
        return True


def _hashes_of(file: IO[bytes], algorithms: Sequence[str]) -> tuple[str, ...]:
    hashers = {algorithm: hashlib.new(algorithm) for algorithm in algorithms}
    file.seek(0)
    while chunk := file.read(_LARGEST_HASHED):
        for hasher in hashers.values():
            hasher.update(chunk)
    return tuple(f"{algorithm}:{hasher.hexdigest()}" for algorithm, hasher in hashers.items())


def _is_hashed(file: IO[bytes], wheel: Artifact, largest_hashed: float) -> bool:
    """Hash a file unless it is too large. Raises ValueError if it is not the wheel."""
    size = file.seek(0, 2)
    if wheel.sha256 and size <= largest_hashed:
        found = _hashes_of(file, ["sha256"])[0].removeprefix("sha256:")
        if found != wheel.sha256:
            raise ValueError(f"its SHA-256 is {found}, and not {wheel.sha256}")
        return True
    if wheel.size and wheel.size != size:
        raise ValueError(f"it has {size} bytes, and the index lists {wheel.size}")
    return False


def _with_public_url(file: Artifact, index: Index) -> Artifact:
    may_hold_secret = index.secrets or "?" in file.url or "@" in file.url
    if not may_hold_secret:
        return file
    return replace(file, public_url=public_url(file.url, index.secrets))


def _edition_in(headers: Mapping[str, str]) -> str:
    """What the server gives to tell one content of a URL from another; empty if nothing."""
    return headers.get("ETag") or headers.get("Last-Modified") or ""


def _is_whole_archive(file: IO[bytes]) -> bool:
    """Whether a download reads to its end. A server that states no length can stop anywhere."""
    import tarfile  # slow to import

    if zipfile.is_zipfile(file):
        return True
    file.seek(0)
    try:
        with tarfile.open(fileobj=file) as archive:
            members = archive.getmembers()
            assert archive.fileobj is not None
            archive.fileobj.read(2**20)  # the padding, and then the compression's own check
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        return False
    return bool(members)


def _list_folder(folder: Path, name: str) -> list[Artifact]:
    page = folder if folder.is_file() else folder / "index.html"
    if page.is_file():
        return parse_page(page.read_bytes(), "text/html", page.as_uri(), name, is_flat=True)[0]
    files = (artifact_named(file.name, file.as_uri(), name) for file in sorted(folder.glob("*")))
    return [file for file in files if file is not None]
