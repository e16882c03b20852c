"""Hold a pyproject.toml against what its uv.lock records of it, as `uv lock --check` does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from urllib.parse import unquote

from lockmatrix.checks.hints import relock
from lockmatrix.checks.wording import describe, some
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Repository, contains_url
from lockmatrix.model.state import TargetState
from lockmatrix.system.redaction import without_credentials


def find_unrecorded(state: TargetState) -> Iterator[Finding]:
    """Report what has changed since a uv.lock was made, though its pins may still fit."""
    inputs = state.inputs
    if not state.target.is_view:
        return
    if inputs.scope is not None and (gone := sorted(state.lock.scope - inputs.scope)):
        message = f"is for {some(gone)}, which the project no longer has"
        yield _stale(state, message, Location(state.target.inputs[0]))
    lines = list(chain(*inputs.of_local_packages.values(), inputs.demands))
    # A line that was edited is both new and gone, and only the new one can be pointed at.
    new = [] if inputs.is_partly_recorded else list(_new_lines(state, lines))
    yield from new or _removed_lines(state, lines)


def _new_lines(state: TargetState, lines: list[Demand]) -> Iterator[Finding]:
    """Report lines that the lock does not record."""
    recorded = {(each.file, *_content_of(each)) for each in state.lock.made_from}
    for line in lines:
        # Sources are not followed into the files that a build reads.
        is_in_pyproject = (line.file or "").endswith(".toml")
        if is_in_pyproject and (line.file, *_content_of(line)) not in recorded:
            message = f"predates this line, or its source{describe([line])}"
            yield _stale(state, message, line.location, line.name)


def _removed_lines(state: TargetState, lines: list[Demand]) -> Iterator[Finding]:
    """Report lines that the lock records of the files that were read, and that are gone."""
    files = state.inputs.files | state.inputs.of_local_packages.keys()
    current = defaultdict(list)
    for line in lines:
        current[_pyproject_of(line), line.name].append(line)
    for old in state.lock.made_from:
        if old.file not in files or (old.role == "requirement" and old.file in state.inputs.unread):
            continue
        if not any(_stands_for(line, old) for line in current[old.file, old.name]):
            message = f"was made with the {old.role} `{old}`, which {old.file} no longer has"
            yield _stale(state, message, old.location, old.name)


def _pyproject_of(line: Demand) -> str | None:
    """The pyproject.toml that has a line, or that names the file which has it."""
    included_at = line.origin.included_at if isinstance(line.origin, InputLine) else ()
    return included_at[-1].file if included_at else line.file


def _stands_for(line: Demand, old: Demand) -> bool:
    """Whether a line says what a recorded one did, wherever its package comes from."""
    # A constraint that repeats a requirement is read only as the requirement.
    has_role = line.role == old.role or (line.role, old.role) == ("requirement", "constraint")
    has_bounds = bool(line.source or old.source) or line.specifier == old.specifier
    return has_role and has_bounds and line.extras == old.extras


def _stale(
    state: TargetState, message: str, location: Location | None, package: str | None = None
) -> Finding:
    target = state.target
    return state.finding(
        "stale-lock",
        f"{target.output} {message}",
        hint=relock(target),
        package=package,
        location=location,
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
