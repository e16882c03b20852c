"""Ask indexes what a resolver does not report: files, hashes, dates and requirements."""

import contextlib
import hashlib
import re
import threading
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.checksums import digest
from lockmatrix.index.http import UNREACHABLE_HINT, Http, RefusedError, RemoteFile, body_of
from lockmatrix.index.settings import Settings
from lockmatrix.index.simple_api import parse_page
from lockmatrix.model.artifacts import Artifact, artifact_named
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.redaction import redact

_PAGE_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_PAGES_KEPT = 48


@dataclass(frozen=True)
class Index:
    #: Expanded, so it may hold a secret.
    url: str = field(repr=False)
    #: One folder or page of files, as for `--find-links`.
    flat: bool = False
    #: PyTorch's indexes answer 403 where others answer 404.
    forbids_unknown: bool = False


class IndexClient:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._http = Http(settings)
        self._pages: dict[tuple[Index, str], list[Artifact]] = {}
        self._fetching: dict[tuple[Index, str], threading.Lock] = defaultdict(threading.Lock)
        self._pages_lock = threading.Lock()

    def artifacts(self, index: Index, name: str) -> list[Artifact]:
        """Every file of a project, as the index lists it now."""
        key = index, name
        with self._pages_lock:
            fetching = self._fetching[key]
        with fetching:
            page = self._pages.get(key)
            page = self._list(index, name) if page is None else page
            with self._pages_lock:
                self._pages[key] = page
                # A big project's page takes megabytes, and callers go package by package.
                if len(self._pages) > _PAGES_KEPT:
                    del self._pages[next(iter(self._pages))]
        return page

    def _list(self, index: Index, name: str) -> list[Artifact]:
        url = index.url if index.flat else f"{index.url}/{name}/"
        if folder := local_path(url):
            return _list_folder(folder, name)

        def read(response: HTTPResponse) -> list[Artifact]:
            content_type = response.headers.get("Content-Type", "")
            return parse_page(body_of(response), content_type, response.url, name)

        try:
            return self._http.fetch(url, read, _PAGE_HEADERS)
        except RefusedError as refusal:
            if refusal.code in (404, 410) or (refusal.code == 403 and index.forbids_unknown):
                return []
            raise
        except ValueError as error:
            raise UnavailableError(redact(f"{url}: {error}"), hint=UNREACHABLE_HINT) from error

    def sha256(self, url: str) -> str:
        """Download a file to hash it: some indexes give no hash."""
        return self._http.fetch(url, lambda body: hashlib.file_digest(body, "sha256").hexdigest())

    def requirements(self, wheel: Artifact) -> list[Requirement]:
        cached = self._settings.cache / "metadata" / digest([wheel.url, wheel.sha256])
        if wheel.sha256 and cached.is_file():
            lines = cached.read_text(encoding="utf-8").splitlines()
        else:
            lines = parse_email(self._metadata(wheel))[0].get("requires_dist", [])
            write_to_cache(cached, "\n".join(lines).encode())
        requirements = []
        for line in lines:
            with contextlib.suppress(InvalidRequirement):  # old wheels hold some; uv mends them
                requirements.append(Requirement(line))
        return requirements

    def _metadata(self, wheel: Artifact) -> bytes:
        if wheel.has_metadata:
            with contextlib.suppress(RefusedError):
                return self._http.fetch(f"{wheel.url}.metadata", body_of)
        try:
            with zipfile.ZipFile(
                local_path(wheel.url) or RemoteFile(self._http, wheel.url)
            ) as file:
                names = filter(re.compile(r"[^/]+\.dist-info/METADATA").fullmatch, file.namelist())
                return file.read(next(names))
        except (zipfile.BadZipFile, StopIteration) as error:
            raise UnavailableError(redact(f"{wheel.url} is not a readable wheel")) from error


def local_path(url: str) -> Path | None:
    address = urlsplit(url)
    return Path(url2pathname(address.path)) if address.scheme == "file" else None


def _list_folder(folder: Path, name: str) -> list[Artifact]:
    page = folder if folder.is_file() else folder / "index.html"
    if page.is_file():
        return parse_page(page.read_bytes(), "text/html", page.as_uri(), name)
    files = (artifact_named(file.name, file.as_uri(), name) for file in sorted(folder.glob("*")))
    return [file for file in files if file is not None]
