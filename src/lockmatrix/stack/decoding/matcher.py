"""One request's place in its grammar."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lockmatrix.stack.decoding.bitmask import WORD_BITS
from lockmatrix.stack.decoding.lazy import require

if TYPE_CHECKING:
    from torch import Tensor

    from lockmatrix.stack.decoding.compiler import CompiledGrammar


class Matcher:
    """Tracks one request's tokens through a grammar, and says which may come next.

    It wraps an `xgrammar.GrammarMatcher`, which must be given no token after a stop token.
    `stop_tokens` end this request in addition to the vocabulary's own.

    Every stop token is refused until the grammar is complete. Unlike xgrammar's, this matcher
    neither warns nor raises when it is used after one. It belongs to one thread at a time.
    """

    def __init__(self, grammar: CompiledGrammar, *, stop_tokens: Iterable[int] = ()) -> None:
        self.vocabulary = vocabulary = grammar.vocabulary
        self._extra_stops = vocabulary.check_stop_tokens(stop_tokens) - vocabulary.stop_tokens
        self.stop_tokens = vocabulary.stop_tokens | self._extra_stops
        # Given extra stop tokens, xgrammar allows them wherever their spelling fits, and releases
        # differ on what accepting one then means. So it is only ever shown one of its own.
        self._native_stop = min(vocabulary.stop_tokens)
        self._native = require("xgrammar").GrammarMatcher(grammar.native)
        self._tokens: list[int] = []
        self._terminated = False

    @property
    def terminated(self) -> bool:
        """Whether a stop token has been accepted."""
        return self._terminated

    @property
    def tokens(self) -> tuple[int, ...]:
        """Everything accepted so far, with the stop token if there was one."""
        return tuple(self._tokens)

    @property
    def text(self) -> str:
        """The output so far, without the stop token."""
        return self.vocabulary.decode(self._tokens[:-1] if self._terminated else self._tokens)

    def accept(self, tokens: Iterable[int]) -> int:
        """Advance until a token is refused or ends the request; return how many were taken.

        An id outside the vocabulary, such as the padding -1, is refused.
        """
        before = len(self._tokens)
        for token in tokens:
            if self._terminated or not self._advance(token):
                break
        return len(self._tokens) - before

    def validate(self, draft: Sequence[int]) -> list[int]:
        """The prefix of `draft` that `accept` would take. The state is left as it was."""
        taken = self.accept(draft)
        self.rollback(taken)
        return list(draft[:taken])

    def rollback(self, count: int) -> None:
        """Forget the last `count` accepted tokens.

        That undoes termination, as `reset` does. Raises ValueError if there are fewer.
        """
        if not 0 <= count <= len(self._tokens):
            raise ValueError(f"cannot roll back {count} of {len(self._tokens)} accepted tokens")
        if count:
            self._native.rollback(count)
            del self._tokens[-count:]
            self._terminated = False

    def reset(self) -> None:
        """Forget every accepted token and return to the start of the grammar."""
        self._native.reset()
        self._tokens.clear()
        self._terminated = False

    def fill(self, bitmask: Tensor, row: int = 0) -> None:
        """Write the tokens that may come next. After the end, those are the stop tokens."""
        rows, words = bitmask.shape
        if not 0 <= row < rows:
            raise ValueError(f"row {row} is outside a bitmask of {rows} rows")
        if words != math.ceil(self.vocabulary.size / WORD_BITS):
            raise ValueError(f"the bitmask was not allocated for {self.vocabulary.size} tokens")
        if self._terminated:
            # A row that allowed nothing would turn into NaN in a sampler's softmax.
            bitmask[row] = 0
            _write_bits(bitmask[row], self.stop_tokens, allowed=True)
            return
        self._native.fill_next_token_bitmask(bitmask, row)
        if self._extra_stops:
            word, bit = divmod(self._native_stop, WORD_BITS)
            complete = bool(int(bitmask[row, word]) & (1 << bit))
            _write_bits(bitmask[row], self._extra_stops, allowed=complete)

    def fill_draft(self, bitmask: Tensor, row: int, draft: Sequence[int]) -> None:
        """Fill `len(draft) + 1` rows from `row` on: before each token of a valid draft, and after.

        The state is left as it was.
        """
        before = len(self._tokens)
        try:
            self.fill(bitmask, row)
            for offset, token in enumerate(draft, 1):
                if not self.accept((token,)):
                    raise ValueError(f"token {token} of the draft is refused: validate it first")
                self.fill(bitmask, row + offset)
        finally:
            self.rollback(len(self._tokens) - before)

    def _advance(self, token: int) -> bool:
        # Drafts are padded with -1 and may hold reserved ids, and xgrammar warns of both.
        is_stop = token in self.stop_tokens
        is_text = 0 <= token < self.vocabulary.size and token not in self.vocabulary.special_tokens
        if not (is_stop or is_text):
            return False
        if not self._native.accept_token(self._native_stop if is_stop else token):
            return False
        self._tokens.append(token)
        self._terminated = is_stop
        return True


def _write_bits(row: Tensor, tokens: Iterable[int], *, allowed: bool) -> None:
    for token in tokens:
        word, bit = divmod(token, WORD_BITS)
        # The words are signed, so the top bit is a negative number.
        flag = -(1 << bit) if bit == WORD_BITS - 1 else 1 << bit
        if allowed:
            row[word] = row[word] | flag
        else:
            row[word] = row[word] & ~flag
