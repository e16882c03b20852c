"""Read schemas in the JSON Schema Test Suite's format, and the record of their wrong cases."""

import glob
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.json_files import raise_problems, read_document, read_json
from lockmatrix.formats.validation import (
    ANY_STRING,
    BOOLEAN,
    Kind,
    list_of,
    mapping_of,
    of_types,
    one_of,
    open_table_of,
    string,
)
from lockmatrix.model.conformance import RECORD_FILE, Example, Record, Schema, Wrong
from lockmatrix.system.files import UNREADABLE, line_of, read_text, relative_to

_FORMAT_HINT = (
    'write a list of {"description": …, "schema": …, '
    '"tests": [{"description": …, "data": …, "valid": true}]}'
)
_RECORD_HINT = "restore it, or delete it and run `lockmatrix verify --record`"


@dataclass(frozen=True)
class _Number:
    """A fraction as the file spells it. A back end may take 0.00001, and not Python's 1e-05."""

    text: str


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no number")


def _read_example(value: Any, key: str, problems: list[str]) -> Any:
    """Check an example. Its `data` must be there, and may be anything, even null."""
    if isinstance(value, dict) and "data" not in value:
        problems.append(f"{key}.data: is required")
    fields = {"description": ANY_STRING, "valid": BOOLEAN}
    return open_table_of(fields, tuple(fields)).read(value, key, problems)


_SCHEMA = {
    "description": ANY_STRING,
    "schema": of_types("an object, true or false", dict, bool),
    "tests": list_of(Kind(_read_example, {})),
}
_SCHEMAS = list_of(open_table_of(_SCHEMA, tuple(_SCHEMA)))
_WRONG_CASES = mapping_of(ANY_STRING, mapping_of(ANY_STRING, one_of(get_args(Wrong))))
_VERSION = string(lambda text: str(Version(text)))
_RECORD = open_table_of(
    {"wrong": mapping_of(ANY_STRING, mapping_of(_VERSION, _WRONG_CASES))}, ("wrong",)
)


def read_schemas(root: Path, patterns: Sequence[str]) -> list[Schema]:
    """The schemas in every file that the patterns match. Raises InputError if one matches none."""
    files: dict[str, None] = {}
    for pattern in patterns:
        paths = (root / name for name in glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207 - Path.glob takes hidden files, such as a Mac's `._a.json`
        names = {relative_to(root, path) for path in paths if path.is_file()} - {RECORD_FILE}
        if not names:
            raise InputError(
                f"`[engine] schemas`: no file matches `{pattern}`",
                hint="a pattern starts at the project's root, such as tests/schemas/*.json",
            )
        files |= dict.fromkeys(sorted(names))
    schemas: list[Schema] = []
    for file in files:
        try:
            schemas += _schemas_in(root, file)
        except RecursionError as error:
            raise InputError(f"{file} is nested too deeply", hint=_FORMAT_HINT) from error
    if not schemas:
        raise InputError(
            f"`[engine] schemas`: the list in {', '.join(files)} is empty", hint=_FORMAT_HINT
        )
    return schemas


def _schemas_in(root: Path, file: str) -> Iterator[Schema]:
    if line := line_of(read_text(root, file), UNREADABLE):
        raise InputError(f"{file}:{line}: is not valid UTF-8", hint="save the file as UTF-8")
    entries = read_json(root, file, _FORMAT_HINT, parse_float=_Number, parse_constant=_refuse)
    problems: list[str] = []
    _SCHEMAS.read(entries, "cases", problems)
    raise_problems(problems, f"{file} is not in the JSON Schema Test Suite's format", _FORMAT_HINT)
    names: set[str] = set()
    for entry in entries:
        name = _unique(entry["description"], names)
        examples = []
        for test in entry["tests"]:
            example = _unique(f"{name} / {test['description']}", names)
            examples.append(Example(example, _as_text(test["data"]), test["valid"]))
        yield Schema(file, name, _as_text(entry["schema"]), tuple(examples))


def _unique(description: str, taken: set[str]) -> str:
    """A name on one line that is not yet taken, and now is: a second `a` is `a (2)`."""
    name = first = " ".join(description.encode(errors="backslashreplace").decode().split())
    count = 1
    while name in taken:
        count += 1
        name = f"{first} ({count})"
    taken.add(name)
    return name


def _as_text(value: Any) -> str:
    """A value on one line, as a model would write it. Keys and numbers stay as in the file."""
    if isinstance(value, dict):
        members = [f"{_as_text(key)}: {_as_text(item)}" for key, item in value.items()]
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join([_as_text(item) for item in value])}]"
    return value.text if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def read_wrong_cases(root: Path) -> Record:
    """The wrong cases that the project has recorded. Empty if it has no record."""
    if not (root / RECORD_FILE).exists():
        return {}
    problems: list[str] = []
    document = _RECORD.read(read_document(root, RECORD_FILE, _RECORD_HINT), "", problems)
    raise_problems(problems, f"{RECORD_FILE} is not a record of wrong cases", _RECORD_HINT)
    record: Record = document["wrong"]
    return record


def record_text(record: Record) -> str:
    """The record's file, with a line for each case, in an order that makes small diffs."""
    document = {"schema": 1, "wrong": record}
    return json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
