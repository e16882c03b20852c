"""A pyproject.toml as an input: its dependencies, and the target's extras and groups.

As a file of constraints or overrides, it gives those under `[tool.uv]`. So does a uv.toml.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.requirements import Line, parse_demand, unreadable
from lockmatrix.formats.toml import line_of_string, parse_toml
from lockmatrix.formats.uv_sources import Sources, member_folders
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.model.vendors import comes_with_torch
from lockmatrix.system.files import Files, line_of, to_text
from lockmatrix.system.redaction import redact_malformed

#: What a value of the wrong kind causes, wherever it is used.
MALFORMED = (AttributeError, KeyError, TypeError, ValueError, NotImplementedError, ExceptionGroup)


class AbsentError(InputError):
    """A file or a list of requirements is not there to be read. Nothing is malformed."""


class Pyproject:
    """One pyproject.toml. A malformed value raises InputError from `lines`.

    So does a list that only a build could tell, unless it `skips_dynamic` ones.
    """

    def __init__(self, files: Files, file: str, *, skips_dynamic: bool = False) -> None:
        self.files = files
        self.file = file
        self.skips_dynamic = skips_dynamic
        self.text = files.text(file) or ""
        self.document = parse_toml(self.text, file)
        if posixpath.basename(file) == "uv.toml":
            self.document = {"tool": {"uv": self.document}}

    def table(self, *keys: str) -> dict[str, Any]:
        """The table under these keys. Empty if there is none."""
        table = self.document
        for key in keys:
            table = table[key] if isinstance(table.get(key), dict) else {}
        return table

    @cached_property
    def name(self) -> str:
        """The project's name, normalised. Empty if the file is no project's."""
        return canonicalize_name(str(self.table("project").get("name", "")))

    def is_dynamic(self, key: str) -> bool:
        """Whether a key of `[project]` is left to the build."""
        dynamic = self.table("project").get("dynamic")
        return isinstance(dynamic, list) and key in dynamic

    @property
    def extras(self) -> dict[str, Any]:
        """By name, each extra's list of requirements, or the table that names its files."""
        key = "optional-dependencies"
        if self.is_dynamic(key):
            return by_name(self.table("tool", "setuptools", "dynamic", key))
        return by_name(self.table("project", key))

    @property
    def hides_extras(self) -> bool:
        """Whether only a build could tell which extras there are."""
        return self.is_dynamic("optional-dependencies") and not self.extras

    @property
    def groups(self) -> dict[str, Any]:
        """The dependency groups by name. uv's older `dev-dependencies` belong to `dev`."""
        groups = by_name(self.table("dependency-groups"))
        older = self.table("tool", "uv").get("dev-dependencies")
        if isinstance(older, list):
            groups["dev"] = [*groups.get("dev", ()), *older]
        return groups

    @property
    def dependencies(self) -> Any:
        """The list of requirements, the table that names their files, or None if neither is."""
        if self.is_dynamic("dependencies"):
            return self.table("tool", "setuptools", "dynamic").get("dependencies")
        return self.table("project").get("dependencies", [])

    @property
    def unread_dependencies(self) -> str:
        """Where it keeps dependencies that `[project]` does not speak for. Empty if nowhere."""
        if "dependencies" in self.table("project") or self.is_dynamic("dependencies"):
            return ""
        if self.table("tool", "poetry", "dependencies").keys() - {"python"}:
            return "`[tool.poetry]`"
        if self.table("project"):
            return ""
        for name in ("setup.py", "setup.cfg"):
            if "install_requires" in self._text_beside(name):
                return name
        is_built = self.table("build-system") or self._text_beside("setup.py")
        return "its build back end" if is_built else ""

    def _text_beside(self, name: str) -> str:
        return to_text(self.files.data(posixpath.join(posixpath.dirname(self.file), name)) or b"")

    @property
    def requires_python(self) -> SpecifierSet:
        """The Pythons that the project allows. Raises InputError if that is malformed."""
        try:
            return SpecifierSet(str(self.table("project").get("requires-python", "")))
        except InvalidSpecifier as error:
            raise InputError(f"{self.file}: `requires-python`: {error}") from error

    @property
    def members(self) -> list[str]:
        """The pyproject.toml of each member of its workspace that is there."""
        root, own = self.files.root, posixpath.dirname(self.file)
        try:
            folders = member_folders(root, own, self.table("tool", "uv"))
        except MALFORMED as error:
            raise InputError(f"{self.file}: cannot read its workspace: {error}") from error
        return list(filter(self.files.exists, (f"{folder}/pyproject.toml" for folder in folders)))

    def files_in(self, entry: Mapping[str, Any]) -> list[str]:
        """The files that an entry of `[tool.setuptools.dynamic]` names."""
        named = entry.get("file")
        names = [named] if isinstance(named, str) else named
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{self.file}: a `file` of `[tool.setuptools.dynamic]` names no files")
        return names

    def lines(self, role: Role, target: Target) -> list[Line]:
        """The entries that the file gives a target in a role, as if they were lines."""
        try:
            if role == "requirement":
                return list(self._requirements(target))
            key = f"{role}-dependencies"
            # A table holds below one package only. It is among the target's `uv_settings`.
            entries = self.table("tool", "uv").get(key, ())
            lines = [self._line(each, after=key) for each in entries if not isinstance(each, dict)]
            return lines if role == "constraint" else self._with_sources(lines, target)
        except MALFORMED as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            message = f"{self.file}: cannot read its dependencies: {cause}"
            raise InputError(redact_malformed(message)) from error

    def build_constraints(self) -> list[Demand]:
        """The entries of `tool.uv.build-constraint-dependencies`."""
        key = "build-constraint-dependencies"
        demands = []
        for entry in self.table("tool", "uv").get(key, ()):
            text = entry.get("requirement") if isinstance(entry, dict) else entry  # one with hashes
            if demand := self._line(str(text), after=key).demand:
                hashes = tuple(entry.get("hashes", ())) if isinstance(entry, dict) else ()
                demands.append(replace(demand, role="constraint", hashes=hashes))
        return demands

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.files, self.file)

    def _with_sources(self, lines: Iterable[Line], target: Target, key: str = "") -> list[Line]:
        """The lines of an extra, a group or neither, with the sources that they have there."""
        sourced = []
        for line in lines:
            demand = self._sources.applied_to(line.demand, target, key) if line.demand else None
            if demand and demand.index and not format_of(target).is_uv_project:
                index = None if _has_torch_key(target, demand.name) else demand.index
                demand = replace(demand, index=index)
            sourced.append(line if demand is line.demand else replace(line, demand=demand))
        return sourced

    def _requirements(self, target: Target) -> Iterator[Line]:
        """The project's dependencies, and those of the target's extras and groups."""
        self._refuse_unreadable(target)
        used: set[str] = set()

        def of_extra(extra: str) -> list[Line]:
            if extra in used:
                return []
            used.add(extra)
            if extra not in self.extras and not self.is_dynamic("optional-dependencies"):
                advice = did_you_mean(extra, self.extras)
                raise AbsentError(f"{self.file} has no extra `{extra}`{advice}")
            return self._listed(self.extras.get(extra), target, extra)

        pending = self._listed(self.dependencies, target)
        for extra in target.extras:
            pending += of_extra(extra)
        for group in target.groups:
            pending += self._of_group(group, target)
        replaced = target.replaced_below(self.name)
        for line in pending:
            if line.demand and line.demand.name in replaced:
                if not format_of(target).is_uv_project:  # whose lock speaks for the line
                    message = f"{line.location}: a table in `[tool.uv]` overrides or excludes this"
                    raise InputError(message, hint="edit the line itself, and remove the table")
            elif line.demand is None or line.demand.name != self.name:
                yield line
            elif target.platform.matches(line.demand.marker):
                # The project asks for its own extras. The loop goes on to what is appended here.
                for extra in sorted(line.demand.extras):
                    pending += of_extra(extra)

    def _refuse_unreadable(self, target: Target) -> None:
        for key in ("project", "dependency-groups"):
            if not isinstance(self.document.get(key, {}), dict):
                raise TypeError(f"`{key}` is not a table")
        if not self.skips_dynamic and (place := self.unread_dependencies):
            raise AbsentError(
                f"{self.file}: its dependencies are left to {place}, and not under `[project]`",
                hint=f"move them there; or have an input of `{target.name}` name the folder, "
                "as in `-e .`, and its build will tell them",
            )

    def _of_group(self, group: str, target: Target) -> list[Line]:
        """A group's lines. Raises InputError if `uv sync` would refuse it for the Python."""
        pythons = self.pythons_of(group) if format_of(target).is_uv_project else SpecifierSet()
        if not target.platform.has_python_in(pythons):
            raise InputError(
                f"{self.file}: the group `{group}` needs Python {pythons}, so uv does not install "
                f"it for target `{target.name}` ({target.platform})",
                hint="change the target's `python` or `groups`",
            )
        return self._listed(resolve_dependency_groups(self.groups, group), target, group)

    def pythons_of(self, group: str) -> SpecifierSet:
        """The `requires-python` of a group, and of the groups that it includes."""
        settings, pythons = by_name(self.table("tool", "uv", "dependency-groups")), SpecifierSet()
        names = [group]
        for name in names:  # it goes on to what is appended
            pythons &= settings.get(name, {}).get("requires-python", "")
            tables = [entry for entry in self.groups.get(name, ()) if isinstance(entry, dict)]
            included = [canonicalize_name(table["include-group"]) for table in tables]
            names += [each for each in included if each not in names]
        return pythons

    def _listed(self, entries: Any, target: Target, key: str = "") -> list[Line]:
        """A list's requirements, or an include for each file that setuptools would read."""
        if entries is None:
            if self.skips_dynamic:
                return []
            raise AbsentError(
                f"{self.file}: its dependencies are dynamic, so only a build can tell them",
                hint=f"in the `inputs` of `{target.name}`, list the files that the build reads",
            )
        if not isinstance(entries, dict):
            parsed, place = self.files.parsed, (self.text, f"{self.file} {key} {entries}")
            if place not in parsed:
                parsed[place] = [self._line(each, after=self._start_of(key)) for each in entries]
            return self._with_sources(parsed[place], target, key)
        lines = []
        for name in self.files_in(entries):
            location = Location(self.file, line_of_string(self.text, name))
            lines.append(Line(location, None, (("--requirement", name),)))
        return lines

    def _start_of(self, key: str) -> str:
        """The text that opens an extra's or a group's list, since several may have one line."""
        spellings = (f"\n{key} = [", f'\n"{key}" = [')
        return next((each for each in spellings if key and each in self.text), "")

    def _line(self, requirement: str, after: str = "") -> Line:
        """Parse one requirement, placed at its line of the file: the first below `after`."""
        number = line_of_string(self.text, requirement, after)
        location = Location(self.file, number or line_of_string(self.text, requirement))
        try:
            return Line(location, parse_demand(requirement, InputLine(location), self.files.root))
        except ValueError as error:
            raise InputError(f"{location}: {unreadable(requirement, error)}") from error

    def require_support_of(self, target: Target) -> None:
        """Raise InputError if the project's uv.lock leaves out the target's Python or platform."""
        markers = self.table("tool", "uv").get("environments") or []
        markers = [markers] if isinstance(markers, str) else markers
        try:
            if not target.platform.has_python_in(self.requires_python):
                key, setting = "requires-python", "`python`"
            elif markers and not any(target.platform.matches(Marker(m)) for m in markers):
                key, setting = "environments", "`platform` or `python`"
            else:
                return
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.file}: {str(error).splitlines()[0]}") from error
        raise InputError(
            f"{Location(self.file, line_of(self.text, key))}: `{key}` leaves out target "
            f"`{target.name}` ({target.platform}), so {target.output} does not serve it",
            hint=f"change the target's {setting}",
        )


def is_pyproject(file: str) -> bool:
    """Whether an input is a pyproject.toml, or a variant of one such as pyproject_cpu.toml."""
    return posixpath.splitext(file)[1] == ".toml" and "pyproject" in posixpath.basename(file)


def has_uv_settings(file: str) -> bool:
    """Whether a file is one that `Pyproject` reads."""
    return is_pyproject(file) or posixpath.basename(file) == "uv.toml"


def _has_torch_key(target: Target, name: str) -> bool:
    """Whether the target's `torch` says where a package comes from, in place of its source."""
    torch = target.torch
    return bool(torch.index or torch.provided) and (
        comes_with_torch(name) or name in torch.packages
    )


def by_name(table: Mapping[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}
