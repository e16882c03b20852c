"""Read and write TOML."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import rtoml

from lockmatrix.errors import InputError
from lockmatrix.system.files import line_of


@lru_cache(maxsize=16)  # every target reads pyproject.toml
def parse_toml(text: str, file: str) -> dict[str, Any]:
    """Parse a file's text. An error names the file and the line. Do not change the result."""
    try:
        return rtoml.loads(text)
    except rtoml.TomlParsingError as error:
        position = re.search(r"at line (\d+)", str(error))
        line = position[1] if position else len(text.splitlines())
        cause = (
            str(error).strip().rpartition("\n")[2]
        )  # not the quoted line, which may hold a login
        raise InputError(f"{file}:{line}: not valid TOML: {cause}") from error


def toml_text(document: Mapping[str, Any]) -> str:
    """A document as TOML."""
    import tomlkit  # slow to import, and `check` writes nothing

    return tomlkit.dumps(document)


def line_of_string(text: str, value: str, after: str = "") -> int | None:
    """The first line past `after` on which a string stands, since the parser gives no positions."""
    for spelling in (json.dumps(value, ensure_ascii=False), f"'{value}'", value):
        if line := line_of(text, after, spelling):
            return line
    return None


def lines_below(text: str, heading: str) -> Iterator[int]:
    """The line below each of an array's headings, where a lock has a package's name."""
    line = 1
    for before in f"\n{text}".split(f"\n{heading}")[:-1]:
        line += before.count("\n") + 1
        yield line
