"""Each kind of grammar accepts and refuses what it should, and compiling can be stopped."""

import time
from typing import NamedTuple

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import Compiler, Grammar, Matcher
from lockmatrix.stack.probes._bytes import STOP, allowed_tokens, byte_compiler
from lockmatrix.stack.probes._scorecard import Scorecard
from lockmatrix.stack.probes._tool_cases import closed_object
from lockmatrix.stack.protocol import Outcome, Request


class Language(NamedTuple):
    """A grammar, with `sentences` that it must accept and `others` that it must refuse."""

    grammar: Grammar
    sentences: list[str]
    others: list[str]


ORDER = closed_object(
    ["item", "count"],
    item={"type": "string"},
    sizes={"type": "array", "items": {"enum": ["s", "m"]}, "maxItems": 2},
    count={"type": "integer", "minimum": 1, "maximum": 50},
)
NUMBER_IN_TEXT = {
    "type": "triggered_tags",
    "triggers": ["<n>"],
    "tags": [
        {
            "type": "tag",
            "begin": "<n>",
            "content": {"type": "json_schema", "json_schema": {"type": "integer"}},
            "end": "</n>",
        }
    ],
}
LANGUAGES = {
    "JSON schema": Language(
        Grammar.json_schema(ORDER),
        ['{"item": "thé", "count": 50}', '{"item": "", "sizes": ["s", "m"], "count": 1}'],
        [
            '{"item": "tea"}',
            '{"item": "tea", "count": 51}',
            '{"item": "tea", "count": "1"}',
            '{"item": "tea", "count": 1, "price": 2}',
            '{"item": "tea", "sizes": ["xl"], "count": 1}',
            '{"item": "tea", "sizes": ["s", "s", "s"], "count": 1}',
            '{"item": "tea", "count": 1',
        ],
    ),
    "regex": Language(
        Grammar.regex(r"gfx(9|1[0-2])[0-9a-f]{2}"),
        ["gfx942", "gfx90a", "gfx1100"],
        ["gfx94", "gfx1300", "gfx942 ", "sm90"],
    ),
    "EBNF": Language(
        Grammar.ebnf('root ::= "(" root* ")"'), ["()", "(()(()))"], ["", "(()", "())", "()()"]
    ),
    "choice": Language(
        Grammar.choice(["no", "none", 'a "b"\\\n', "日本"]),
        ["no", "none", 'a "b"\\\n', "日本"],
        ["", "non", "nono", "日"],
    ),
    "structural tag": Language(
        Grammar.structural_tag({"type": "structural_tag", "format": NUMBER_IN_TEXT}),
        ["no tag", "from <n>-4</n> to <n>7</n>."],
        ["<n>four</n>", "<n>4", "<n></n>"],
    ),
}
TIME_LIMIT = 0.25
#: Seconds for a busy machine to schedule the kill. Unstopped, the schema takes far longer still.
GRACE = 10.0


def run(request: Request) -> Outcome:
    """Check each kind of grammar, the masking of stop tokens, and the compile time limit."""
    card = Scorecard()
    compiler = byte_compiler()
    _check_stop_masking(card, compiler, request.device)
    for name, language in LANGUAGES.items():
        with card.part(name):
            _check_language(card, name, compiler, language, request.device)
    # After the masks, so that these forks happen with the device in use, as in an engine.
    with card.part("the compile time limit"):
        _check_time_limit(card, compiler.vocabulary, request.device)

    # As xgrammar reads it: `Grammar.json_schema` would close the gap.
    bounded = compiler.compile(Grammar("json_schema", '{"type": "string", "maxLength": 4}'))
    card.gap("`maxLength` strings admit raw control characters", present=bounded.accepts('"\x01"'))
    return card.outcome(f"{card.checks} checks of {len(LANGUAGES)} kinds of grammar")


def _check_language(
    card: Scorecard, name: str, compiler: Compiler, language: Language, device: str
) -> None:
    grammar = compiler.compile(language.grammar)
    for text in (*language.sentences, *language.others):
        expected = text in language.sentences
        card.expect(f"{name} accepts {text!r}", grammar.accepts(text), expected)
        reachable = _can_be_sampled(Matcher(grammar), [*text.encode(), STOP], device)
        card.expect(f"{name}'s masks allow {text!r}", reachable, expected)


def _can_be_sampled(matcher: Matcher, tokens: list[int], device: str) -> bool:
    for token in tokens:
        if token not in allowed_tokens(matcher, device):
            return False
        if not matcher.accept([token]):
            raise decoding.DecodingError(f"token {token} passes the mask and is then refused")
    return True


def _check_stop_masking(card: Scorecard, compiler: Compiler, device: str) -> None:
    """Check that stop tokens are refused inside a string, where both would be legal as text."""
    extra = ord(";")
    matcher = Matcher(
        compiler.compile(Grammar.json_schema({"type": "string"})), stop_tokens=[extra]
    )
    for byte in b'"ab"':
        early = allowed_tokens(matcher, device) & {STOP, extra}
        card.expect(f"stop tokens allowed after {matcher.text!r}", early, set())
        taken = matcher.validate([STOP]) + matcher.validate([extra])
        card.expect(f"stop tokens accepted after {matcher.text!r}", taken, [])
        matcher.accept([byte])
    card.expect("tokens allowed at the end", allowed_tokens(matcher, device), {STOP, extra})


def _check_time_limit(card: Scorecard, vocabulary: decoding.Vocabulary, device: str) -> None:
    properties = {f"p{index}": {"type": "integer"} for index in range(10_000)}
    huge = Grammar.json_schema({"type": "object", "properties": properties})
    start = time.monotonic()
    try:
        Compiler(vocabulary, time_limit=TIME_LIMIT).compile(huge)
        stopped = False
    except decoding.CompileTimeoutError:
        stopped = True
    in_time = time.monotonic() - start < TIME_LIMIT + GRACE
    card.expect("compiling ends at the time limit", in_time, True)
    card.gap("10,000 optional properties outlast the compile time limit", present=stopped)

    # Under a limit, a grammar comes back from another process in serialised form.
    limited = Compiler(vocabulary, time_limit=60)
    for name, language in LANGUAGES.items():
        _check_language(card, f"{name} under a limit", limited, language, device)
