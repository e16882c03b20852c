"""uv's own configuration files."""

from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import parse_toml
from lockmatrix.formats.validation import ANY_STRING, Kind, list_of, open_table_of
from lockmatrix.system.files import read_text

_STRINGS = list_of(ANY_STRING)
_INDEXES = {"index-url": ANY_STRING, "extra-index-url": _STRINGS, "find-links": _STRINGS}
#: The keys whose insides we look at. The others are for uv to judge.
_UV = open_table_of(
    {
        **_INDEXES,
        "index": list_of(open_table_of({"url": ANY_STRING, "name": ANY_STRING}, ("url",))),
        "pip": open_table_of(_INDEXES),
        "cache-dir": ANY_STRING,
        "allow-insecure-host": _STRINGS,
        "keyring-provider": ANY_STRING,
        "exclude-dependencies": list_of(Kind(lambda value, *_: value, {})),
    }
)
_PYPROJECT = open_table_of({"tool": open_table_of({"uv": _UV})})


def uv_config_in(folder: Path) -> dict[str, Any]:
    """Read uv's settings in a folder. A uv.toml's keys win over those of `[tool.uv]`."""
    config: dict[str, Any] = {}
    if (folder / "pyproject.toml").is_file():
        config |= _read(folder / "pyproject.toml", _PYPROJECT).get("tool", {}).get("uv", {})
    if (folder / "uv.toml").is_file():
        config |= read_uv_toml(folder / "uv.toml")
    return config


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
