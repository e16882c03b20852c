"""Find the settings of uv and pip that one machine has, in its variables and its files."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.uv_config import Layer, nearest_layers, read_layer
from lockmatrix.system.files import to_text
from lockmatrix.system.redaction import redact_malformed


def is_on(value: object) -> bool:
    """Whether a switch is on, in any spelling that a variable or a file may have."""
    return str(value).lower() in ("1", "true", "t", "yes", "y", "on")


def key_of(variable: str) -> tuple[str, str]:
    """The tool and the key that a variable stands for: `uv` and `no-cache` for UV_NO_CACHE."""
    tool, _, key = variable.lower().partition("_")
    return tool, key.replace("_", "-")


def variables_of(tool: str, root: Path) -> Layer:
    """The variables of `uv` or `pip`, as if they were keys of a file."""
    table = {}
    for name, value in os.environ.items():
        if name.startswith(f"{tool.upper()}_") and value:
            table[key_of(name)[1]] = value
    return Layer(_with_lists(table, tool), root, tool=tool)


def _with_lists(table: dict[str, Any], tool: str) -> dict[str, Any]:
    """The table with its indexes as a uv.toml has them."""
    if "pypi-url" in table:
        table.setdefault("index-url", table["pypi-url"])
    if "default-index" in table:
        table["default-index"] = [_entry_of(table["default-index"].strip())]
    for key in table.keys() & {"index", "extra-index-url", "find-links"}:
        separator = "," if (tool, key) == ("uv", "find-links") else None
        words = filter(None, map(str.strip, table[key].split(separator)))
        table[key] = list(map(_entry_of, words))
    return table


def _entry_of(word: str) -> dict[str, str]:
    named = re.fullmatch(r"([\w.-]+)=(.+)", word)
    return {"name": named[1], "url": named[2]} if named else {"url": word}


def uv_files(root: Path) -> list[Layer]:
    """The files that uv reads when it runs in the root, the most binding first.

    The variables that turn files off leave the project's own default index in force.
    """
    nearest = nearest_layers(root, root)
    committed = [_only_indexes(layer) for layer in nearest if layer.is_committed]
    if explicit := os.environ.get("UV_CONFIG_FILE"):
        return [*filter(None, [read_layer(root, Path(explicit).absolute())]), *committed]
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return committed
    user, *system = (folder / "uv" / "uv.toml" for folder in _config_folders())
    if is_on(os.environ.get("UV_NO_SYSTEM_CONFIG")):
        system = []
    paths = [*filter(Path.is_file, [user]), *[path for path in system if path.is_file()][:1]]
    return [*nearest, *filter(None, (read_layer(root, path) for path in dict.fromkeys(paths)))]


def _only_indexes(layer: Layer) -> Layer:
    table = {key: value for key, value in layer.settings.items() if key in ("index", "index-url")}
    return replace(layer, table=table)


def pip_files(root: Path) -> list[Layer]:
    """The sections that `pip install` reads, the most binding first."""
    explicit = os.environ.get("PIP_CONFIG_FILE", "")
    if explicit == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    user, *system = (folder / "pip" for folder in _config_folders())
    folders = [Path(os.environ.get("VIRTUAL_ENV") or sys.prefix), user, Path.home() / ".pip"]
    if sys.platform == "darwin":
        folders.insert(1, Path.home() / "Library" / "Application Support" / "pip")
    paths = [Path(explicit), *(folder / name for folder in (*folders, Path("/etc"), *system))]
    sections: dict[str, list[Layer]] = {"install": [], "global": []}
    for path in dict.fromkeys(paths):
        parser = configparser.RawConfigParser()
        try:
            with suppress(OSError):  # as pip passes over a file that it cannot open
                parser.read_string(to_text(path.read_bytes()), str(path))
        except configparser.Error as error:
            message = redact_malformed(f"cannot read pip's configuration: {error}")
            raise InputError(message) from error
        for section in filter(parser.has_section, sections):
            items = parser.items(section)
            table = {key.lstrip("-").replace("_", "-"): value for key, value in items if value}
            sections[section].append(Layer(_with_lists(table, "pip"), root, str(path), "pip"))
    return [*sections["install"], *sections["global"]]


def _config_folders() -> Iterator[Path]:
    """The user's folder, and then the system's."""
    if sys.platform == "win32":
        yield from (Path(os.environ.get(name, "")) for name in ("APPDATA", "PROGRAMDATA"))
        return
    yield Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    yield from map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
    yield Path("/etc")
