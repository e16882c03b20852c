import json
import re
from importlib.util import find_spec

import pytest

from lockmatrix.stack.decoding import (
    GrammarError,
    UnsupportedError,
    tool_call_grammar,
    tool_parsers,
)
from lockmatrix.stack.probes._bytes import byte_compiler
from lockmatrix.stack.probes._tool_cases import STRICT_TOOLS, TOOLS, named

if find_spec("xgrammar"):
    import xgrammar

pytestmark = pytest.mark.needs("xgrammar")


def test_deepseek_v41_is_xgrammars_own_tag_with_reasoning_off():
    upstream = xgrammar.get_model_structural_tag("deepseek_v4_1", TOOLS, reasoning="disabled")
    ours = tool_call_grammar("deepseek_v41", TOOLS)
    assert json.loads(ours.source) == json.loads(upstream.model_dump_json())
    assert tool_call_grammar("deepseek_v41", TOOLS, reasoning="enabled") != ours


def test_parsers_are_listed_under_their_own_names():
    assert {"deepseek_v41", "hermes", "kimi_k3"} <= set(tool_parsers())
    assert "deepseek_v4_1" not in tool_parsers()


@pytest.mark.parametrize(("parser", "hint"), [("hermez", "meant `hermes`"), ("?", "it has cohere")])
def test_an_unknown_parser_gets_a_hint(parser, hint):
    with pytest.raises(UnsupportedError, match=hint):
        tool_call_grammar(parser, TOOLS)


@pytest.mark.parametrize("parser", ["hermes", "deepseek_v41"])
@pytest.mark.parametrize(
    ("tools", "tool_choice", "message"),
    [
        (TOOLS, named("launch"), "launch"),
        (TOOLS, "always", "always"),
        ([], "required", "required"),
        ([{"type": "function", "function": {}}], "auto", "name"),
    ],
)
def test_a_bad_request_is_explained(parser, tools, tool_choice, message):
    with pytest.raises(GrammarError, match=message):
        tool_call_grammar(parser, tools, tool_choice=tool_choice)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reasoning": True}, "enabled, disabled or auto"),
        ({"reasoning": "enabled"}, "no reasoning section"),
        ({"max_whitespace": 0}, "at least 1"),
    ],
)
def test_a_bad_option_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        tool_call_grammar("hermes", TOOLS, **options)


def test_hermes_escapes_names_and_bounds_whitespace(compiler):
    grammar = compiler.compile(
        tool_call_grammar("hermes", [named('say "hi"')], tool_choice="required", max_whitespace=2)
    )
    call = '<tool_call>\n{"name": "say \\"hi\\"", "arguments": {"to":%s1}}\n</tool_call>'
    assert grammar.accepts(call % "  ")
    assert not grammar.accepts(call % "   ")


@pytest.mark.parametrize("reasoning", ["disabled", "enabled"])
@pytest.mark.parametrize("tools", [STRICT_TOOLS, []], ids=["tools", "no tools"])
def test_no_parser_can_start_a_call_under_none(tools, reasoning):
    tried, compiler = set(), byte_compiler()
    for parser in set(tool_parsers()) - {"hermes"}:
        auto = tool_call_grammar(parser, STRICT_TOOLS, reasoning=reasoning).source
        none = compiler.compile(
            tool_call_grammar(parser, tools, tool_choice="none", reasoning=reasoning)
        )
        starts = ["", "\n</think>\n\n\n\n", "<think>Hm.</think>\n\n"]
        for plain in filter(none.accepts, (f"{start}Hi." for start in starts)):
            for triggers in re.findall(r'"triggers": (\[".*?"\])', auto):
                assert not any(none.accepts(plain + each) for each in json.loads(triggers)), parser
                tried.add(parser)
    assert {"deepseek_v4", "kimi", "minimax", "qwen_3"} <= tried
