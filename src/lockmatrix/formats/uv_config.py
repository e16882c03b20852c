"""uv's own configuration files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import parse_toml
from lockmatrix.formats.validation import (
    ANY_STRING,
    BOOLEAN,
    Kind,
    list_of,
    mapping_of,
    open_table_of,
)
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Options
from lockmatrix.model.sources import index_from
from lockmatrix.system.files import read_text

_STRINGS = list_of(ANY_STRING)
_ENTRIES = list_of(Kind(lambda value, *_: value, {}))
#: These may also stand under `pip`.
_SHARED = {
    "index-url": ANY_STRING,
    **dict.fromkeys(("extra-index-url", "find-links", "only-binary"), _STRINGS),
    **dict.fromkeys(("no-build", "no-build-isolation"), BOOLEAN),
    **dict.fromkeys(("no-build-package", "no-build-isolation-package"), _STRINGS),
    "extra-build-variables": mapping_of(ANY_STRING, mapping_of(ANY_STRING, ANY_STRING)),
}
#: The keys whose insides we look at. The others are for uv to judge.
_UV = open_table_of(
    {
        **_SHARED,
        "index": list_of(open_table_of({"url": ANY_STRING, "name": ANY_STRING}, ("url",))),
        "pip": open_table_of(_SHARED),
        "cache-dir": ANY_STRING,
        "allow-insecure-host": _STRINGS,
        "keyring-provider": ANY_STRING,
        "dependency-metadata": list_of(open_table_of({"name": ANY_STRING}, ("name",))),
        "exclude-dependencies": _ENTRIES,
        "build-constraint-dependencies": _ENTRIES,
    }
)
_SHAPING_A_VIEW = (
    *("dependency-metadata", "prerelease", "index-strategy", "config-settings"),
    *("no-binary", "no-binary-package"),
)
_PYPROJECT = open_table_of({"tool": open_table_of({"uv": _UV})})


def uv_config_in(folder: Path) -> dict[str, Any]:
    """Read uv's settings in a folder. A uv.toml's keys win over those of `[tool.uv]`."""
    config: dict[str, Any] = {}
    if (folder / "pyproject.toml").is_file():
        config |= uv_table_of(folder / "pyproject.toml")
    if (folder / "uv.toml").is_file():
        config |= read_uv_toml(folder / "uv.toml")
    return config


def uv_table_of(pyproject: Path) -> dict[str, Any]:
    """Read `[tool.uv]`. Raises InputError if a key that we use has the wrong kind of value."""
    table: dict[str, Any] = _read(pyproject, _PYPROJECT).get("tool", {}).get("uv", {})
    return table


def read_uv_toml(path: Path) -> dict[str, Any]:
    """Read a uv.toml. Raises InputError if a key that we use has the wrong kind of value."""
    return _read(path, _UV)


def _read(path: Path, kind: Kind) -> dict[str, Any]:
    document = parse_toml(read_text(path.parent, path.name), str(path))
    problems: list[str] = []
    kind.read(document, "", problems)
    if problems:
        raise InputError("\n  ".join([f"{path} has settings that uv would refuse", *problems]))
    return document


def index_options(root: Path, folder: str) -> Options:
    """The indexes that a uv project offers every package, as a requirements file names them."""
    options = index_options_in(uv_config_in(root / folder))
    return tuple((option, index_from(folder, place)) for option, place in options)


def index_options_in(config: Mapping[str, Any]) -> Options:
    """The same for a table of uv's settings, with each path as it is written there."""
    options = [("--find-links", place) for place in config.get("find-links", ())]
    for index in config.get("index", ()):
        if index.get("explicit"):
            continue
        if index.get("format") == "flat":
            options.append(("--find-links", index["url"]))
        else:
            option = "--index-url" if index.get("default") else "--extra-index-url"
            options.append((option, index["url"]))
    options += [("--extra-index-url", url) for url in config.get("extra-index-url", ())]
    if url := config.get("index-url"):
        options.insert(0, ("--index-url", url))
    return tuple(options)


def omits_met_constraints(folder: Path) -> bool:
    """Whether uv is set to keep out of its lock the constraints that changed nothing."""
    features = uv_config_in(folder).get("preview-features")
    listed = features if isinstance(features, list) else []
    from_environment = os.environ.get("UV_PREVIEW_FEATURES", "").replace(",", " ").split()
    return "resolution-inputs" in (*listed, *from_environment)


def settings_of_view(root: Path, target: Target) -> dict[str, Any]:
    """The project's uv settings that also hold when a view of its lock is tried or installed."""
    if not target.is_view:
        return {}
    config = uv_config_in(root / target.lock_folder)
    return {key: config[key] for key in _SHAPING_A_VIEW if key in config}
