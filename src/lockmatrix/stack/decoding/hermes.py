"""The Hermes tool-call format, for which xgrammar has no builder."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from lockmatrix.stack.decoding.errors import GrammarError

_OPEN = "<tool_call>"
_CLOSE = "</tool_call>"


def hermes_tag(
    tools: Sequence[Mapping[str, Any]],
    tool_choice: str | Mapping[str, Any],
    *,
    parallel_tool_calls: bool = True,
    **schema_options: Any,
) -> dict[str, Any]:
    """Build the structural tag for tool calls in the Hermes format.

    Each call is `{"name": ..., "arguments": ...}` on a line between `<tool_call>` tags.
    `schema_options` are further fields of the arguments' `json_schema` format.
    """
    functions = [function_of(tool, "tool") for tool in tools]
    if not isinstance(tool_choice, str):
        name = function_of(tool_choice, "tool_choice")["name"]
        functions = [function for function in functions if function["name"] == name]
        if not functions:
            raise GrammarError(f"tool_choice names `{name}`, which is not among the tools")
        tool_choice = "required"
        parallel_tool_calls = False
    calls = [_call(function, schema_options) for function in functions]

    body: dict[str, Any]
    if tool_choice == "required":
        if not calls:
            raise GrammarError("tool_choice is `required`, but there are no tools")
        body = {"type": "tags_with_separator", "separator": "\n", "at_least_one": True}
    elif tool_choice not in ("auto", "none"):
        raise GrammarError(
            f"tool_choice must be auto, required, none or a named function, not {tool_choice!r}"
        )
    elif tool_choice == "auto" and calls:
        body = {"type": "triggered_tags", "triggers": [_OPEN]}
    else:
        return {"type": "structural_tag", "format": {"type": "any_text", "excludes": [_OPEN]}}
    body |= {"tags": calls, "stop_after_first": not parallel_tool_calls}
    return {"type": "structural_tag", "format": body}


def function_of(entry: Any, what: str) -> Mapping[str, Any]:
    """Return the `function` of a tool or a named tool choice; `what` says which, for errors."""
    match entry:
        case {"function": {"name": str()} as function}:
            return dict(function)
    raise GrammarError(
        f'a {what} must look like {{"type": "function", "function": {{"name": ...}}}}, '
        f"not {entry!r}"
    )


def _call(function: Mapping[str, Any], schema_options: dict[str, Any]) -> dict[str, Any]:
    schema = function.get("parameters")
    if schema is None or function.get("strict") is False:
        schema = {"type": "object", "additionalProperties": True}
    name = json.dumps(function["name"], ensure_ascii=False)
    return {
        "type": "tag",
        "begin": f'{_OPEN}\n{{"name": {name}, "arguments": ',
        "content": {"type": "json_schema", "json_schema": schema, **schema_options},
        "end": f"}}\n{_CLOSE}",
    }
