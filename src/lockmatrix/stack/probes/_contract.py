"""What a project's matcher must answer, and a way to hold it to that over a sequence of calls.

`accept` and `validate` get a list of one or more ids, in which the padding -1 comes only after the
stop token. From there on `accept` ignores all, and `validate` gives `[]`. A matcher that has
refused a token is not used again, and none is asked for a mask after the end.
"""

import struct
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lockmatrix.stack import decoding
from lockmatrix.stack.probes._bytes import STOP
from lockmatrix.stack.probes._stderr import captured_stderr, matcher_warnings
from lockmatrix.stack.wording import error_text

REQUIRED_METHODS = ("accept", "is_terminated")
OPTIONAL_METHODS = ("validate", "rollback", "reset", "fill")
#: `fill` is asked for the middle row, and must leave the others as they were.
MASK_ROWS, FILLED_ROW = 3, 1
#: Engines reuse a bitmask, so it starts with bits of both values.
_STALE_BITS = 0x55555555
_OUR_FOLDER = str(Path(__file__).parent)
_FRAMES_SHOWN = 4

Tokens = tuple[int, ...]
#: Takes xgrammar's compiled grammar and the vocabulary's size, and returns a matcher.
Adapter = Callable[[Any, int], Any]


class Reference:
    """What xgrammar allows after any tokens of one grammar, asked of it without a rollback."""

    def __init__(self, compiler: decoding.Compiler, grammar: decoding.Grammar) -> None:
        self.grammar = grammar
        self.vocabulary = compiler.vocabulary
        self._compiled = compiler.compile(grammar)
        self._masks: dict[Tokens, int] = {}

    def mask(self, history: Tokens) -> int:
        """A number that has a bit set for each token that may come next."""
        if history not in self._masks:
            matcher = decoding.Matcher(self._compiled)
            matcher.accept(history)
            bitmask = decoding.allocate_bitmask(1, self.vocabulary.size)
            matcher.fill(bitmask)
            self._masks[history] = _bits_of(bitmask.tolist()[0], self.vocabulary.size)
        return self._masks[history]

    def prefix(self, history: Tokens, tokens: Tokens) -> Tokens:
        """The tokens that would be accepted: up to a refused one, or through the stop token."""
        taken: Tokens = ()
        for token in tokens:
            so_far = history + taken
            if has_ended(so_far) or token < 0 or not self.mask(so_far) >> token & 1:
                break
            taken += (token,)
        return taken


@dataclass(eq=False)
class Stream:
    """One request, which has a matcher of its own."""

    reference: Reference


class Call(NamedTuple):
    """A call of a method of one request's matcher."""

    stream: Stream
    method: str
    #: The tokens of `accept` and `validate`, or the count of `rollback`.
    argument: Any = None


class Breach(NamedTuple):
    """The call at which a matcher broke the contract."""

    #: Its place in the sequence.
    place: int
    #: The method, and whether it `answers` wrongly, `raises` or `warns`.
    symptom: str
    expected: str
    got: str


class OutsideContractError(Exception):
    """The contract says nothing of a call, so a matcher may do anything."""


def has_ended(history: Tokens) -> bool:
    """Whether the last of the accepted tokens is the stop token."""
    return bool(history) and history[-1] == STOP


def tokens_in(mask: int) -> list[int]:
    """The tokens that a mask allows."""
    return [token for token in range(mask.bit_length()) if mask >> token & 1]


def expected_answers(calls: Sequence[Call]) -> list[Any]:
    """What each call must give; None where anything will do. Raises OutsideContractError."""
    histories: dict[Stream, Tokens] = {}
    refused = set()
    answers = []
    for call in calls:
        # After a refusal an engine ends the request, and may or may not have kept the prefix.
        if call.stream in refused:
            raise OutsideContractError
        answer, histories[call.stream] = apply_call(call, histories.get(call.stream, ()))
        if call.method == "accept" and not answer:
            refused.add(call.stream)
        answers.append(answer)
    return answers


def apply_call(call: Call, history: Tokens) -> tuple[Any, Tokens]:
    """The answer to one call, and the tokens accepted after it. Raises OutsideContractError."""
    reference = call.stream.reference
    if call.method in ("accept", "validate"):
        taken = reference.prefix(history, call.argument)
        rest = () if has_ended(history + taken) else call.argument[len(taken) :]
        if not call.argument or any(token < 0 for token in rest):  # padding belongs after the end
            raise OutsideContractError
        return (list(taken), history) if call.method == "validate" else (not rest, history + taken)
    if call.method == "is_terminated":
        return has_ended(history), history
    if call.method == "reset":
        return None, ()
    if call.method == "rollback" and 0 < call.argument <= len(history):
        return None, history[: -call.argument]
    if call.method == "fill" and not has_ended(history):
        return reference.mask(history), history
    raise OutsideContractError


def find_breaches(adapter: Adapter, calls: Sequence[Call]) -> list[Breach]:
    """Make the calls on new matchers of newly compiled grammars. A request ends at its breach."""
    answers = expected_answers(calls)
    vocabulary = calls[0].stream.reference.vocabulary
    compiler = decoding.Compiler(vocabulary, time_limit=None)
    bitmask = decoding.allocate_bitmask(MASK_ROWS, vocabulary.size)
    matchers: dict[Stream, Any] = {}
    breaches: dict[Stream, Breach] = {}
    with captured_stderr() as new_lines:
        for place, (call, answer) in enumerate(zip(calls, answers, strict=True)):
            if call.stream in breaches:
                continue
            try:
                if call.stream not in matchers:
                    compiled = compiler.compile(call.stream.reference.grammar)
                    matchers[call.stream] = adapter(compiled.native, vocabulary.size)
                fault = _try_call(matchers[call.stream], call, answer, bitmask)
            except Exception as error:
                fault = "raises", "no exception", describe(error)
            # A matcher can hide its results, but xgrammar warns of each token after the end.
            if any("terminated" in line for line in matcher_warnings(new_lines())) and not fault:
                fault = "warns", "no token after the stop token to reach xgrammar", "its warning"
            if fault:
                kind, expected, got = fault
                breaches[call.stream] = Breach(place, f"{call.method} {kind}", expected, got)
    return list(breaches.values())


def describe(error: Exception) -> str:
    """An exception of the project's, and under it the last places that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((_OUR_FOLDER, "<frozen"))]
    places = "".join(traceback.format_list(theirs[-_FRAMES_SHOWN:]))
    return f"{error_text(error)}\n{places}".strip()


def _try_call(matcher: Any, call: Call, answer: Any, bitmask: Any) -> tuple[str, str, str] | None:
    """Make one call. If it answers wrongly, give that word, what was expected and what came."""
    method, vocabulary = getattr(matcher, call.method), call.stream.reference.vocabulary
    if call.method == "fill":
        method(bitmask.fill_(_STALE_BITS), FILLED_ROW)
        return _compare_masks(bitmask.tolist(), answer, vocabulary)
    if call.method in ("accept", "validate"):
        got = method(list(call.argument))
    else:
        got = method() if call.argument is None else method(call.argument)
    if call.method == "validate":
        if not isinstance(got, Sequence):
            return "answers", spell(answer, vocabulary), repr(got)
        if list(got) != answer:
            return "answers", spell(answer, vocabulary), spell(got, vocabulary)
        return None
    return None if answer is None or bool(got) == answer else ("answers", repr(answer), repr(got))


def _compare_masks(
    rows: list[list[int]], expected: int, vocabulary: decoding.Vocabulary
) -> tuple[str, str, str] | None:
    got = _bits_of(rows.pop(FILLED_ROW), vocabulary.size)
    if any(set(row) != {_STALE_BITS} for row in rows):
        return "answers", f"only row {FILLED_ROW} to change", "a change in another row"
    if got == expected:
        return None
    differences = []
    for verb, bits in (("forbids", expected & ~got), ("also allows", got & ~expected)):
        if tokens := tokens_in(bits):
            more = f" and {len(tokens) - 5} more" if tokens[5:] else ""
            differences.append(f"{verb} {spell(tokens[:5], vocabulary)}{more}")
    return "answers", "xgrammar's mask", f"one that {' and '.join(differences)}"


def _bits_of(words: list[int], size: int) -> int:
    """The first `size` bits of a row of a bitmask, as one number."""
    packed = struct.pack(f"<{len(words)}i", *words)
    return int.from_bytes(packed, "little") & ((1 << size) - 1)


def spell(tokens: Sequence[Any], vocabulary: decoding.Vocabulary) -> str:
    """Tokens as a list of their texts, such as `['a', STOP, -1]`."""
    words = []
    for token in tokens:
        is_known = isinstance(token, int) and 0 <= token < vocabulary.size
        text = vocabulary.decode([token]) if is_known else ""
        words.append("STOP" if token == STOP else repr(text or token))
    return f"[{', '.join(words)}]"
