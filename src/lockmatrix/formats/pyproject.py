"""A pyproject.toml as an input: its dependencies, and the target's extras and groups.

As a file of constraints or overrides, it gives those under `[tool.uv]`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.requirements import Line, parse_demand, unreadable
from lockmatrix.formats.toml import line_of_string, parse_toml
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Role
from lockmatrix.system.redaction import redact_malformed


def parse_pyproject(text: str, file: str, role: Role, target: Target, root: Path) -> list[Line]:
    """The entries that the file gives a target in a role, as if they were lines."""
    document = parse_toml(text, file)
    try:
        if role == "requirement":
            return list(_lines(document, text, file, target, root))
        key = f"{role}-dependencies"
        listed = document.get("tool", {}).get("uv", {}).get(key, ())
        return [_line(requirement, text, file, root, after=key) for requirement in listed]
    except (AttributeError, KeyError, TypeError, ValueError, ExceptionGroup) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        message = f"{file}: cannot read its dependencies: {cause}"
        raise InputError(redact_malformed(message)) from error


def _lines(
    document: dict[str, Any], text: str, file: str, target: Target, root: Path
) -> Iterator[Line]:
    """The project's dependencies, and those of the target's extras and groups."""
    project = document.get("project", {})
    if "dependencies" in project.get("dynamic", ()):
        raise InputError(
            f"{file}: its dependencies are dynamic, so only a build can tell them",
            hint=f"in the `inputs` of `{target.name}`, list the files that the build reads",
        )
    own_name = canonicalize_name(project.get("name", ""))
    extras: dict[str, list[str]] = {
        canonicalize_name(name): requirements
        for name, requirements in project.get("optional-dependencies", {}).items()
    }
    used: set[str] = set()

    def of_extra(extra: str) -> list[str]:
        if extra not in extras:
            raise InputError(f"{file} has no extra `{extra}`{did_you_mean(extra, extras)}")
        requirements = [] if extra in used else extras[extra]
        used.add(extra)
        return requirements

    pending = [*project.get("dependencies", ())]
    for extra in target.extras:
        pending += of_extra(extra)
    pending += resolve_dependency_groups(document.get("dependency-groups", {}), *target.groups)
    for requirement in pending:
        line = _line(requirement, text, file, root)
        demand = line.demand
        assert demand is not None
        if demand.name != own_name:
            yield line
        elif target.platform.matches(demand.marker):
            # The project asks for its own extras. The loop goes on to what is appended here.
            for extra in sorted(demand.extras):
                pending += of_extra(extra)


def _line(requirement: str, text: str, file: str, root: Path, after: str = "") -> Line:
    """Parse one requirement, placed at its line of the file: the first below `after`."""
    location = Location(file, line_of_string(text, requirement, after))
    try:
        return Line(location, parse_demand(requirement, InputLine(location), root))
    except ValueError as error:
        raise InputError(f"{location}: {unreadable(requirement, error)}") from error
