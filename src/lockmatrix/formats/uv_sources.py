"""`[tool.uv.sources]`: where a uv project takes a requirement from."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Repository, Source, Url, index_from, path_from
from lockmatrix.system.files import Files, relative_to


class Sources:
    """The sources that hold in one pyproject.toml: its own, and then its workspace's."""

    def __init__(self, files: Files, file: str) -> None:
        self._files = files
        #: Each `[tool.uv]` table, by the folder that its paths start from.
        self._tables = {posixpath.dirname(file): self._uv_table(file)}
        inherits = True
        for folder in _folders_above(files.root, file):
            if self._workspace():
                break
            above = posixpath.join(folder, "pyproject.toml")
            table = self._uv_table(above)
            if posixpath.dirname(file) in member_folders(files.root, folder, table):
                self._tables[folder] = table if inherits else self._only_members(folder, table)
            # uv takes sources from the nearest pyproject.toml above, and from no other.
            inherits = inherits and not files.exists(above)

    def applied_to(self, demand: Demand, target: Target, listed_in: str) -> Demand:
        """The demand with the source or the index that it has on the target, if any.

        `listed_in` is the extra or group that has the line. A source may be for one alone.
        """
        if demand.source or demand.name not in self._names:
            return demand
        for folder, entry in self._entries(demand.name, target):
            if not _applies(entry, target, listed_in):
                continue
            if "index" in entry:
                return replace(demand, index=self._index_named(entry["index"]))
            source = self._source_of(demand.name, folder, entry)
            is_editable = entry.get("editable", bool(entry.get("workspace")))
            return replace(demand, source=source, editable=is_editable, specifier=SpecifierSet())
        return demand

    @cached_property
    def _names(self) -> set[str]:
        tables = (table.get("sources", ()) for table in self._tables.values())
        return {canonicalize_name(name) for table in tables for name in table}

    def _uv_table(self, file: str) -> Mapping[str, Any]:
        table: Mapping[str, Any] = self._document(file).get("tool", {}).get("uv", {})
        return table

    def _document(self, file: str) -> dict[str, Any]:
        return parse_toml(self._files.text(file) or "", file)

    def _workspace(self) -> list[str]:
        """The folder of the workspace's root, if one has been found."""
        return [folder for folder, table in self._tables.items() if "workspace" in table]

    def _members(self, top: str, table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """The name and the folder of each project in the workspace whose root is `top`."""
        for folder in (top, *member_folders(self._files.root, top, table)):
            project = self._document(posixpath.join(folder, "pyproject.toml")).get("project", {})
            yield canonicalize_name(project.get("name", "")), folder

    def _only_members(self, top: str, table: Mapping[str, Any]) -> Mapping[str, Any]:
        """A workspace's table with its members as the only sources. They need no inheriting."""
        sources = {name: {"workspace": True} for name, _ in self._members(top, table)}
        return {"workspace": table["workspace"], "sources": sources}

    def _entries(self, name: str, target: Target) -> list[tuple[str, Mapping[str, Any]]]:
        for table in (target.uv_settings, *self._tables.values()):
            ignored = [canonicalize_name(each) for each in table.get("no-sources-package", ())]
            if table.get("no-sources") or name in ignored:
                return []
        for folder, table in self._tables.items():
            for key, value in table.get("sources", {}).items():
                if canonicalize_name(key) == name:
                    entries = value if isinstance(value, list) else [value]
                    return [(folder, entry) for entry in entries]
        return []

    def _index_named(self, name: str) -> str:
        for folder, table in self._tables.items():
            for index in table.get("index", ()):
                if index.get("name") == name:
                    return index_from(folder, index["url"])
        raise ValueError(f"`tool.uv.sources` names the index `{name}`, which is not declared")

    def _source_of(self, name: str, folder: str, entry: Mapping[str, Any]) -> Source:
        inner = f"#subdirectory={entry['subdirectory']}" if "subdirectory" in entry else ""
        if "git" in entry:
            revision = entry.get("rev") or entry.get("tag") or entry.get("branch")
            return Repository("git", entry["git"].removeprefix("git+"), revision, inner)
        if "url" in entry:
            return Url(entry["url"] + inner)
        if "path" in entry:
            return path_from(folder, entry["path"])
        for top in self._workspace():
            for member, member_folder in self._members(top, self._tables[top]):
                if member == name:
                    return path_from("", member_folder)
        # It may be a submodule that is not checked out. Only resolving needs its files.
        return path_from(folder, name)


def _folders_above(root: Path, file: str) -> Iterator[str]:
    """The folders around a file's own, innermost first. The root is the last, if it is one."""
    own = Path(os.path.normpath(root / file)).parent
    if own == root:
        return
    for folder in own.parents:
        if folder == root:
            yield ""
            return
        yield relative_to(root, folder)


def _applies(entry: Mapping[str, Any], target: Target, listed_in: str) -> bool:
    only_in = entry.get("extra") or entry.get("group")
    if only_in and canonicalize_name(only_in) != listed_in:
        return False
    return "marker" not in entry or target.platform.matches(Marker(entry["marker"]))


def member_folders(root: Path, folder: str, table: Mapping[str, Any]) -> list[str]:
    """The folders that a `[tool.uv]` table in `folder` lists as its workspace's members."""
    workspace = table.get("workspace", {})

    def matching(key: str) -> set[Path]:
        patterns = (each for each in workspace.get(key, ()) if posixpath.normpath(each) != ".")
        return {path for pattern in patterns for path in (root / folder).glob(pattern)}

    return [relative_to(root, path) for path in sorted(matching("members") - matching("exclude"))]
