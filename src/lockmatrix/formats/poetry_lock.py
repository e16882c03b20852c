"""A poetry.lock, as the lock of a target: the main group, with the target's extras and groups.

Formats 1.1 to 2.1 are read. The lock is stale if it does not meet the pyproject.toml beside it. Its
`content-hash` is not compared, so other edits show only to `poetry check --lock`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_format import LockFormat
from lockmatrix.formats.poetry_project import (
    Dependency,
    PoetryProject,
    dependencies_in,
    holds,
    ranges_in,
)
from lockmatrix.formats.pyproject import by_name
from lockmatrix.formats.toml import lines_below, parse_toml
from lockmatrix.model.locks import InputFile, Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.model.sources import Repository, Source, Url, path_from
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.stack.wording import some
from lockmatrix.system.files import Files

_NEWEST_FORMAT = 2
#: By Poetry 1.1.
_NEVER_LOCKED = {"pip", "setuptools", "wheel"}
_document = lru_cache(maxsize=8)(parse_toml)

#: One `[[package]]`.
Package = Mapping[str, Any]


def _parse(text: str, root: Path, target: Target) -> Lock:
    file = target.output or ""
    document = _document(text, file)
    metadata, packages = document["metadata"], document.get("package", [])
    if Version(metadata.get("lock-version", "1")).major > _NEWEST_FORMAT:
        raise InputError(
            f"{file} has `lock-version` {metadata['lock-version']}, which is too new to read",
            hint="upgrade lockmatrix, or run `poetry export` and verify that",
        )
    files = Files(root)
    project = PoetryProject(files, target.pyproject) if files.exists(target.pyproject) else None
    asked = project.dependencies(target) if project else _outermost(packages)
    chosen, parents = _walk(packages, asked, target)
    lines = dict(zip(map(id, packages), lines_below(text, "[[package]]"), strict=False))
    pins = []
    for name, package in sorted(chosen.items()):
        listed = package.get("files") or metadata.get("files", {}).get(package["name"], ())
        is_asked = project is not None and any(each.name == name for each in asked)
        pin = replace(
            _pin_of(name, package, target.lock_folder),
            hashes=tuple(sorted(each["hash"] for each in listed)),
            parents=tuple(sorted(parents[name])),
            named_in=frozenset([InputFile(target.pyproject)] * is_asked),
            location=Location(file, lines.get(id(package))),
        )
        pins.append(pin)
    pythons = metadata["python-versions"]
    fits = any(map(target.platform.has_python_in, ranges_in(pythons)))
    # What the project itself lacks, its inputs show.
    meant = {*_NEVER_LOCKED, *target.left_out, *(TORCH_FAMILY if target.torch.provided else ())}
    lacking = [name for name in parents.keys() - chosen.keys() - meant if any(parents[name])]
    lacking = sorted(name for name in lacking if not (project and name == project.name))
    misfit = f"it has no {some(lacking)} for this Python and platform" if lacking else ""
    return Lock(tuple(pins), misfit=misfit if fits else f"it is for Python {pythons}")


def _outermost(packages: list[Package]) -> list[Dependency]:
    """With no pyproject.toml to say what is asked for: all that is neither optional nor needed."""
    needed = {canonicalize_name(name) for each in packages for name in each.get("dependencies", ())}
    wanted = [
        each
        for each in packages
        if not each.get("optional") and "main" in each.get("groups", [each.get("category", "main")])
    ]
    names = (canonicalize_name(each["name"]) for each in wanted)
    return [Dependency(name) for name in names if name not in needed]


def _walk(
    packages: list[Package], asked: list[Dependency], target: Target
) -> tuple[dict[str, Package], dict[str, set[str]]]:
    """By name, the entry that the target gets, and the packages that need it."""
    entries: dict[str, list[Package]] = defaultdict(list)
    for package in packages:
        if _is_for(package, target):
            entries[canonicalize_name(package["name"])].append(package)
    chosen: dict[str, Package] = {}
    parents: dict[str, set[str]] = defaultdict(set)
    followed, pending = set(), [("", each) for each in asked]
    for parent, need in pending:
        if not entries[need.name]:
            parents[need.name].add(parent)
            continue
        package = chosen.setdefault(need.name, _fittest(entries[need.name], need))
        parents[need.name] |= {parent} - {"", need.name}
        for extra in {"", *need.extras}:
            if (need.name, extra) not in followed:
                followed.add((need.name, extra))
                pending += [(need.name, each) for each in _needs_of(package, extra, target)]
    return chosen, parents


def _is_for(package: Package, target: Target) -> bool:
    """From format 2.1 on, an entry says for which groups and where it is installed."""
    groups = {"main", *target.groups}.intersection(package.get("groups", ["main"]))
    markers = package.get("markers")
    by_group: Any = markers if isinstance(markers, dict) else dict.fromkeys(groups, markers)
    is_here = any(not by_group.get(g) or holds(Marker(by_group[g]), target) for g in groups)
    pythons = ranges_in(package.get("python-versions", "*"))
    return is_here and any(map(target.platform.has_python_in, pythons))


def _fittest(entries: list[Package], need: Dependency) -> Package:
    def fit(package: Package) -> tuple[bool, bool, Version]:
        version, source = Version(package["version"]), package.get("source", {})
        is_allowed = any(each.contains(version, prereleases=True) for each in need.ranges)
        return is_allowed, source.get("reference", "pypi").lower() == need.source, version

    return max(entries, key=fit)


def _needs_of(package: Package, extra: str, target: Target) -> Iterator[Dependency]:
    """What an entry needs on the target by itself, or what one of its extras adds."""
    extras = by_name(package.get("extras", {}))
    named = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in extras.get(extra, ())}
    for need in dependencies_in(package.get("dependencies", {})):
        is_wanted = need.name in named if extra else not need.is_optional
        if is_wanted and target.platform.matches(need.marker, extra):
            yield need


def _pin_of(name: str, package: Package, folder: str) -> Pin:
    about = package.get("source", {})
    kind, url = about.get("type"), about.get("url", "")
    source: Source | None = None
    if kind == "git":
        fragment = f"#subdirectory={about['subdirectory']}" if "subdirectory" in about else ""
        address = re.sub(r"^([\w-]+@[\w.-]+):", r"ssh://\1/", url)
        source = Repository("git", address, about["resolved_reference"], fragment)
    elif kind in ("directory", "file"):
        source = path_from(folder, url)
    elif kind == "url":
        source = Url(url)
    if source:
        return Pin(name, None, source, editable=package.get("develop", False))
    return Pin(name, Version(package["version"]), index=url or None)


class _PoetryLock(LockFormat):
    def parse(self, text: str, root: Path, target: Target) -> Lock:
        try:
            return _parse(text, root, target)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{target.output} is not a lock that Poetry wrote: {cause}") from error

    def requires_python(self, text: str, file: str) -> SpecifierSet:
        return ranges_in(_document(text, file)["metadata"]["python-versions"])[-1]

    def projects_parts(self, files: Files, file: str) -> tuple[str, list[str]] | None:
        pyproject = posixpath.join(posixpath.dirname(file), "pyproject.toml")
        if not files.exists(pyproject):
            return None
        return pyproject, PoetryProject(files, pyproject).extras

    def own_inputs(self, files: Files, target: Target) -> Inputs | None:
        if target.inputs != (target.pyproject,) or not files.exists(target.pyproject):
            return None
        return PoetryProject(files, target.pyproject).inputs(target)

    def how_to_take(self, release: str) -> str:
        return f"run `poetry add {release}`"


FORMAT = _PoetryLock()
