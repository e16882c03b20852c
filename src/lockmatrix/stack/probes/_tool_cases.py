"""The tools that every tool-call case offers, and the shape of a case."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lockmatrix.stack.decoding import Grammar, tool_call_grammar


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _tool(name: str, parameters: dict[str, Any], **fields: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


def named(name: str) -> dict[str, Any]:
    """The `tool_choice` that forces a call of the tool `name`."""
    return {"type": "function", "function": {"name": name}}


_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_ROUTE = _object(["stop"], stop={"$ref": "#/$defs/stop"}) | {
    "$defs": {
        "stop": _object(["at"], at={"$ref": "#/$defs/point"}),
        "point": _object(["x"], x=_INTEGER),
    }
}
STRICT_TOOLS = [
    _tool(
        "forecast",
        _object(["city", "days"], city=_STRING, days=_INTEGER, unit={"enum": ["c", "f"]}),
    ),
    _tool("limit", _object(["rows"], rows={"type": ["integer", "null"]})),
    _tool("offset", _object(["rows"], rows={"anyOf": [_INTEGER, {"type": "null"}]})),
    _tool("route", _ROUTE),
]
TOOLS = [*STRICT_TOOLS, _tool("note", _object(["text"], text=_STRING), strict=False)]


@dataclass(frozen=True)
class Suite:
    """One tag, with outputs that it must accept and refuse, each under a description."""

    parser: str
    variant: str
    options: dict[str, Any]
    accepts: dict[str, str] = field(default_factory=dict)
    refuses: dict[str, str] = field(default_factory=dict)
    #: Outputs that it should refuse, and that some xgrammar releases are known to accept.
    gaps: dict[str, str] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=TOOLS.copy)

    @property
    def label(self) -> str:
        """The suite's name in reports, such as `hermes/auto`."""
        return f"{self.parser}/{self.variant}"

    def grammar(self) -> Grammar:
        """Build the tool-call grammar for this suite's parser, tools and options."""
        return tool_call_grammar(self.parser, self.tools, **self.options)

    def cases(self) -> Iterator[tuple[str, str, bool]]:
        """Yield each case's label, its output, and whether the grammar must accept it."""
        for description, text in self.accepts.items():
            yield f"{self.label} accepts {description}", text, True
        for description, text in self.refuses.items():
            yield f"{self.label} accepts {description}", text, False
