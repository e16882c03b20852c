import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockmatrix.stack.decoding import (
    Compiler,
    CompileTimeoutError,
    Grammar,
    GrammarError,
    UnsupportedError,
    Vocabulary,
    tool_call_grammar,
    tool_parsers,
)
from lockmatrix.stack.decoding.deadline import run_with_deadline
from lockmatrix.stack.probes._bytes import byte_compiler
from lockmatrix.stack.probes._tool_cases import STRICT_TOOLS
from lockmatrix.stack.probes.tool_calls import SUITES

pytestmark = pytest.mark.needs("xgrammar")


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.text(max_size=4), min_size=1, max_size=4), st.text(max_size=2))
def test_a_choice_is_exactly_its_options(compiler, options, suffix):
    grammar = compiler.compile(Grammar.choice(options))
    for text in (*options, options[0] + suffix):
        assert grammar.accepts(text) == (text in options)


def test_whitespace_is_fixed_unless_asked_for(compiler):
    schema = '{"type": "array", "items": {"type": "integer"}}'
    fixed = compiler.compile(Grammar.json_schema(schema))
    free = compiler.compile(Grammar.json_schema(schema, any_whitespace=True))
    assert fixed.accepts("[1, 2]")
    assert not fixed.accepts("[1,\n 2]")
    assert free.accepts("[1,\n 2]")


def test_equal_grammars_compile_once(compiler):
    assert compiler.compile(Grammar.regex("a+")) is compiler.compile(Grammar.regex("a+"))


@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (Grammar.choice, [], "at least one option"),
        (Grammar.choice, "yes", "list of strings"),
        (Grammar.choice, ["a", 1], "must be a string, not 1"),
        (Grammar.json_schema, "{", "JSON schema is not JSON"),
        (Grammar.json_schema, {"enum": {1}}, "JSON schema is not JSON"),
        (Grammar.json_schema, {"type": "colour"}, "^invalid json_schema: .*colour"),
        (Grammar.regex, "(", "^invalid regex: Regex parsing error"),
        (Grammar.ebnf, 'start ::= "a"', "^invalid ebnf: .*root"),
        (Grammar.structural_tag, {}, "^invalid structural_tag: .*format"),
    ],
)
@pytest.mark.parametrize("time_limit", [None, 60])
def test_a_bad_grammar_is_explained(compiler, time_limit, make, argument, message):
    with pytest.raises(GrammarError, match=message):
        Compiler(compiler.vocabulary, time_limit=time_limit).compile(make(argument))


@pytest.mark.parametrize("time_limit", [0, -1, float("nan"), float("inf")])
def test_a_limit_must_be_a_positive_number(compiler, time_limit):
    with pytest.raises(ValueError, match="time_limit"):
        Compiler(compiler.vocabulary, time_limit=time_limit)


@pytest.mark.parametrize(
    ("stop_tokens", "size", "message"),
    [([], None, "needs a stop token"), ([2], None, "outside"), ([1], 1, "there are 2 tokens")],
)
def test_a_bad_vocabulary_is_explained(stop_tokens, size, message):
    with pytest.raises(ValueError, match=message):
        Vocabulary.from_tokens([b"a", b"b"], stop_tokens, size=size)


def test_a_huge_schema_times_out(compiler):
    properties = {f"p{index}": {"type": "integer"} for index in range(10_000)}
    with pytest.raises(CompileTimeoutError, match=r"stopped after 0\.1 s"):
        Compiler(compiler.vocabulary, time_limit=0.1).compile(
            Grammar.json_schema({"type": "object", "properties": properties})
        )


def test_the_work_is_gone_after_a_timeout(tmp_path):
    def work():
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(600)

    with pytest.raises(TimeoutError):
        run_with_deadline(work, 1)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_crash_takes_only_the_fork():
    with pytest.raises(ChildProcessError, match="Killed"):
        run_with_deadline(lambda: signal.raise_signal(signal.SIGKILL), 60)


def test_a_system_without_fork_says_so(compiler, monkeypatch):
    monkeypatch.delattr(os, "fork")
    with pytest.raises(UnsupportedError, match="fork"):
        Compiler(compiler.vocabulary).compile(Grammar.regex("a"))


def test_threads_can_share_a_limited_compiler(compiler):
    limited = Compiler(compiler.vocabulary, time_limit=60)
    words = [f"word{index}" for index in range(6)]
    with ThreadPoolExecutor(3) as pool:
        grammars = list(pool.map(limited.compile, map(Grammar.regex, words)))
    assert [list(filter(grammar.accepts, words)) for grammar in grammars] == [[w] for w in words]


def test_tool_call_tags_survive_the_trip_from_the_fork(compiler):
    limited = Compiler(compiler.vocabulary, time_limit=60)
    for suite in SUITES:
        grammar = limited.compile(suite.grammar())
        assert [
            label for label, text, valid in suite.cases() if grammar.accepts(text) != valid
        ] == []


def test_every_parser_compiles_under_a_limit(compiler):
    limited = Compiler(compiler.vocabulary, time_limit=60)
    for parser in tool_parsers():
        grammar = tool_call_grammar(parser, STRICT_TOOLS, tool_choice="required")
        assert not limited.compile(grammar).accepts("No call."), parser


@pytest.mark.parametrize(
    ("bounds", "sentences", "others"),
    [
        ({"maxLength": 2}, ['""', '"é😀"'], ['"abc"', '"\x01"', '"\t"', "1"]),
        ({"minLength": 2}, ['"ab"', '"abcdef"'], ['"a"', '"a\x01"']),
        ({"type": ["string", "null"], "maxLength": 1}, ['"a"', "null"], ['"ab"', '"\x01"']),
        ({"minLength": 0, "maxLength": 2**53 - 1}, ['"a\\n"'], ['"\t"']),
        (
            {"type": "object", "properties": {"enum": {"type": "string", "maxLength": 1}}},
            ['{"enum": "a"}'],
            ['{"enum": "\t"}'],
        ),
        ({"maxLength": 2, "enum": ["\t"]}, ['"\\t"'], ['"a"']),
    ],
)
def test_a_bounded_string_is_valid_json(bounds, sentences, others):
    schema = {"type": "string", **bounds}
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
    for grammar in (Grammar.json_schema(schema), Grammar.structural_tag(tag)):
        compiled = byte_compiler().compile(grammar)
        assert list(filter(compiled.accepts, sentences + others)) == sentences


NUMBERS = {"type": "array", "items": {"type": "integer"}}
PAIR = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "invalid"),
    [
        ({"type": "string", "pattern": "^[a-z]+$", "maxLength": 3}, '"abcd"'),
        ({"type": "string", "format": "uri", "minLength": 9}, '"a:b"'),
        (NUMBERS | {"uniqueItems": True}, "[1, 1]"),
        (NUMBERS | {"contains": {"const": 2}}, "[1]"),
        ({"type": "integer", "not": {"const": 7}}, "7"),
        ({"type": "integer", "not": {}}, "7"),
        ({"type": "integer", "if": {"minimum": 5}, "then": {"maximum": 6}}, "7"),
        (PAIR | {"dependentRequired": {"a": ["b"]}}, '{"a": 1}'),
        (PAIR | {"dependentSchemas": {"a": {"required": ["b"]}}}, '{"a": 1}'),
    ],
)
def test_what_xgrammar_would_ignore_is_refused(schema, invalid):
    assert byte_compiler().compile(Grammar("json_schema", json.dumps(schema))).accepts(invalid)
    parameters = {"type": "object", "properties": {"it": schema}}
    tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}

    with pytest.raises(UnsupportedError, match="would ignore"):
        Grammar.json_schema(schema)
    for parser in ("hermes", "deepseek_v41"):
        with pytest.raises(UnsupportedError, match="would ignore"):
            tool_call_grammar(parser, [tool])


def test_a_name_or_a_value_is_no_keyword():
    properties = {"not": NUMBERS | {"uniqueItems": False}, "if": {"const": {"contains": 1}}}
    schema = {"type": "object", "properties": properties, "examples": [{"not": [1]}]}
    assert json.loads(Grammar.json_schema(schema).source) == schema
