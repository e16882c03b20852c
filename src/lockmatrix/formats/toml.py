"""Read and write TOML."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

from lockmatrix.errors import InputError


def parse_toml(text: str, file: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        position = re.search(r"at line (\d+)", str(error))
        line = position[1] if position else len(text.splitlines())
        raise InputError(f"{file}:{line}: not valid TOML: {error}") from error


def toml_text(document: Mapping[str, Any]) -> str:
    import tomlkit

    return tomlkit.dumps(document)
