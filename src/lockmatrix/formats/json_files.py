"""Read JSON files, and report what is wrong with them."""

import json
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.system.files import read_text

_MOST_PROBLEMS = 10


def read_json(directory: Path, file: str, hint: str, **hooks: Any) -> Any:
    """Read a JSON file, with any of `json.loads`'s hooks. Raises InputError if it is not valid."""
    try:
        return json.loads(read_text(directory, file), **hooks)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise InputError(f"{file}:{line}: not valid JSON: {cause}", hint=hint) from error


def read_document(directory: Path, file: str, hint: str) -> dict[str, Any]:
    """Read a JSON object that lockmatrix wrote. Raises InputError unless it is in our schema."""
    document = read_json(directory, file, hint)
    if not isinstance(document, dict) or "schema" not in document:
        raise InputError(f'{file} is not from lockmatrix: it has no "schema"', hint=hint)
    if document["schema"] != 1:
        raise InputError(
            f"{file} has schema {document['schema']!r:.20}, and this lockmatrix reads schema 1",
            hint="use the same lockmatrix on every machine",
        )
    return document


def raise_problems(problems: list[str], heading: str, hint: str) -> None:
    """Raise InputError with the first few of a JSON file's problems, if it has any."""
    if problems:
        listed = "".join(f"\n  {problem:.200}" for problem in problems[:_MOST_PROBLEMS])
        raise InputError(f"{heading}{listed}", hint=hint)
