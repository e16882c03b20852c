"""What a Poetry project asks for, under `[project]` and under `[tool.poetry]`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.pyproject import Pyproject, by_name
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.system.files import Files, line_of

_CLAUSE = re.compile(r"(\^|~=|~|[<>!=]?=|[<>])?\s*v?(\d[\w.*+!-]*)")
_ON_EXTRA = re.compile(r"""extra\s*([=!]=)\s*["']([^"']+)["']""")


@dataclass(frozen=True)
class Dependency:
    """A requirement as Poetry has it, which may allow several ranges."""

    name: str
    ranges: tuple[SpecifierSet, ...] = (SpecifierSet(),)
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    is_optional: bool = False
    #: The name of its index, in lower case.
    source: str = "pypi"


def ranges_in(constraint: str) -> tuple[SpecifierSet, ...]:
    """Each alternative of a constraint such as `^1.2 || ~2.0`. Raises ValueError."""
    return tuple(
        SpecifierSet(",".join(_as_specifier(*clause) for clause in _CLAUSE.findall(alternative)))
        for alternative in re.split(r"\|\|?", constraint)
    )


def _as_specifier(operator: str, version: str) -> str:
    if operator in ("", "="):
        return f"=={version}"
    if operator not in ("==", "!="):
        version = version.removesuffix(".*").partition("+")[0]
    if operator not in ("^", "~"):
        return operator + version
    numbers = Version(version).release
    # `^` lets all after the first number that is not 0 rise, and `~` all after the second.
    first = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    *kept, last = numbers[: first + 1 if operator == "^" else 2]
    return f">={version},<{'.'.join(map(str, [*kept, last + 1]))}"


def holds(marker: Marker | None, target: Target) -> bool:
    """Whether a marker is true on the target. Poetry asks of all its extras at once."""

    def settled(test: re.Match[str]) -> str:
        is_true = (canonicalize_name(test[2]) in target.extras) == (test[1] == "==")
        return f"os_name {'!=' if is_true else '=='} ''"

    return marker is None or target.platform.matches(Marker(_ON_EXTRA.sub(settled, str(marker))))


def dependencies_in(table: Mapping[str, Any]) -> Iterator[Dependency]:
    """The entries of a table of dependencies, in a pyproject.toml or in a lock."""
    for name, value in table.items():
        for entry in () if name == "python" else value if isinstance(value, list) else [value]:
            keys: dict[str, Any] = {"version": entry} if isinstance(entry, str) else entry
            yield Dependency(
                canonicalize_name(name),
                ranges_in(keys.get("version", "*")),
                frozenset(map(canonicalize_name, keys.get("extras", ()))),
                _marker_of(keys),
                keys.get("optional", False),
                keys.get("source", "pypi").lower(),
            )


def _marker_of(keys: Mapping[str, Any]) -> Marker | None:
    tests = [keys["markers"]] if "markers" in keys else []
    if "platform" in keys:
        tests.append(f"sys_platform == '{keys['platform']}'")
    if all(ranges := ranges_in(keys.get("python", "*"))):
        tests.append(" or ".join(" and ".join(map(_python_test, each)) for each in ranges))
    return Marker(" and ".join(f"({test})" for test in tests)) if tests else None


def _python_test(clause: Any) -> str:
    variable = "python_full_version" if clause.version.count(".") > 1 else "python_version"
    return f"{variable} {clause.operator} '{clause.version}'"


class PoetryProject:
    """One pyproject.toml, as Poetry reads it."""

    def __init__(self, files: Files, file: str) -> None:
        self._file = Pyproject(files, file)
        self.name = self._file.name or canonicalize_name(
            str(self._file.table("tool", "poetry").get("name"))
        )
        listed = self._file.table("tool", "poetry", "extras")
        self._extras = by_name(listed)

    @property
    def extras(self) -> list[str]:
        """The names of its extras."""
        return list(dict.fromkeys([*self._extras, *self._file.extras]))

    def dependencies(self, target: Target) -> list[Dependency]:
        """Those that apply to the target. Raises InputError."""
        try:
            found = [*self._main(target), *(d for n in target.groups for d in self._group(n))]
            return [each for each in found if holds(each.marker, target)]
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{self._file.file}: cannot read its dependencies: {error}") from error

    def inputs(self, target: Target) -> Inputs:
        """The same as demands. One with several ranges gets none."""
        demands, file, text = [], self._file.file, self._file.text
        for each in self.dependencies(target):
            origin = InputLine(Location(file, line_of(text.lower().replace("_", "-"), each.name)))
            specifier = SpecifierSet() if each.ranges[1:] else each.ranges[0]
            demands.append(Demand(each.name, origin, specifier, extras=each.extras))
        return Inputs(tuple(demands), files=frozenset([file]))

    def _main(self, target: Target) -> Iterator[Dependency]:
        file = self._file
        for extra in set(target.extras) - set(self.extras):
            raise InputError(
                f"{file.file} has no extra `{extra}`{did_you_mean(extra, self.extras)}"
            )
        own = list(dependencies_in(file.table("tool", "poetry", "dependencies")))
        lines = [line for extra in target.extras for line in file.extras.get(extra, ())]
        standard = [*file.table("project").get("dependencies", ()), *lines]
        # Beside `[project]`, Poetry's own table only says where a package is from.
        sources = {each.name: each.source for each in own if holds(each.marker, target)}
        for each in map(_standard, standard):
            yield replace(each, source=sources.get(each.name, each.source))
        names = (name for extra in target.extras for name in self._extras.get(extra, ()))
        chosen = set(map(canonicalize_name, names))
        if "dependencies" not in file.table("project"):
            yield from (each for each in own if not each.is_optional or each.name in chosen)

    def _group(self, name: str) -> Iterator[Dependency]:
        file = self._file
        groups = by_name(file.table("tool", "poetry", "group"))
        older = file.table("tool", "poetry", "dev-dependencies") if name == "dev" else {}
        if not (older or name in groups or name in file.groups):
            raise InputError(f"{file.file} has no group `{name}`{did_you_mean(name, groups)}")
        yield from dependencies_in({**older, **groups.get(name, {}).get("dependencies", {})})
        for entry in file.groups.get(name, ()):
            if isinstance(entry, str):
                yield _standard(entry)
            else:
                yield from self._group(canonicalize_name(entry["include-group"]))


def _standard(line: str) -> Dependency:
    requirement = Requirement(line)
    extras = frozenset(map(canonicalize_name, requirement.extras))
    name = canonicalize_name(requirement.name)
    return Dependency(name, (requirement.specifier,), extras, requirement.marker)
