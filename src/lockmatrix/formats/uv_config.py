"""uv's own configuration files."""

from pathlib import Path
from typing import Any

from lockmatrix.formats.text import parse_toml, read_text


def uv_config_in(folder: Path) -> dict[str, Any]:
    """A uv.toml's keys win over those of `[tool.uv]` beside it."""
    config: dict[str, Any] = {}
    if (folder / "pyproject.toml").is_file():
        config |= read_toml(folder / "pyproject.toml").get("tool", {}).get("uv", {})
    if (folder / "uv.toml").is_file():
        config |= read_toml(folder / "uv.toml")
    return config


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path.parent, path.name), str(path))
