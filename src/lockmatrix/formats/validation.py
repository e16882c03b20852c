"""Validate TOML values, gathering every problem along with its dotted key."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any

from lockmatrix.errors import did_you_mean
from lockmatrix.system.files import UNREADABLE


@dataclass(frozen=True)
class Kind:
    """A kind of value: how to read it, and the same as JSON Schema."""

    #: Takes the value, its key and the list of problems. Returns None for a bad value.
    read: Callable[[Any, str, list[str]], Any]
    schema: Mapping[str, Any]


def _typed(
    expected: type,
    words: str,
    schema: Mapping[str, Any],
    read: Callable[[Any, str, list[str]], Any],
) -> Kind:
    """A kind whose values have one type. A ValueError from `read` becomes a problem."""

    def checked(value: Any, key: str, problems: list[str]) -> Any:
        try:
            if not isinstance(value, expected):
                raise ValueError(f"expected {words}, found {value!r}")
            return read(value, key, problems)
        except ValueError as error:
            problems.append(f"{key}: {str(error).splitlines()[0]}")
            return None

    return Kind(checked, schema)


ANY_STRING = _typed(str, "a string in quotes", {"type": "string"}, lambda value, *_: value)
BOOLEAN = _typed(bool, "true or false", {"type": "boolean"}, lambda value, *_: value)


def of_types(words: str, *types: type, convert: Callable[[Any], Any] = lambda value: value) -> Kind:
    """A kind for JSON values of exactly these types, which `words` name in a problem."""

    def read(value: Any, key: str, problems: list[str]) -> Any:
        if type(value) in types:
            return convert(value)
        problems.append(f"{key}: expected {words}, found {value!r}")
        return None

    return Kind(read, {})


def string(convert: Callable[[str], Any] = str, **schema: Any) -> Kind:
    """A string that is not blank, passed through `convert`, which may raise ValueError."""

    def read(value: str, *_: Any) -> Any:
        if not value.strip():
            raise ValueError("must not be empty")
        if UNREADABLE in value and "pattern" in schema:
            raise ValueError("is not valid UTF-8; save the file as UTF-8")
        return convert(value)

    return _typed(str, "a string in quotes", {"type": "string", **schema}, read)


def matching(pattern: str, example: str, respell: Callable[[str], str] = str) -> Kind:
    """A string that matches a pattern in full. The example is shown when one does not."""

    def convert(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"expected something like `{example}`, found `{value}`")
        return respell(value)

    return string(convert, pattern=f"^({pattern})$")


def one_of(choices: Iterable[str]) -> Kind:
    """A string that is one of the choices."""
    known = list(choices)

    def convert(value: str) -> str:
        if value not in known:
            advice = did_you_mean(value, known) or f" (one of {', '.join(known)})"
            raise ValueError(f"`{value}` is not known{advice}")
        return value

    return string(convert, enum=known)


def list_of(item: Kind) -> Kind:
    """A list of one kind, read as a tuple without its bad items."""

    def read(values: list[Any], key: str, problems: list[str]) -> tuple[Any, ...]:
        items = (
            item.read(value, f"{key}[{index}]", problems) for index, value in enumerate(values)
        )
        return tuple(each for each in items if each is not None)

    return _typed(list, "a list", {"type": "array", "items": item.schema}, read)


def mapping_of(name: Kind, item: Kind, special: Mapping[str, Kind] = {}) -> Kind:
    """A table with keys of one kind and values of another, read without its bad entries.

    The keys in `special` have values of their own kinds.
    """

    def read(table: dict[str, Any], key: str, problems: list[str]) -> dict[str, Any]:
        found = {}
        for raw_name, raw_value in table.items():
            entry_key = f"{key}.{raw_name}"
            entry_name = name.read(raw_name, entry_key, problems)
            value = special.get(raw_name, item).read(raw_value, entry_key, problems)
            if entry_name is not None and value is not None:
                found[entry_name] = value
        return found

    schema: dict[str, Any] = {"type": "object", "additionalProperties": item.schema}
    if special:
        schema["properties"] = {key: kind.schema for key, kind in special.items()}
    return _typed(dict, "a table", schema, read)


def table_of(fields: Mapping[str, Kind], required: tuple[str, ...] = ()) -> Kind:
    """A table with known keys, each of its own kind. Any other key is a problem."""

    def read(table: dict[str, Any], key: str, problems: list[str]) -> dict[str, Any] | None:
        prefix = f"{key}." if key else ""
        found = {}
        for name, value in table.items():
            if name not in fields:
                problems.append(f"{prefix}{name}: unknown key{did_you_mean(name, fields)}")
            elif (item := fields[name].read(value, prefix + name, problems)) is not None:
                found[name] = item
        problems.extend(f"{prefix}{name}: is required" for name in required if name not in table)
        return found if found.keys() >= set(required) else None

    properties = {name: kind.schema for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required:
        schema["required"] = list(required)
    return _typed(dict, "a table", schema, read)


def open_table_of(fields: Mapping[str, Kind], required: tuple[str, ...] = ()) -> Kind:
    """Like `table_of`, but other keys are passed over, and a null is as good as no key."""
    table = table_of(fields, required)

    def read(value: Any, key: str, problems: list[str]) -> Any:
        if isinstance(value, dict):
            value = {name: value[name] for name in fields if value.get(name) is not None}
        return table.read(value, key, problems)

    return Kind(read, {**table.schema, "additionalProperties": True})


def either(usual: Kind, other_type: type | UnionType, other: Kind) -> Kind:
    """A value of the usual kind, or of another if it is written as that type."""

    def read(value: Any, key: str, problems: list[str]) -> Any:
        kind = other if isinstance(value, other_type) else usual
        return kind.read(value, key, problems)

    return Kind(read, {"anyOf": [usual.schema, other.schema]})


def boolean_or(word: str) -> Kind:
    """True, false, or one word in quotes."""

    def read(value: Any, key: str, problems: list[str]) -> Any:
        if isinstance(value, bool) or value == word:
            return value
        problems.append(f'{key}: expected true or false, or "{word}", found {value!r}')
        return None

    return Kind(read, {"enum": [True, False, word]})
