"""Grammars as plain, hashable descriptions. Making one needs no xgrammar."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from lockmatrix.stack.decoding.errors import GrammarError

_EBNF_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\"} | {
    code: f"\\u{code:04x}" for code in (*range(0x20), 0x7F)
}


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
        Beside a `pattern` or a `format`, lengths are left to xgrammar, which may ignore them or
        admit raw control characters: put the bound in the pattern.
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
        return json.dumps(_with_lengths_as_patterns(document, is_schema))
    except (TypeError, ValueError) as error:
        raise GrammarError(f"the {what} is not JSON: {error}") from error


def _with_lengths_as_patterns(node: Any, is_schema: bool) -> Any:
    """Bound strings by a pattern. Under `maxLength`, xgrammar admits what JSON forbids in them.

    In a structural tag, only the schemas of JSON text count: other styles have raw strings.
    """
    if isinstance(node, list):
        return [_with_lengths_as_patterns(each, is_schema) for each in node]
    if not isinstance(node, dict):
        return node
    is_schema |= node.get("type") == "json_schema" and node.get("style", "json") == "json"
    node = dict(node)
    for key, each in node.items():
        if key in ("properties", "$defs", "definitions") and isinstance(each, dict):
            node[key] = {name: _with_lengths_as_patterns(each[name], is_schema) for name in each}
        elif key not in ("const", "enum"):
            node[key] = _with_lengths_as_patterns(each, is_schema)
    lengths = [node[key] for key in ("minLength", "maxLength") if key in node]
    is_bounded = lengths and all(type(each) is int for each in lengths)
    if is_schema and is_bounded and node.keys().isdisjoint(("pattern", "format", "const", "enum")):
        least, most = node.pop("minLength", 0), node.pop("maxLength", "")
        most = (
            "" if most and most >= 2**31 - 1 else most
        )  # no limit, and xgrammar could not count it
        if (least, most) != (0, ""):
            node["pattern"] = rf'^[^\x00-\x1f"\\]{{{least},{most}}}$'
    return node
