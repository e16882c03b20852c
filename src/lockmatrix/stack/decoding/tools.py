"""Tool-call grammars, by the name of the parser that will read the output."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from lockmatrix.stack.decoding.errors import GrammarError, UnsupportedError
from lockmatrix.stack.decoding.grammar import Grammar
from lockmatrix.stack.decoding.hermes import function_of, hermes_tag
from lockmatrix.stack.decoding.lazy import require, require_options

Reasoning = Literal["enabled", "disabled", "auto"]

#: Parsers that xgrammar knows by another name.
_BUILDER_NAMES = {"deepseek_v41": "deepseek_v4_1"}
_ANY_TOOL = {"type": "function", "function": {"name": "any", "parameters": {"type": "object"}}}


def tool_parsers() -> list[str]:
    """The parser names that work with the installed xgrammar.

    They are xgrammar's own, and `hermes`. Its `deepseek_v4_1` (from 0.2.7) is `deepseek_v41` here.
    """
    return sorted({"hermes", *map(parser_name, _builtin_builders())})


def parser_name(builder: str) -> str:
    """The name of the parser that reads what one of xgrammar's builders admits."""
    parser_names = {name: parser for parser, name in _BUILDER_NAMES.items()}
    return parser_names.get(builder, builder)


def tool_call_grammar(
    parser: str,
    tools: Sequence[Mapping[str, Any]],
    *,
    tool_choice: str | Mapping[str, Any] = "auto",
    reasoning: Reasoning = "disabled",
    parallel_tool_calls: bool = True,
    any_order: bool = False,
    max_whitespace: int | None = None,
) -> Grammar:
    """Build the grammar of the tool calls that `parser` can read.

    `tools` and `tool_choice` are as in OpenAI's chat completions. Reasoning is off by default: an
    engine finds the end of the reasoning itself, and starts the grammar after it.

    - `tool_choice` is "auto", "required", "none" or
      `{"type": "function", "function": {"name": ...}}`.
    - `reasoning` is "disabled", "enabled" or "auto". `hermes` has no reasoning.
    - `parallel_tool_calls` lets one output hold several calls.
    - `any_order` lets parameters come in any order. xgrammar may then take a duplicate in place of
      a required one.
    - `max_whitespace` is the longest run of whitespace between the arguments' tokens.

    A tool with `"strict": false`, or with no `parameters`, takes any arguments. Before
    xgrammar 0.2.8, `deepseek_v4` admits a wrong `string=` flag, which `tool-calls` reports.

    Raises GrammarError for invalid tools, and UnsupportedError if the installed xgrammar lacks the
    parser or an option, or would ignore a keyword of a tool's schema.
    """
    if reasoning not in ("enabled", "disabled", "auto"):
        raise ValueError(f"reasoning must be enabled, disabled or auto, not {reasoning!r}")
    if max_whitespace is not None and max_whitespace < 1:
        raise ValueError(f"max_whitespace must be at least 1, not {max_whitespace}")
    # Defaults are left out, so that a release which predates an option still serves them.
    options: dict[str, Any] = {}
    if not parallel_tool_calls:
        options["parallel_tool_calls"] = False
    if any_order:
        options["any_order"] = True
    if max_whitespace is not None:
        options["max_whitespace_cnt"] = max_whitespace
    if parser == "hermes":
        return _hermes(tools, tool_choice, reasoning, options)
    return _builtin(parser, tools, tool_choice, reasoning, options)


def _hermes(
    tools: Sequence[Mapping[str, Any]],
    tool_choice: str | Mapping[str, Any],
    reasoning: Reasoning,
    options: dict[str, Any],
) -> Grammar:
    if reasoning != "disabled":
        raise ValueError("the hermes format has no reasoning section")
    tag = hermes_tag(tools, tool_choice, **options)
    # Older releases ignore fields that they do not know, which would loosen or tighten the tag.
    formats = require("xgrammar").structural_tag
    require_options(formats.JSONSchemaFormat, options.keys() - {"parallel_tool_calls"})
    if "excludes" in tag["format"]:
        require_options(formats.AnyTextFormat, ["excludes"])
    return Grammar.structural_tag(tag)


def _builtin(
    parser: str,
    tools: Sequence[Mapping[str, Any]],
    tool_choice: str | Mapping[str, Any],
    reasoning: Reasoning,
    options: dict[str, Any],
) -> Grammar:
    name = _BUILDER_NAMES.get(parser, parser)
    if name not in _builtin_builders():
        known = tool_parsers()
        close = difflib.get_close_matches(parser, known, n=1, cutoff=0.8)
        hint = f"perhaps you meant `{close[0]}`" if close else f"it has {', '.join(known)}"
        raise UnsupportedError(f"this xgrammar has no builder for `{parser}`; {hint}")
    build = require("xgrammar").get_model_structural_tag
    require_options(build, options)
    for tool in tools:
        if isinstance(tool, Mapping) and tool.get("type") == "function":
            # xgrammar would take a malformed function for one of a provider's own tools.
            function_of(tool, "tool")
    mode: str | bool = reasoning
    if isinstance(inspect.signature(build).parameters["reasoning"].default, bool):
        # These releases take a flag, and would read "disabled" as true.
        if reasoning == "auto":
            raise UnsupportedError("this xgrammar has no `auto` reasoning")
        mode = reasoning == "enabled"
    try:
        tag = build(name, tools=list(tools), tool_choice=tool_choice, reasoning=mode, **options)
    except ValueError as error:
        raise GrammarError(f"cannot build a `{parser}` tag: {error}") from error
    document = tag.model_dump(mode="json")
    if tool_choice == "none":
        _forbid_calls(document["format"], build(name, tools=[_ANY_TOOL], reasoning=mode).format)
    return Grammar.structural_tag(document)


def _forbid_calls(text: dict[str, Any], with_calls: Any) -> None:
    """Keep what starts a call out of a format's free text, which most builders do not."""
    text = text.get("elements", [text])[-1]
    with_calls = getattr(with_calls, "elements", [with_calls])[-1]
    if text["type"] == "any_text":
        triggers = getattr(with_calls, "triggers", [])
        text["excludes"] = list(dict.fromkeys([*text["excludes"], *triggers]))


def _builtin_builders() -> list[str]:
    xgrammar = require("xgrammar")
    if not hasattr(xgrammar, "get_model_structural_tag"):
        return []
    # xgrammar has no public list of its builders.
    return list(xgrammar.builtin_structural_tag._structural_tag_registry)
