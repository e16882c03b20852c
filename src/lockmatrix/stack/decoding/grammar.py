"""Grammars as plain, hashable descriptions. Making one needs no xgrammar."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from lockmatrix.stack.decoding.errors import GrammarError, UnsupportedError

_EBNF_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\"} | {
    code: f"\\u{code:04x}" for code in (*range(0x20), 0x7F)
}
#: The keywords of JSON Schema that xgrammar drops without an error.
_IGNORED = ("contains", "dependentRequired", "dependentSchemas", "if", "not", "uniqueItems")
#: The keywords whose keys are the user's names, and those whose values are data.
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_DATA = ("const", "enum", "default", "examples")
#: xgrammar cannot count this far, and no output is so long.
_NO_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Grammar:
    """The outputs that a request may produce, as source text. Build one with a class method."""

    kind: Literal["json_schema", "regex", "ebnf", "structural_tag"]
    source: str
    #: For a JSON schema: any whitespace between tokens, rather than `json.dumps`'s spacing.
    any_whitespace: bool = False

    @classmethod
    def json_schema(
        cls, schema: Mapping[str, Any] | str, *, any_whitespace: bool = False
    ) -> Grammar:
        """The output is JSON that satisfies `schema`, which is a mapping or JSON text.

        Properties come in the schema's order. The text is spaced as by `json.dumps`, unless
        `any_whitespace` is set.

        A string under `minLength` or `maxLength` has no escapes, and so no quote or line break.

        Raises UnsupportedError for a keyword that xgrammar would ignore, such as `uniqueItems`, or
        a length beside a `pattern` or `format`.
        """
        source = _as_json(schema, "JSON schema", is_schema=True)
        return cls("json_schema", source, any_whitespace)

    @classmethod
    def regex(cls, pattern: str) -> Grammar:
        """The whole output matches `pattern`."""
        return cls("regex", pattern)

    @classmethod
    def ebnf(cls, rules: str) -> Grammar:
        """The output follows `rules`, in xgrammar's EBNF dialect, starting from `root`."""
        return cls("ebnf", rules)

    @classmethod
    def choice(cls, options: Iterable[str]) -> Grammar:
        """The output is exactly one of `options`."""
        if isinstance(options, str):
            raise GrammarError(f"a choice takes a list of strings, not the one string {options!r}")
        literals = []
        for option in options:
            if not isinstance(option, str):
                raise GrammarError(f"each option of a choice must be a string, not {option!r}")
            literals.append(f'"{option.translate(_EBNF_ESCAPES)}"')
        if not literals:
            raise GrammarError("a choice needs at least one option")
        return cls.ebnf("root ::= " + " | ".join(literals))

    @classmethod
    def structural_tag(cls, tag: Mapping[str, Any] | str) -> Grammar:
        """The output follows `tag`, given as `{"type": "structural_tag", "format": ...}`."""
        return cls("structural_tag", _as_json(tag, "structural tag", is_schema=False))


def _as_json(value: Mapping[str, Any] | str, what: str, *, is_schema: bool) -> str:
    try:
        # Keys stay in the caller's order: it is the order in which properties are generated.
        document = json.loads(value) if isinstance(value, str) else dict(value)
        return json.dumps(_as_xgrammar_obeys(document, is_schema))
    except (TypeError, ValueError) as error:
        raise GrammarError(f"the {what} is not JSON: {error}") from error


def _as_xgrammar_obeys(node: Any, is_json: bool) -> Any:
    """A schema or a structural tag, in which each bound is either obeyed or refused.

    Under `maxLength`, xgrammar admits what JSON forbids in strings, so a pattern takes its place.
    A tag's other styles than JSON have raw strings, and need none.
    """
    if isinstance(node, list):
        return [_as_xgrammar_obeys(each, is_json) for each in node]
    if not isinstance(node, dict):
        return node
    is_json |= node.get("type") == "json_schema" and node.get("style", "json") == "json"
    node = dict(node)
    for key, each in node.items():
        if key in _IGNORED and each is not False:
            raise UnsupportedError(
                f"xgrammar would ignore `{key}`; leave it out, and validate the output"
            )
        if key in _BY_NAME and isinstance(each, dict):
            node[key] = {name: _as_xgrammar_obeys(each[name], is_json) for name in each}
        elif key not in _DATA:
            node[key] = _as_xgrammar_obeys(each, is_json)
    return _with_length_as_pattern(node, is_json)


def _with_length_as_pattern(schema: dict[str, Any], is_json: bool) -> dict[str, Any]:
    lengths = [schema[key] for key in ("minLength", "maxLength") if key in schema]
    if "const" in schema or "enum" in schema or any(type(each) is not int for each in lengths):
        return schema
    others = {key: schema[key] for key in schema if key not in ("minLength", "maxLength")}
    least, most = schema.get("minLength", 0), schema.get("maxLength", _NO_LIMIT)
    if least == 0 and most >= _NO_LIMIT:
        return others
    if "pattern" in schema or "format" in schema:
        raise UnsupportedError(
            "xgrammar would ignore a string's length beside its `pattern` or `format`; "
            "state the length in a pattern, as in `^[a-z]{1,20}$`"
        )
    count = f"{least},{most if most < _NO_LIMIT else ''}"
    return others | {"pattern": rf'^[^\x00-\x1f"\\]{{{count}}}$'} if is_json else schema
