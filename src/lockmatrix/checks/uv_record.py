"""Hold a pyproject.toml against what its uv.lock records of it, as `uv lock --check` does."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from lockmatrix.checks.wording import describe
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import relock
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import LocalPath, Repository, contains_url
from lockmatrix.model.state import TargetState
from lockmatrix.stack.wording import some
from lockmatrix.system.redaction import without_credentials


def find_unrecorded(state: TargetState) -> Iterator[Finding]:
    """Report what has changed since a uv.lock was made, though its pins may still fit."""
    if state.lock.whole_text is None:
        return
    lines = [*state.inputs.local_lines, *state.inputs.demands]
    findings = list(_changed_scope(state))
    if not findings and not state.inputs.is_partly_recorded:
        findings = list(_new_lines(state, lines))
    # A line that was edited is both new and gone, and only the new one can be pointed at.
    yield from findings or _removed_lines(state, lines)


def _changed_scope(state: TargetState) -> Iterator[Finding]:
    """Report Pythons, extras and groups that are gone, and changed exclusions and members."""
    inputs = state.inputs
    old, new = state.lock.scope, inputs.scope
    if old is None or new is None:
        return
    gone = [f"Python {version}" for version in sorted(old.pythons - new.pythons)]
    for words, before, now in (
        ("the extra", old.extras, new.extras),
        ("the group", old.groups, new.groups),
        ("the exclusion of", old.excluded, new.excluded),
    ):
        if before is not None and now is not None:
            gone += [f"{words} `{name}`" for name in sorted(before - now)]
    for file, name in sorted(old.members.items() - new.members.items()):
        if file not in inputs.unread:
            gone.append(f"the member `{name}` of {file}")

    added = [
        f"the member `{n}` of {f}" for f, n in sorted(new.members.items() - old.members.items())
    ]
    if not inputs.is_partly_recorded:
        added += [f"the exclusion of `{name}`" for name in sorted(new.excluded - old.excluded)]

    location = Location(state.target.pyproject)
    if gone:
        yield _stale(state, f"is for {some(gone)}, which the project no longer has", location)
    elif added:
        yield _stale(state, f"predates {some(added)}", location)


def _new_lines(state: TargetState, lines: list[Demand]) -> Iterator[Finding]:
    """Report lines that the lock does not record."""
    recorded = defaultdict(list)
    for old in state.lock.made_from:
        recorded[old.file, old.name, old.role].append(old)
    for line in lines:
        file = _pyproject_of(line)
        is_included = file != line.file
        if file == state.target.output or (is_included and file in state.inputs.unread):
            continue
        candidates = recorded[file, line.name, line.role]
        same = [old for old in candidates if _stands_for(line, old)]
        if not is_included and _needs_origin(state, line):
            same = [old for old in same if _has_origin_of(line, old)]
        if not same:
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


def _needs_origin(state: TargetState, line: Demand) -> bool:
    """Whether a line's source matters. A member is itself, whether or not a line says so."""
    members = state.lock.scope.members.values() if state.lock.scope else ()
    return line.role != "constraint" and line.name not in members


def _has_origin_of(line: Demand, old: Demand) -> bool:
    """Whether a line takes its package from where a recorded one did."""
    if _is_relative(line) and _is_relative(old):
        return posixpath.normpath(str(line.source)) == posixpath.normpath(str(old.source))
    return _origin_of(line) == _origin_of(old)


def _is_relative(line: Demand) -> bool:
    """Whether its source is a relative path. uv respells others, so they are not told apart."""
    source = line.source
    return isinstance(source, LocalPath) and source.path.startswith(".") and not source.is_guess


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


def _origin_of(line: Demand) -> tuple[str, str | None] | None:
    """Where a line's package is from, whichever way pyproject.toml and uv spell that."""
    source = line.source
    if isinstance(source, Repository):
        return _address(source.address), source.revision
    place = str(source or line.index or "")
    if not place:
        return None
    is_on_disk = place.startswith("file:") or not contains_url(place)
    return "on disk" if is_on_disk else _address(place), None


def _address(url: str) -> str:
    plain = unquote(without_credentials(url)).partition("#")[0]
    return re.sub(r"//[^/]*@", "//", plain).rstrip("/").removesuffix(".git").lower()
