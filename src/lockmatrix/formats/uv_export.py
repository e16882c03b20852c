"""Ask uv which packages of a uv.lock belong to some members, extras and groups."""

import os
import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import rtoml
from uv import find_uv_bin

from lockmatrix.formats.uv_lock import Package, UvLock
from lockmatrix.system import process
from lockmatrix.system.staging import staging

_EXPORT = "export --frozen --offline --no-cache --no-config --color=never"
_PLAINLY = "--no-default-groups --no-hashes --no-header --preview-features=lock-without-metadata"
#: A member by its folder, or another package by its number; its marker; and its `# via` comment.
_ENTRY = re.compile(r"(?:-e )?(?:[\w.-]+==(\d+)|(\S+))(?: ; (.*))?((?:\n.*)*)")


class ConflictingPartsError(Exception):
    """Parts of a selection conflict. The text names them."""


@dataclass(frozen=True, eq=False)
class Exported:
    """A package of a selection."""

    package: Package
    #: Where it is installed. Empty for everywhere.
    marker: str
    #: The names of packages that need it on some platform.
    via: frozenset[str]


@lru_cache(maxsize=64)  # views for other platforms and Pythons share an answer
def export(whole: UvLock, options: tuple[str, ...]) -> list[Exported]:
    """What `uv export` lists under these options. Raises ConflictingPartsError, or ValueError."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    with staging(_workspace_of(whole)) as folder:
        command = [find_uv_bin(), *_EXPORT.split(), *_PLAINLY.split(), *options]
        done = process.run(command, cwd=folder, env=env)
    if done.returncode:
        cause = " ".join(done.stderr.partition("error: ")[2].split()) or done.ending
        raise ConflictingPartsError(cause) if "conflict" in cause else ValueError(cause)
    return [_exported(whole, entry) for entry in re.split(r"\n(?! )", done.stdout) if entry]


@lru_cache(maxsize=50_000)  # selections share most of their entries
def _exported(whole: UvLock, entry: str) -> Exported:
    match = _ENTRY.fullmatch(entry)
    assert match is not None
    number, path, marker, via = match.groups("")
    if number:
        return Exported(whole.packages[int(number)], marker, frozenset(via.split()))
    members = {_folder_of(whole, member): member for member in whole.members}
    return Exported(members[posixpath.normpath(path)], marker, frozenset(via.split()))


def _folder_of(whole: UvLock, member: Package) -> str:
    is_root = whole.pyproject_of(member) == whole.pyproject_of(None)
    return "." if is_root else f"members/{whole.members.index(member)}"


@lru_cache(maxsize=8)
def _workspace_of(whole: UvLock) -> dict[str, str]:
    """The files of a workspace that has the lock's members and groups, and nothing to build."""
    groups = whole.manifest.get("dependency-groups", ())
    root: dict[str, Any] = {"dependency-groups": {name: [] for name in groups}}
    documents = {"./pyproject.toml": root}
    for member in whole.members:
        documents[f"{_folder_of(whole, member)}/pyproject.toml"] = {
            "project": {"name": member.pin.name, "version": "0"},
            "dependency-groups": {name: [] for name in member.groups},
        }
    documents["./pyproject.toml"]["tool"] = {"uv": {"workspace": {"members": ["members/*"]}}}
    documents["uv.lock"] = _graph_of(whole)
    return {file: rtoml.dumps(document) for file, document in documents.items()}


def _graph_of(whole: UvLock) -> dict[str, Any]:
    """The lock without its files, and with each package's number for a version.

    uv reads that far sooner, and its answer tells apart two builds that have one version.
    """
    keys: dict[Package, dict[str, Any]] = {}
    for number, package in enumerate(whole.packages):
        keys[package] = {"version": str(number), "source": {"registry": "index"}}
    for member in whole.members:
        keys[member]["source"] = {"editable": _folder_of(whole, member)}

    def renamed(edges: list[dict[str, Any]]) -> list[dict[str, Any]]:
        found = [(edge, keys[whole.package_at(edge)]) for edge in edges]
        return [edge | key if edge.keys() & key else edge for edge, key in found]

    tables = []
    for package in whole.packages:
        table = {key: package.table[key] for key in package.table if key not in ("sdist", "wheels")}
        table["dependencies"] = renamed(table.get("dependencies", []))
        for key in table.keys() & {"optional-dependencies", "dev-dependencies"}:
            table[key] = {name: renamed(edges) for name, edges in table[key].items()}
        tables.append(table | keys[package])
    return {**whole.document, "package": tables}
