"""The tools that every tool-call case offers, and the shape of a case."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lockmatrix.stack.decoding import Grammar, tool_call_grammar


def closed_object(required: list[str], **properties: Any) -> dict[str, Any]:
    """The JSON schema of an object that has these properties, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def function_tool(name: str, parameters: dict[str, Any], **fields: Any) -> dict[str, Any]:
    """A tool, as in OpenAI's chat completions."""
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


def named(name: str) -> dict[str, Any]:
    """The `tool_choice` that forces a call of the tool `name`."""
    return {"type": "function", "function": {"name": name}}


_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_ROUTE = closed_object(["stop"], stop={"$ref": "#/$defs/stop"}) | {
    "$defs": {
        "stop": closed_object(["at"], at={"$ref": "#/$defs/point"}),
        "point": closed_object(["x"], x=_INTEGER),
    }
}
STRICT_TOOLS = [
    function_tool(
        "forecast",
        closed_object(["city", "days"], city=_STRING, days=_INTEGER, unit={"enum": ["c", "f"]}),
    ),
    function_tool("limit", closed_object(["rows"], rows={"type": ["integer", "null"]})),
    function_tool("offset", closed_object(["rows"], rows={"anyOf": [_INTEGER, {"type": "null"}]})),
    function_tool("route", _ROUTE),
]
TOOLS = [*STRICT_TOOLS, function_tool("note", closed_object(["text"], text=_STRING), strict=False)]
REQUIRED = {"tool_choice": "required"}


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
