"""Thousands of speculative requests of several kinds, for `soak` and `engine`."""

import itertools
import random
import re
from typing import NamedTuple

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import Grammar
from lockmatrix.stack.probes._bytes import STOP, byte_compiler
from lockmatrix.stack.probes._tool_cases import function_tool

REQUESTS = 10_000
DRAFT_LENGTH = 5


class Kind(NamedTuple):
    """A kind of request: its grammar, a pattern to judge it by, and words to draft it from."""

    grammar: Grammar
    #: The same language for Python's `re`, which judges the output.
    pattern: str
    #: The usual way to write it: the alternatives for each word, separated by bars.
    words: list[str]


_REPLY = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 0, "maximum": 99},
        "ok": {"type": "boolean"},
    },
    "required": ["id", "ok"],
}
_PING = function_tool(
    "ping", {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
)


def _kinds() -> list[Kind]:
    call = '<tool_call>\n{"name": "ping", "arguments": {'
    return [
        Kind(
            Grammar.json_schema(_REPLY),
            r'\{"id": [1-9]?[0-9], "ok": (true|false)\}',
            ['{"id": ', "17|42|99", ', "ok": ', "true}|false}"],
        ),
        Kind(Grammar.regex("sm[0-9]{2}a?"), "sm[0-9]{2}a?", ["sm", "80|90"]),
        Kind(Grammar.choice(["yes", "no", "maybe"]), "yes|no|maybe", ["yes|no|maybe"]),
        Kind(Grammar.ebnf('root ::= "<>" ("--" | "++")+'), r"<>(--|\+\+)+", ["<>", "--|++", "--"]),
        Kind(
            decoding.tool_call_grammar("hermes", [_PING], tool_choice=_PING),
            re.escape(call) + r'\s*"n"\s*:\s*[12]\s*\}\}\n</tool_call>',
            [call, '"n": 1|"n": 2', "}}\n</tool_call>"],
        ),
    ]


class Load:
    """The kinds of request, compiled for a vocabulary that has their words, and a drafter."""

    def __init__(self) -> None:
        self.kinds = _kinds()
        words = _all_words(self.kinds)
        ids = {word: token for token, word in enumerate(words, STOP + 1)}
        self.compiler = byte_compiler([word.encode() for word in words])
        self._scripts = {kind.grammar: _draft_script(kind, ids) for kind in self.kinds}
        self.random = random.Random(0)

    def requests(self) -> list[Kind]:
        """The kind of each request of the batch."""
        return list(itertools.islice(itertools.cycle(self.kinds), REQUESTS))

    def guess(self, grammar: Grammar, position: int) -> list[int]:
        """Draft a few tokens from a kind's script, which runs on past the stop token."""
        slots = self._scripts[grammar][position : position + self.random.randint(1, DRAFT_LENGTH)]
        return [self.random.choice(slot) for slot in slots]


def _all_words(kinds: list[Kind]) -> list[str]:
    words = set()
    for kind in kinds:
        for slot in kind.words:
            words.update(slot.split("|"))
    return sorted(words)


def _draft_script(kind: Kind, ids: dict[str, int]) -> list[list[int]]:
    """The tokens that a draft picks from at each position: the words, the stop token, then junk."""
    script = []
    for slot in kind.words:
        script.append([ids[word] for word in slot.split("|")])
    script.append([STOP])
    for _ in range(DRAFT_LENGTH):
        script.append([STOP, -1, *script[0]])
    return script
