"""Speculative drafts with a stop token at each position, for `termination` and `engine`."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from lockmatrix.stack.decoding import Grammar
from lockmatrix.stack.probes._bytes import STOP

LONGEST_DRAFT = 5
#: One grammar that has to end where its sentence does, and one that could go on.
SENTENCES = {
    Grammar.json_schema({"type": "array", "items": {"type": "integer"}}): b"[1, 22]",
    Grammar.regex("a[0-9]+"): b"a12345",
}
#: What follows the stop token: text, more stop tokens, or an engine's padding.
FILLERS = (ord("1"), STOP, -1)


class Draft(NamedTuple):
    """A draft that holds a stop token, and the tokens that come before the draft."""

    #: Accepted beforehand.
    history: list[int]
    #: The draft up to and including its stop token, and the rest of it.
    live: list[int]
    dead: list[int]


def drafts_ending(sentence: bytes) -> Iterator[Draft]:
    """Every draft that ends the sentence: of each length, and with each filler."""
    for length, filler in itertools.product(range(1, LONGEST_DRAFT + 1), FILLERS):
        for position in range(length):
            cut = len(sentence) - position
            dead = [filler] * (length - position - 1)
            # With nothing after the stop token, every filler would give the same draft.
            if dead or filler == FILLERS[0]:
                yield Draft(list(sentence[:cut]), [*sentence[cut:], STOP], dead)
