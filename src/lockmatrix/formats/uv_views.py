"""A target's view of a uv.lock: what `uv sync` would install for its extras and groups."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from packaging.markers import Marker

from lockmatrix.errors import InputError
from lockmatrix.formats.uv_lock import Package, Part, UvLock, parse_uv_lock, reading
from lockmatrix.model.locks import InputFile, Lock
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.model.scope import Scope, excluded_names

_INNERMOST = re.compile(r"\(([^()]*)\)")
# No extra has an empty name.
_TRUE, _FALSE = "extra != ''", "extra == ''"
_EXTRA = re.compile(r"extra (==|!=) '([^']*)'")


def parse_view(text: str, target: Target) -> Lock:
    """The part of a uv.lock that applies to a target."""
    assert target.output is not None
    whole = parse_uv_lock(text, target.output)
    # What shapes a view, so that one which was read before the rest was known is not read again.
    shape = Target("", "", target.platform, target.inputs, target.output, omit=target.omit)
    try:
        with reading(target.output):
            return _view(whole, replace(shape, extras=target.extras, groups=target.groups))
    except _ConflictingPartsError as error:
        raise InputError(
            f"target `{target.name}` has {error}, which conflict in {whole.file}",
            hint="give each a target of its own",
        ) from None


class _ConflictingPartsError(Exception):
    """A view has extras or groups that the project declares to conflict. The text names them."""


@lru_cache(maxsize=64)
def _view(whole: UvLock, target: Target) -> Lock:
    projects = _projects_of(whole, target)
    # A dependency may turn on an extra that the markers ask about, so go again until none does.
    conflicting = {part.in_markers for parts in whole.conflicts for part in parts}
    asked = {part.in_markers for _, part in _start(projects, target)}
    walk = _Walk(whole, target.platform, projects, conflicting & asked)
    while more := (conflicting & walk.run(target)) - walk.active:
        walk = _Walk(whole, target.platform, projects, walk.active | more)
    _refuse_conflicting_parts(whole, walk.active)

    pins = {}
    omitted = set(excluded_names(whole.manifest.get("excludes", ())))
    for package in walk.found:
        name = package.pin.name
        if package.is_virtual or name in target.omit:
            omitted.add(name)
        elif name in pins:
            raise ValueError(f"it has two versions of `{name}` for {target.platform}")
        else:
            parents, named_in = tuple(sorted(walk.parents[name])), frozenset(walk.named_in[name])
            pins[name] = replace(package.pin, parents=parents, named_in=named_in)
    # An override whose marker is false takes a package out.
    omitted.update({each["name"] for each in whole.manifest.get("overrides", ())} - pins.keys())
    omitted.update(project.pin.name for project in projects if project.is_virtual)
    installed = (p.pin for p in projects if not (p.is_virtual or p.pin.name in target.omit))
    return Lock(
        tuple(pins[name] for name in sorted(pins)),
        omitted=tuple(sorted(omitted)),
        projects=tuple(installed),
        made_from=tuple(_made_from(whole, walk.parts, target)),
        lacks_metadata=whole.lacks_metadata,
        local_packages=_local_packages(whole, walk, target),
        scope=_scope_of(whole, projects),
        whole_text=whole.text,
    )


def _scope_of(whole: UvLock, projects: list[Package]) -> Scope:
    groups = [group for project in projects for group in project.groups]
    groups += whole.manifest.get("dependency-groups", ())
    return Scope(
        whole.requires_python,
        frozenset(extra for project in projects for extra in project.extras),
        frozenset(groups),
        excluded_names(whole.manifest.get("excludes", ())),
        {whole.pyproject_of(member): member.pin.name for member in whole.members},
    )


def _made_from(
    whole: UvLock, parts: Mapping[Package, set[Part]], target: Target
) -> Iterator[Demand]:
    """The lines that the lock records of each pyproject.toml, as far as they bear on the target."""

    def applying(
        entries: Iterable[Mapping[str, Any]], role: Role, file: str, extras: Iterable[str] = ()
    ) -> Iterator[Demand]:
        for entry in entries:
            if holds(entry.get("marker", ""), target.platform, frozenset(extras)):
                yield whole.demand_of(entry, role, file)

    top = whole.pyproject_of(None)
    yield from applying(whole.manifest.get("constraints", ()), "constraint", top)
    yield from applying(whole.manifest.get("overrides", ()), "override", top)
    yield from applying(_entries_of_root(whole, target), "requirement", top)
    for package, used in parts.items():
        if package.folder is None:
            continue
        metadata = package.table.get("metadata", {})
        entries = list(metadata.get("requires-dist", ()))
        for group in _names_of("group", used):
            entries += metadata.get("requires-dev", {}).get(group, ())
        others = [entry for entry in entries if entry["name"] != package.pin.name]
        extras = _extras_of(package, _names_of("extra", used), target.platform)
        yield from applying(others, "requirement", whole.pyproject_of(package), extras)


def _local_packages(whole: UvLock, walk: "_Walk", target: Target) -> dict[str, tuple[str, ...]]:
    """The pyproject.toml of each dependency in a folder, with the extras that are used of it.

    One of the target's own projects counts, if a dependency on it names further extras.
    """
    packages = list(walk.found)
    for project in walk.projects:
        if set(_names_of("extra", walk.parts[project])) - set(target.extras):
            packages.append(project)
    # uv does not read the file of a package whose metadata the project gives it.
    given = {each["name"] for each in whole.manifest.get("dependency-metadata", ())}
    return {
        whole.pyproject_of(package): _names_of("extra", walk.parts[package])
        for package in packages
        if package.folder and package.pin.name not in given
    }


def _names_of(kind: str, parts: Iterable[Part]) -> tuple[str, ...]:
    return tuple(sorted(part.name for part in parts if part.kind == kind))


def _projects_of(whole: UvLock, target: Target) -> list[Package]:
    """The workspace's members that the target's `inputs` name. Its root may stand for all."""
    folders = [posixpath.dirname(file) or "." for file in target.inputs]
    return [member for member in whole.members if member.folder in folders] or whole.members


def _entries_of_root(whole: UvLock, target: Target) -> Iterator[Mapping[str, Any]]:
    """The target's groups in a workspace's root that is no project, if that is an input."""
    if whole.pyproject_of(None) in target.inputs:
        for group in target.groups:
            yield from whole.manifest.get("dependency-groups", {}).get(group, ())


def _start(projects: Iterable[Package], target: Target) -> list[tuple[Package, Part]]:
    """The lists of dependencies that the target asks for."""
    parts = []
    for project in projects:
        name = project.pin.name
        parts.append((project, Part(name)))
        extras = _extras_of(project, target.extras, target.platform)
        parts += [(project, Part(name, "extra", extra)) for extra in extras]
        groups = [group for group in target.groups if group in project.groups]
        parts += [(project, Part(name, "group", group)) for group in groups]
    return parts


def _extras_of(project: Package, asked: Iterable[str], platform: Platform) -> list[str]:
    """The asked extras that a project has, and those that they name, as `all` names `app[cpu]`.

    uv copies such an extra's dependencies, with markers that still ask about it.
    """
    extras = [extra for extra in asked if extra in project.extras]
    for extra in extras:  # it goes on to what is appended
        for entry in project.table.get("metadata", {}).get("requires-dist", ()):
            if entry["name"] == project.pin.name and holds(
                entry.get("marker", ""), platform, frozenset([extra])
            ):
                extras += [each for each in entry.get("extras", ()) if each not in extras]
    return extras


class _Walk:
    """One pass over the graph, with certain of the conflicting extras and groups turned on."""

    def __init__(
        self, whole: UvLock, platform: Platform, projects: list[Package], active: set[str]
    ) -> None:
        self.whole = whole
        self.platform = platform
        self.projects = projects
        self.active = active
        self._truths: dict[tuple[str, frozenset[str]], bool] = {}
        self.found: dict[Package, None] = {}
        #: The lists of dependencies that were followed.
        self.parts: dict[Package, set[Part]] = defaultdict(set)
        self.parents: dict[str, set[str]] = defaultdict(set)
        self.named_in: dict[str, set[InputFile]] = defaultdict(set)

    def run(self, target: Target) -> set[str]:
        """Find the packages. Gives the parts that were visited, as markers name them."""
        pending = _start(self.projects, target)
        for entry in _entries_of_root(self.whole, target):
            if not self.whole.leaves_out(entry["name"]):
                pending += self._follow(None, entry)
        while pending:
            package, part = pending.pop()
            if part not in self.parts[package]:
                self.parts[package].add(part)
                for edge in package.edges_of(part):
                    pending += self._follow(package, edge)
        return {part.in_markers for parts in self.parts.values() for part in parts}

    def _follow(
        self, parent: Package | None, edge: Mapping[str, Any]
    ) -> list[tuple[Package, Part]]:
        """Note a dependency if it applies, and give the lists that it brings in."""
        extras = edge.get("extra", edge.get("extras", ()))
        # uv guards a dependency on a conflicting extra with the very extra that it turns on.
        turned_on = frozenset(Part(edge["name"], "extra", extra).in_markers for extra in extras)
        if not self._holds(edge.get("marker", ""), turned_on):
            return []
        package = self.whole.package_at(edge) if parent else self._fork_for(edge)
        name = package.pin.name
        if package not in self.projects:
            self.found[package] = None
            if parent is None or parent in self.projects:
                file = self.whole.pyproject_of(parent)
                self.named_in[name].add(InputFile(file, revision=package.revision))
            elif parent is not package:
                self.parents[name].add(parent.pin.name)
        return [(package, Part(name)), *((package, Part(name, "extra", e)) for e in extras)]

    def _holds(self, marker: str, turned_on: frozenset[str] = frozenset()) -> bool:
        key = marker, turned_on
        if key not in self._truths:  # a few markers are on most of the edges
            self._truths[key] = holds(marker, self.platform, turned_on | self.active)
        return self._truths[key]

    def _fork_for(self, requirement: Mapping[str, Any]) -> Package:
        """The package that meets a requirement here. Unlike an edge, that names no version."""
        for package in self.whole.packages:
            if package.pin.name == requirement["name"]:
                markers = package.table.get("resolution-markers", [""])
                if any(map(self._holds, markers)):
                    return package
        return self.whole.package_at(requirement)


def _refuse_conflicting_parts(whole: UvLock, active: set[str]) -> None:
    for parts in whole.conflicts:
        chosen = [f"`{part.name or part.package}`" for part in parts if part.in_markers in active]
        if len(chosen) > 1:
            raise _ConflictingPartsError(" and ".join(chosen))


def holds(marker: str, platform: Platform, extras: frozenset[str] = frozenset()) -> bool:
    """Whether a marker of a uv.lock is true. An empty one is.

    It may ask about several extras at once, which PEP 508 cannot, and be thousands of characters
    long. Each pair of brackets, innermost first, gives way to a condition that is as true.
    """

    def constant(inner: re.Match[str]) -> str:
        return _TRUE if _is_any_met(inner[1], platform, extras) else _FALSE

    count = 1
    while count:
        marker, count = _INNERMOST.subn(constant, marker)
    return _is_any_met(marker, platform, extras)


def _is_any_met(alternatives: str, platform: Platform, extras: frozenset[str]) -> bool:
    """Whether a marker with no brackets is true."""
    for alternative in alternatives.split(" or "):
        conditions = filter(None, alternative.split(" and "))
        if all(_is_met(condition, platform, extras) for condition in conditions):
            return True
    return False


@cache
def _is_met(condition: str, platform: Platform, extras: frozenset[str]) -> bool:
    if match := _EXTRA.fullmatch(condition):
        return (match[2] in extras) == (match[1] == "==")
    return platform.matches(Marker(condition))
