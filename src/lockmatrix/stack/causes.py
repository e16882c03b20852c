"""Read from an error's text which module lacks what. The probes and the tool both use it."""

from __future__ import annotations

import re
from dataclasses import dataclass

_NO_NAME = re.compile(r"cannot import name '?(\w+)'? from '([\w.]+)'")
_NO_ATTRIBUTE = re.compile(r"(?<!initialized )module '?([\w.]+)'? has no attribute '?(\w+)")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_FOLDER_IN_QUOTES = r"(?<=['\"])(?:[A-Za-z]:)?[/\\][^'\"]*[/\\]"
_VARYING = re.compile(rf"{_FOLDER_IN_QUOTES}| ?\(?(?<![\w.':/])(?:[A-Za-z]:)?[/\\]\S+|0x[0-9a-f]+")

#: By module, the package that has or had it. Every environment once did, so few ask for it.
DROPPED_MODULES = dict.fromkeys(("pkg_resources", "setuptools", "distutils"), "setuptools")


@dataclass(frozen=True)
class Missing:
    """A name that a module lacks. A top-level module is a name of no module."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.module else self.name


def missing_in(line: str) -> Missing | None:
    """What one line of an error says is missing, if it says so in Python's own words."""
    if match := _NO_NAME.search(line):
        return Missing(match[2], match[1])
    if match := _NO_ATTRIBUTE.search(line):
        return Missing(match[1], match[2])
    if match := _NO_MODULE.search(line):
        module, _, name = match[1].rpartition(".")
        return Missing(module, name)
    return None


def without_paths(line: str) -> str:
    """An error's line without the paths and addresses, which differ from run to run."""
    return _VARYING.sub("", line).strip()
