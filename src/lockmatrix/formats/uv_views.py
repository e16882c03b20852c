"""A target's view of a uv.lock: what `uv sync` would install for its extras and groups."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from packaging.markers import Marker

from lockmatrix.errors import InputError
from lockmatrix.formats.uv_export import ConflictingPartsError, Exported, export
from lockmatrix.formats.uv_lock import Package, UvLock, parse_uv_lock, reading
from lockmatrix.model.locks import InputFile, Lock, Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target

_INNERMOST = re.compile(r"\(([^()]*)\)")
_TRUE, _FALSE = "extra", "os_name == ''"


def parse_view(text: str, target: Target) -> Lock:
    """The part of a uv.lock that applies to a target."""
    assert target.output is not None
    whole = parse_uv_lock(text, target.output)
    # What shapes a view, so that one which was read before the rest was known is not read again.
    shape = Target("", "", target.platform, target.inputs, target.output, omit=target.omit)
    try:
        with reading(target.output):
            return _view(whole, replace(shape, extras=target.extras, groups=target.groups))
    except ConflictingPartsError as error:
        raise InputError(
            f"uv cannot install target `{target.name}` from {whole.file}: {error}",
            hint="give each a target of its own",
        ) from None


@lru_cache(maxsize=64)
def _view(whole: UvLock, target: Target) -> Lock:
    folders = [posixpath.dirname(file) or "." for file in target.inputs]
    named = [member for member in whole.members if member.folder in folders]
    projects = named or whole.members  # a root that is no project stands for all
    has_bare_root = all(whole.pyproject_of(each) != whole.pyproject_of(None) for each in named)
    if named == whole.members and has_bare_root and whole.pyproject_of(None) in target.inputs:
        named = []
    _refuse_conflicts(whole, projects, target)
    platform = target.platform
    found: dict[str, Exported] = {}
    for each in export(whole, _options_for(whole, named, target)):
        name = each.package.pin.name
        is_here = not each.marker or holds(each.marker, platform)
        if is_here and each.package not in projects and found.setdefault(name, each) is not each:
            raise ValueError(f"it has two versions of `{name}` for {target.platform}")

    named_in, extras = defaultdict(set), defaultdict(set)
    for file, edge in _direct_dependencies(whole, projects, target):
        if (child := found.get(edge["name"])) and holds(edge.get("marker", ""), target.platform):
            named_in[edge["name"]].add(InputFile(file, revision=child.package.revision))
            extras[edge["name"]].update(edge.get("extra", edge.get("extras", ())))

    # An override whose marker is false takes a package out, as an exclusion does.
    omitted = {each.get("name", "") for each in whole.manifest.get("overrides", ())} - {"", *found}
    omitted.update(each for each in whole.manifest.get("excludes", ()) if isinstance(each, str))
    omitted.update(each.pin.name for each in whole.packages if each.is_virtual)
    omitted.update(found.keys() & target.omit)
    pins = []
    for name in sorted(found.keys() - omitted):
        parents = tuple(filter(found.__contains__, _parents_of(found[name], whole, platform)))
        pins.append(_pin_of(found[name].package, parents, frozenset(named_in.get(name, ()))))
    installed = (p.pin for p in projects if not (p.is_virtual or p.pin.name in target.omit))
    return Lock(
        tuple(pins),
        omitted=tuple(sorted(omitted)),
        projects=tuple(installed),
        direct_extras=dict(extras),
        whole_text=whole.text,
    )


@lru_cache(maxsize=50_000)
def _parents_of(each: Exported, whole: UvLock, platform: Platform) -> list[str]:
    """Those that uv names, whose dependency has a marker that is true here. It prints none."""
    name, parents = each.package.pin.name, set()
    for parent, marker in whole.dependents[name]:
        if parent != name and parent in each.via and holds(marker, platform):
            parents.add(parent)
    return sorted(parents)


@lru_cache(maxsize=50_000)  # views share most of their pins
def _pin_of(package: Package, parents: tuple[str, ...], named_in: frozenset[InputFile]) -> Pin:
    return replace(package.pin, parents=parents, named_in=named_in)


def _refuse_conflicts(whole: UvLock, projects: list[Package], target: Target) -> None:
    """`uv sync` refuses these, and `uv export` does so only for a single project."""
    names = {project.pin.name for project in projects}
    asked = {"project": ("",), "extra": target.extras, "group": target.groups}
    for parts in whole.conflicts:
        chosen = [p for p in parts if p.package in names and p.name in asked[p.kind]]
        if chosen[1:]:
            words = " and ".join(f"`{part.name or part.package}`" for part in chosen)
            raise ConflictingPartsError(f"it has {words}, which conflict")


def _options_for(whole: UvLock, named: Collection[Package], target: Target) -> tuple[str, ...]:
    """How uv is told of the target. A stale lock may lack some of its extras and groups."""
    extras = {extra for project in named or whole.members for extra in project.extras}
    groups = {group for project in named or whole.members for group in project.groups}
    groups.update(whole.manifest.get("dependency-groups", ()))
    return (
        *([f"--package={member.pin.name}" for member in named] or ["--all-packages"]),
        *(f"--extra={extra}" for extra in sorted(extras.intersection(target.extras))),
        *(f"--group={group}" for group in sorted(groups.intersection(target.groups))),
    )


def _direct_dependencies(
    whole: UvLock, projects: list[Package], target: Target
) -> list[tuple[str, Mapping[str, Any]]]:
    """What the target's projects, extras and groups ask for, each with its pyproject.toml."""
    edges: list[tuple[str, Mapping[str, Any]]] = []
    for project in projects:
        file = whole.pyproject_of(project)
        edges += [(file, edge) for edge in project.edges_of(target.extras, target.groups)]
    for group in target.groups:
        of_root = whole.manifest.get("dependency-groups", {}).get(group, ())
        edges += [(whole.pyproject_of(None), entry) for entry in of_root]
    return edges


@lru_cache(maxsize=4096)
def holds(marker: str, platform: Platform) -> bool:
    """Whether a marker of a uv.lock is true with some choice of extras. An empty one is.

    It may be thousands of characters long, which `packaging` is slow to parse. So each pair
    of brackets, innermost first, gives way to a condition that is as true.
    """

    def constant(inner: re.Match[str]) -> str:
        return _TRUE if _is_any_met(inner[1], platform) else _FALSE

    count = 1
    while count:
        marker, count = _INNERMOST.subn(constant, marker)
    return _is_any_met(marker, platform)


def _is_any_met(alternatives: str, platform: Platform) -> bool:
    """Whether a marker with no brackets is true."""
    for alternative in alternatives.split(" or "):
        conditions = filter(None, alternative.split(" and "))
        if all(_is_met(condition, platform) for condition in conditions):
            return True
    return False


@cache
def _is_met(condition: str, platform: Platform) -> bool:
    return condition.startswith("extra") or platform.matches(Marker(condition))
