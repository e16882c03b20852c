"""A configuration to be written, and its text."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import tomlkit

from lockmatrix.formats.config import DEFAULTS

_PATH_KEYS = ("inputs", "output", "constraints", "overrides", "runtime")
_SHARED_KEYS = (
    *("accelerator", "python", "platform", "inputs", "output", "hashes", "constraints"),
    *("overrides", "extra-indexes", "index-strategy", "exclude", "omit"),
)
_COMMENTS = {
    "same-version": "one version on every target",
    "require-wheels": "never built from source",
    "cooldown": "`refresh` takes no release that is younger",
    "runtime": "not locked here, but must install beside the lock",
    "exclude": "never resolved",
    "omit": "resolved, but left out of the lock",
    "no-deps": "only the inputs' own lines are locked",
}


@dataclass
class Proposal:
    targets: dict[str, dict[str, Any]]
    #: Keys that belong to no target.
    top: dict[str, Any] = field(default_factory=dict)
    #: What the user should know, or do next.
    notes: list[str] = field(default_factory=list)
    #: Other files to create, by path.
    files: dict[str, str] = field(default_factory=dict)

    def text(self) -> str:
        tables = {name: _templated(name, table) for name, table in self.targets.items()}
        shared = _shared(list(tables.values()))
        top = {key: value for key, value in self.top.items() if key != "cargo" and value}
        lines = ["# A key up here is the default for every target. {target} expands in paths."]
        lines += [_line(key, value) for key, value in (shared | top).items()]
        for name, table in tables.items():
            lines += ["", f"[targets.{tomlkit.key(name).as_string()}]"]
            lines += [_line(key, value) for key, value in table.items() if shared.get(key) != value]
        for crate in self.top.get("cargo", ()):
            lines += ["", "[[cargo]]  # this crate must track the locked release"]
            lines += [_line(key, value) for key, value in crate.items()]
        return "\n".join(lines) + "\n"


def _templated(name: str, table: dict[str, Any]) -> dict[str, Any]:
    def template(path: str) -> str:
        return path.replace(f"/{name}.", "/{target}.")

    table = {"python": DEFAULTS["python"], "platform": DEFAULTS["platform"], **table}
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
            shared |= {key: usual} if counts[repr(usual)] > 1 or len(tables) == 1 else {}
    return shared


def _line(key: str, value: Any) -> str:
    comment = _COMMENTS.get(key, "")
    if isinstance(value, dict):
        comment = "the environment supplies it" if "provided" in value else "PyTorch's index"
        text = "{ " + ", ".join(_line(*pair) for pair in value.items()) + " }"
    else:
        text = tomlkit.item(value).as_string()
    return f"{key} = {text}" + (f"  # {comment}" if comment else "")
