"""A uv.lock as uv writes it: one graph of packages, for every platform, extra and group."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import lines_below, parse_toml
from lockmatrix.model.artifacts import filename_in
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.sources import Repository, Source, Url, index_from, path_from

_VERSION = 1
_FOLDERS = ("editable", "directory", "virtual")


class Part(NamedTuple):
    """One of a package's lists of dependencies: its own, an extra's or a group's."""

    package: str
    #: `project`, `extra` or `group`.
    kind: str = "project"
    name: str = ""


@dataclass(frozen=True, eq=False)
class Package:
    """One `[[package]]`. A name has several if the lock has it at several versions."""

    #: With no parents yet, since those differ between targets.
    pin: Pin
    table: Mapping[str, Any]

    @property
    def folder(self) -> str | None:
        """The folder that it comes from, as seen from the root, if it does."""
        is_folder = any(kind in self.table["source"] for kind in _FOLDERS)
        return posixpath.normpath(self.pin.release) if is_folder else None

    @cached_property
    def is_virtual(self) -> bool:
        """Whether only its dependencies are installed."""
        return "virtual" in self.table["source"]

    @property
    def extras(self) -> list[str]:
        """Its extras, even those that are empty."""
        declared = self.table.get("metadata", {}).get("provides-extras", ())
        return list(dict.fromkeys([*declared, *self.table.get("optional-dependencies", ())]))

    @property
    def groups(self) -> list[str]:
        """Its dependency groups, even those that are empty."""
        declared = self.table.get("metadata", {}).get("requires-dev", ())
        return list(dict.fromkeys([*declared, *self.table.get("dev-dependencies", ())]))

    @property
    def filenames(self) -> list[str]:
        """The names of its wheels."""
        return list(map(_name_of, self.table.get("wheels", ())))

    @property
    def hashes(self) -> dict[tuple[str, str], str]:
        """If it is a release, the digest of each of its files, by name and kind of hash."""
        found = {}
        for file in _files_in(self.table) if self.pin.index else ():
            kind, _, digest = file.get("hash", "").partition(":")
            found[_name_of(file), kind] = digest
        return found

    @cached_property
    def revision(self) -> str | None:
        """The branch, tag or commit that was asked for, if it comes from a repository."""
        url = self.table["source"].get("git")
        query = parse_qs(urlsplit(url).query) if url else {}
        asked = (query[key][0] for key in ("rev", "tag", "branch") if key in query)
        return next(asked, "HEAD") if url else None

    def edges_of(self, extras: Iterable[str], groups: Iterable[str] = ()) -> list[Any]:
        """Its own dependencies, and those of some extras and groups."""
        edges = list(self.table.get("dependencies", ()))
        for key, names in (("optional-dependencies", extras), ("dev-dependencies", groups)):
            for name in names:
                edges += self.table.get(key, {}).get(name, ())
        return edges


class UvLock:
    """The content of one uv.lock."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.file = file
        self.document = document = parse_toml(text, file)
        if document.get("version", _VERSION) != _VERSION:
            raise InputError(
                f"{file} is in version {document['version']} of uv's format, "
                f"and this lockmatrix reads {_VERSION}",
                hint="upgrade lockmatrix",
            )
        self.requires_python = SpecifierSet(document["requires-python"])
        #: The markers of `[tool.uv] environments`. Empty if it serves every platform.
        self.environments: list[str] = document.get("supported-markers", [])
        self.conflicts = [list(map(_part_of, each)) for each in document.get("conflicts", ())]
        self.manifest: Mapping[str, Any] = document.get("manifest", {})
        lines = lines_below(text, "[[package]]")
        self.packages = [
            Package(_pin_of(table, Location(file, next(lines, None))), table)
            for table in document.get("package", ())
        ]
        self._by_name = defaultdict(list)
        for package in self.packages:
            self._by_name[package.pin.name].append(package)

    @cached_property
    def members(self) -> list[Package]:
        """The workspace's own projects, the one beside the lock first."""
        own = posixpath.dirname(self.file) or "."
        listed = self.manifest.get("members", ())
        members = [
            p for p in self.packages if p.folder == own or (p.folder and p.pin.name in listed)
        ]
        return sorted(members, key=lambda package: package.folder != own)

    @cached_property
    def dependents(self) -> Mapping[str, list[tuple[str, str]]]:
        """By name, each package that needs it, or has an extra that does; and the marker."""
        found = defaultdict(list)
        for package in self.packages:
            for edge in package.edges_of(package.extras):
                found[edge["name"]].append((package.pin.name, edge.get("marker", "")))
        return found

    def package_at(self, edge: Mapping[str, Any]) -> Package:
        """The package that a dependency means. It gives a version only where there are several."""
        for package in self._by_name.get(edge["name"], ()):
            if all(
                package.table.get(key) == edge[key] for key in edge.keys() & {"version", "source"}
            ):
                return package
        raise ValueError(f"`{edge['name']}` is needed, and has no `[[package]]`")

    def pyproject_of(self, package: Package | None) -> str:
        """The pyproject.toml of a package in a folder, or else the one beside the lock."""
        folder = (package and package.folder) or posixpath.dirname(self.file)
        return posixpath.normpath(posixpath.join(folder, "pyproject.toml"))


@lru_cache(maxsize=8)  # every target that is a view of the file reads it
def parse_uv_lock(text: str, file: str) -> UvLock:
    """Read a uv.lock. Raises InputError if it is not one."""
    with reading(file):
        return UvLock(text, file)


def pins_in(text: str | None, file: str) -> list[Pin]:
    """Every package in a text of a uv.lock, for whichever platform or extra."""
    return [package.pin for package in parse_uv_lock(text, file).packages] if text else []


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Turn whatever a malformed uv.lock causes into an InputError."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{file} is not a valid uv.lock: {cause.splitlines()[0]}",
            hint="restore it from git, or delete it and run `uv lock`",
        ) from error


def _part_of(item: Mapping[str, str]) -> Part:
    for kind in ("extra", "group"):
        if kind in item:
            return Part(item["package"], kind, item[kind])
    return Part(item["package"])


def _files_in(table: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [*table.get("wheels", ()), *([table["sdist"]] if "sdist" in table else ())]


def _name_of(file: Mapping[str, str]) -> str:
    return filename_in(file.get("url") or file.get("path") or file["filename"])


def _pin_of(table: Mapping[str, Any], location: Location) -> Pin:
    folder, place = posixpath.dirname(location.file), table["source"]
    files = _files_in(table)
    hashes = {file["hash"] for file in files if "hash" in file}
    is_release = "registry" in place
    return Pin(
        str(table["name"]),
        Version(table["version"]) if is_release else None,
        None if is_release else _source_of(place, folder),
        editable="editable" in place,
        hashes=tuple(sorted(hashes)),
        unhashed=tuple(_name_of(file) for file in files if hashes and "hash" not in file),
        index=index_from(folder, place["registry"]) if is_release else None,
        location=location,
    )


def _source_of(place: Mapping[str, str], folder: str) -> Source:
    if "git" in place:
        url = urlsplit(place["git"])
        inner = parse_qs(url.query).get("subdirectory")
        address = url._replace(query="", fragment="").geturl()
        return Repository(
            "git", address, url.fragment, f"#subdirectory={inner[0]}" if inner else ""
        )
    if "url" in place:
        inner_folder = f"#subdirectory={place['subdirectory']}" if "subdirectory" in place else ""
        return Url(place["url"] + inner_folder)
    for kind in ("path", *_FOLDERS):
        if kind in place:
            return path_from(folder, place[kind])
    raise ValueError(f"a package's source is of an unknown kind: {', '.join(place)}")


def without_young_files(text: str, old: str, cutoff: datetime) -> str:
    """The text with its old files for each release that has gained one since the cutoff."""

    def release_of(block: str) -> tuple[str, ...]:
        return tuple(block.splitlines()[:3])  # its name, version and source

    files = re.compile(r"^(?:sdist = .*\n|wheels = \[\n(?: .*\n)*\]\n)+", re.MULTILINE)
    before = {release_of(block): files.search(block) for block in old.split("[[package]]\n")}
    blocks = text.split("[[package]]\n")
    for number, block in enumerate(blocks):
        then, now = before.get(release_of(block)), files.search(block)
        if then and now:
            added = "\n".join(set(now[0].splitlines()) - set(then[0].splitlines()))
            dates = map(datetime.fromisoformat, re.findall(r'upload-time = "(.+?)"', added))
            if any(date > cutoff for date in dates):
                blocks[number] = block.replace(now[0], then[0])
    return "[[package]]\n".join(blocks)
