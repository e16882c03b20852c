"""The files that an index offers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version


@dataclass(frozen=True)
class Artifact:
    """A wheel or an sdist on an index."""

    filename: str
    url: str
    version: Version
    #: Empty for an sdist.
    tags: frozenset[Tag] = frozenset()
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    uploaded: datetime | None = None
    has_metadata: bool = False
    #: In bytes, where the index says.
    size: int | None = None
    #: The address with no secret in it, for a lock. None if `url` has none.
    public_url: str | None = None
    #: Such as `sha512:DIGEST`, as the index gives it, or as measured where that kind is needed.
    other_hashes: tuple[str, ...] = ()

    @property
    def hash(self) -> str:
        """Its SHA-256 as a lock writes it: `sha256:DIGEST`. An unknown one matches no lock's."""
        return f"sha256:{self.sha256}"

    @property
    def hashes(self) -> set[str]:
        """Its known hashes, of every kind."""
        return {self.hash, *self.other_hashes}


@dataclass(frozen=True)
class ProjectStatus:
    """An index's mark on a whole project, such as `archived` (PEP 792)."""

    word: str
    reason: str = ""


def artifact_named(
    filename: str, url: str, project: str | None = None, **details: Any
) -> Artifact | None:
    """The artifact that a file name describes. None for an egg, say, or another project's file."""
    try:
        if filename.endswith(".whl"):
            name, version, _, tags = parse_wheel_filename(filename)
        else:
            (name, version), tags = parse_sdist_filename(filename), frozenset()
    except ValueError:
        return None
    if project is not None and name != canonicalize_name(project):
        return None
    return Artifact(filename, url, version, tags, **details)


def usable_versions(files: Iterable[Artifact]) -> set[Version]:
    """The releases that a resolver takes unasked: final ones, with a file that is not yanked."""
    return {file.version for file in files if not (file.yanked or file.version.is_prerelease)}


def filename_in(url: str) -> str:
    """The name of the file that a URL or a path leads to, with `%2B` and the like decoded."""
    path = url.partition("#")[0].partition("?")[0]
    return unquote(path.rpartition("/")[2])
