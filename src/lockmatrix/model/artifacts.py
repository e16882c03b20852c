"""The files that an index holds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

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


def artifact_named(
    filename: str, url: str, project: str | None = None, **details: Any
) -> Artifact | None:
    """None for what is not a wheel or an sdist of the project: eggs, installers, signatures."""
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
