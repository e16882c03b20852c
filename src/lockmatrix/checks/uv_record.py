"""Hold a pyproject.toml against what its uv.lock records of it, as `uv lock --check` does."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from lockmatrix.checks.hints import relock
from lockmatrix.checks.wording import describe, some
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import Location
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Repository, contains_url
from lockmatrix.model.state import TargetState
from lockmatrix.system.redaction import without_credentials


def find_unrecorded(state: TargetState) -> Iterator[Finding]:
    """Report what has changed since a uv.lock was made, though its pins may still fit."""
    target, scope = state.target, state.inputs.scope
    if scope is None or state.inputs.is_unknown:
        return
    if gone := sorted(state.lock.scope - scope):
        yield state.finding(
            "stale-lock",
            f"{target.output} is for {some(gone)}, which the project no longer has",
            hint=relock(target),
            location=Location(target.inputs[0]),
        )
    recorded = set(map(_content_of, state.lock.made_from))
    for line in state.inputs.demands:
        # Sources are not followed into the files that a build reads.
        is_in_pyproject = (line.file or "").endswith(".toml")
        if is_in_pyproject and _content_of(line) not in recorded:
            yield state.finding(
                "stale-lock",
                f"{target.output} predates this line, or its source{describe([line])}",
                hint=relock(target),
                package=line.name,
                location=line.location,
            )


def _content_of(line: Demand) -> tuple[object, ...]:
    """What a line says, whichever way pyproject.toml and uv spell it."""
    origin = None if line.role == "constraint" else _origin_of(line)
    return line.role, line.name, line.extras, None if line.source else line.specifier, origin


def _origin_of(line: Demand) -> tuple[str, str | None] | None:
    source = line.source
    if isinstance(source, Repository):
        return _address(source.address), source.revision
    place = str(source or line.index or "")
    if not place:
        return None
    # uv respells paths, so they are not told apart.
    is_on_disk = place.startswith("file:") or not contains_url(place)
    return "on disk" if is_on_disk else _address(place), None


def _address(url: str) -> str:
    plain = unquote(without_credentials(url)).partition("#")[0]
    return re.sub(r"//[^/]*@", "//", plain).rstrip("/").removesuffix(".git").lower()
