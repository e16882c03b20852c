"""A pyproject.toml as an input: its dependencies, and the target's extras and groups.

As a file of constraints or overrides, it gives those under `[tool.uv]`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.requirements import Line, parse_demand
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.system.files import line_of


def parse_pyproject(text: str, file: str, role: Role, target: Target, root: Path) -> Iterator[Line]:
    document = parse_toml(text, file)
    try:
        if role == "requirement":
            return iter(list(_lines(document, text, file, target, root)))
        listed = document.get("tool", {}).get("uv", {}).get(f"{role}-dependencies", ())
        return iter([Line(d.origin, d) for d in (_demand(r, text, file, root) for r in listed)])
    except (AttributeError, KeyError, TypeError, ValueError, ExceptionGroup) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        raise InputError(f"{file}: cannot read its dependencies: {cause}") from error


def _lines(
    document: dict[str, Any], text: str, file: str, target: Target, root: Path
) -> Iterator[Line]:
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
    pending += [requirement for extra in target.extras for requirement in of_extra(extra)]
    pending += resolve_dependency_groups(document.get("dependency-groups", {}), *target.groups)
    for requirement in pending:
        demand = _demand(requirement, text, file, root)
        if demand.name != own_name:
            yield Line(demand.origin, demand)
        elif target.platform.matches(demand.marker):
            pending += [each for extra in sorted(demand.extras) for each in of_extra(extra)]


def _demand(requirement: str, text: str, file: str, root: Path) -> Demand:
    location = Location(file, line_of(text, f'"{requirement}"') or line_of(text, requirement))
    try:
        return parse_demand(requirement, location, root)
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{location}: cannot read `{requirement}`: {cause}") from error
