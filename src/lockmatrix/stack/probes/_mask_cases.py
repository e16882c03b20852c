"""Logits and masks to try a kernel on, and what plain integer arithmetic says must come out."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

BATCH = 5


@dataclass(frozen=True)
class Layout:
    """The shape of a batch of logits, and the rows to mask (None for all of them)."""

    name: str
    vocab_size: int
    #: Columns of the logits. Those past the vocabulary are padding.
    width: int
    rows: tuple[int, ...] | None = None


# Each vocabulary spans more than one of the Triton kernel's blocks of 4,096 tokens. The padded
# ones end inside a word, and leave the rows of the logits unaligned.
PLAIN = Layout("every row", 4160, 4160)
ROWS = Layout("row indices", 4160, 4160, rows=(3, 0, 4))
PADDED = Layout("a padded vocabulary", 4133, 4203)
PADDED_ROWS = Layout("row indices and a padded vocabulary", 4133, 4203, rows=(4, 1, 2))
LAYOUTS = (PLAIN, ROWS, PADDED, PADDED_ROWS)
DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Case:
    """One trial of a mask kernel: a type of logits and a layout."""

    dtype: str
    layout: Layout

    def __str__(self) -> str:
        return f"{self.dtype} with {self.layout.name}"

    def find_mismatch(self, apply: Callable[..., None], device: str) -> str | None:
        """Mask seeded random logits with `apply`; describe any difference from the reference."""
        import torch

        layout = self.layout
        source = random.Random(str(self))
        words = []
        for _ in range(BATCH):
            words.append([_random_word(source) for _ in range(math.ceil(layout.vocab_size / 32))])
        values = []
        for _ in range(BATCH):
            values.append([source.uniform(-20, 20) for _ in range(layout.width)])
        logits = torch.tensor(values, dtype=getattr(torch, self.dtype))
        expected = _reference(logits.tolist(), words, layout)

        logits = logits.to(device)
        bitmask = torch.tensor(words, dtype=torch.int32)
        apply(logits, bitmask, rows=layout.rows, vocab_size=layout.vocab_size)
        return _compare(logits.tolist(), expected)


def _random_word(source: random.Random) -> int:
    """A signed 32-bit word: one time in four, one that kernels treat specially or get wrong."""
    if source.random() < 0.25:
        return source.choice([0, -1, 1, -(2**31), 2**31 - 1])
    return source.randrange(-(2**31), 2**31)


def _reference(
    logits: list[list[float]], words: list[list[int]], layout: Layout
) -> list[list[float]]:
    """Mask `logits` in place, in plain Python, and return them."""
    for row in layout.rows or range(BATCH):
        for token in range(layout.width):
            word, bit = divmod(token, 32)
            if token >= layout.vocab_size or not words[row][word] & (1 << bit):
                logits[row][token] = -math.inf
    return logits


def _compare(actual: list[list[float]], expected: list[list[float]]) -> str | None:
    wrong = []
    for row in range(BATCH):
        for token, value in enumerate(expected[row]):
            if actual[row][token] != value:
                wrong.append((row, token))
    if not wrong:
        return None
    row, token = wrong[0]
    return (
        f"{len(wrong)} logits differ; row {row}, token {token} "
        f"is {actual[row][token]:g}, not {expected[row][token]:g}"
    )
