"""A configuration to be written, and its text."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import tomlkit
from tomlkit.items import Item

from lockmatrix.formats.config import DEFAULTS

_HEADING = "A key up here is the default for every target. {target} expands in paths."
_FIRST_KEYS = ("python", "platform", "accelerator", "inputs", "output")
_PATH_KEYS = ("inputs", "output", "constraints", "overrides", "runtime")
_SHARED_KEYS = (
    *("accelerator", "python", "platform", "inputs", "output", "hashes", "resolver"),
    "constraints",
    *("overrides", "extra-indexes", "index-strategy", "exclude", "omit"),
    *("build-constraints", "extra-build-dependencies", "no-build-isolation", "no-build"),
)
_COMMENTS = {
    "same-version": "one version on every target",
    "require-wheels": "never built from source",
    "cooldown": "`refresh` takes no release that is younger",
    "runtime": "not locked here, but must install beside the lock",
    "exclude": "never resolved",
    "omit": "resolved, but left out of the lock",
    "resolver": "another tool writes this lock; it is checked, and never rewritten",
    "no-deps": "only the inputs' own lines are locked",
}


@dataclass
class Proposal:
    """The configuration that `init` suggests. `targets` has each target's table, by name."""

    targets: dict[str, dict[str, Any]]
    #: Keys that belong to no target.
    top: dict[str, Any] = field(default_factory=dict)
    #: What the user should know, or do next.
    notes: list[str] = field(default_factory=list)
    #: Other files to create, by path.
    files: dict[str, str] = field(default_factory=dict)

    def text(self) -> str:
        """The configuration as TOML, with what the targets share at the top."""
        tables = {name: _templated(name, table) for name, table in self.targets.items()}
        shared = _shared(list(tables.values()))
        top = {key: value for key, value in self.top.items() if key != "cargo" and value}
        document = tomlkit.document()
        document.add(tomlkit.comment(_HEADING))
        for key, value in (shared | top).items():
            document[key] = _commented(key, value)
        targets = tomlkit.table(is_super_table=True)
        for name, keys in tables.items():
            table = tomlkit.table()
            for key, value in keys.items():
                if shared.get(key) != value:
                    table[key] = _commented(key, value)
            targets[name] = table
        document["targets"] = targets
        if crates := self.top.get("cargo"):
            entries = tomlkit.aot()
            for crate in crates:
                entries.append(tomlkit.item(crate).comment("it must track the locked release"))
            document["cargo"] = entries
        return tomlkit.dumps(document)


def _templated(name: str, table: dict[str, Any]) -> dict[str, Any]:
    """A target's table with the defaults filled in, and `{target}` for its name in paths."""

    def template(path: str) -> str:
        return path.replace(f"/{name}.", "/{target}.")

    usual = {"python": DEFAULTS["python"], "platform": DEFAULTS["platform"]}
    table = {key: (usual | table)[key] for key in (*_FIRST_KEYS, *table) if key in usual | table}
    for key in table.keys() & _PATH_KEYS:
        paths = table[key]
        table[key] = template(paths) if isinstance(paths, str) else list(map(template, paths))
    return {key: value for key, value in table.items() if (key, value) != ("accelerator", name)}


def _shared(tables: list[dict[str, Any]]) -> dict[str, Any]:
    """For each key that every target sets, the value that most of them have."""
    shared: dict[str, Any] = {}
    for key in _SHARED_KEYS:
        if all(key in table for table in tables):
            counts = Counter(repr(table[key]) for table in tables)
            usual = max((table[key] for table in tables), key=lambda value: counts[repr(value)])
            if counts[repr(usual)] > 1 or len(tables) == 1:
                shared[key] = usual
    return shared


def _commented(key: str, value: Any) -> Item:
    """A value for one line of TOML, with a comment if its key needs one."""
    comment = _COMMENTS.get(key)
    item: Item = tomlkit.item(value)
    if key == "torch":
        comment = "the environment supplies it" if "provided" in value else "PyTorch's index"
    if isinstance(value, dict):
        item = inline = tomlkit.inline_table()
        inline.update(value)
    if comment:
        item.comment(comment)
        item.trivia.comment_ws = "  "
    return item
