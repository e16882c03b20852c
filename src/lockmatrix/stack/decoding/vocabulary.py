"""What each token spells, and which tokens end a request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from lockmatrix.stack.decoding.lazy import require


class Vocabulary:
    """A model's tokens, held as an `xgrammar.TokenizerInfo`.

    Build one with `from_tokens` or `from_tokenizer`.
    """

    def __init__(self, info: Any, stop_tokens: Iterable[int] = ()) -> None:
        self.info = info
        self.size: int = info.vocab_size
        # xgrammar drops in silence any that were asked for and are out of range.
        self.check_stop_tokens(stop_tokens)
        self.stop_tokens: frozenset[int] = frozenset(info.stop_token_ids)
        if not self.stop_tokens:
            raise ValueError("a vocabulary needs a stop token, or no request could end")
        #: Ids that spell nothing: reserved tokens and the model's padding.
        self.special_tokens = frozenset(info.special_token_ids)
        self._spellings: list[bytes] = info.decoded_vocab

    @classmethod
    def from_tokens(
        cls, tokens: Sequence[bytes], stop_tokens: Iterable[int], *, size: int | None = None
    ) -> Vocabulary:
        """Build a vocabulary from the bytes of each token, in order of id.

        `size` is the width of the model's logits, where that exceeds `len(tokens)`.
        """
        if size is not None and size < len(tokens):
            raise ValueError(f"size is {size}, but there are {len(tokens)} tokens")
        stops = list(stop_tokens)
        info = require("xgrammar").TokenizerInfo(
            list(tokens), vocab_size=size, stop_token_ids=stops
        )
        return cls(info, stops)

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, *, stop_tokens: Iterable[int] | None = None, size: int | None = None
    ) -> Vocabulary:
        """Build a vocabulary from a transformers tokenizer.

        Its end-of-sequence token is the default stop token. `size` is as in `from_tokens`.
        """
        stops = None if stop_tokens is None else list(stop_tokens)
        info = require("xgrammar").TokenizerInfo.from_huggingface(
            tokenizer, vocab_size=size, stop_token_ids=stops
        )
        return cls(info, stops or ())

    def check_stop_tokens(self, tokens: Iterable[int]) -> frozenset[int]:
        """Return `tokens` as a set; raise ValueError if one is outside the vocabulary."""
        unique = frozenset(tokens)
        for token in unique:
            if not 0 <= token < self.size:
                raise ValueError(f"stop token {token} is outside the {self.size} tokens")
        return unique

    def decode(self, tokens: Iterable[int]) -> str:
        """Spell `tokens` as the grammar saw them. A character cut short becomes U+FFFD."""
        return b"".join(self._spellings[token] for token in tokens).decode(errors="replace")
