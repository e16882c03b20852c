"""Token bitmasks: one row per position, one bit per token, set where the token is allowed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lockmatrix.stack.decoding.lazy import require, require_options

if TYPE_CHECKING:
    from torch import Tensor

WORD_BITS = 32


def allocate_bitmask(rows: int, vocab_size: int) -> Tensor:
    """Make a mask that allows every token. It lives on the CPU, where matchers fill it."""
    if rows < 0 or vocab_size < 1:
        raise ValueError(f"cannot make a bitmask of {rows} rows for {vocab_size} tokens")
    return require("xgrammar").allocate_token_bitmask(rows, vocab_size)


def apply_bitmask(
    logits: Tensor,
    bitmask: Tensor,
    *,
    rows: Sequence[int] | None = None,
    vocab_size: int | None = None,
    backend: str | None = None,
) -> None:
    """Set the logits of forbidden tokens to minus infinity, in place and on their own device.

    Row `i` of the mask applies to row `i` of the logits; with `rows`, the others are untouched.
    Columns from `vocab_size` on (by default, those that the mask does not reach) are a model's
    padding. They stand for no token, so they are forbidden too. `backend` names one of
    xgrammar's kernels in place of the one that it picks for the device.

    One such name is `torch_compile`. `backend` needs xgrammar 0.1.30 or newer.
    """
    apply = require("xgrammar").apply_token_bitmask_inplace
    _check_layout(logits, bitmask)
    indices = None if rows is None else [int(row) for row in rows]
    _check_rows(indices, len(logits), len(bitmask))
    covered = min(logits.shape[1], bitmask.shape[1] * WORD_BITS)
    if vocab_size is None:
        vocab_size = covered
    elif not 0 < vocab_size <= covered:
        raise ValueError(f"vocab_size is {vocab_size}, but logits and mask cover {covered} tokens")
    options = {} if backend is None else {"backend": backend}
    require_options(apply, options)
    if indices == [] or len(logits) == 0:
        return

    on_device = bitmask.to(logits.device).contiguous()
    apply(logits, on_device, vocab_size=vocab_size, indices=indices, **options)
    if vocab_size < logits.shape[1]:
        masked_rows = slice(None) if indices is None else indices
        logits[masked_rows, vocab_size:] = float("-inf")


# The kernels work on raw pointers: what gets past these two checks corrupts memory silently.


def _check_layout(logits: Tensor, bitmask: Tensor) -> None:
    if logits.dim() != 2 or bitmask.dim() != 2:
        raise ValueError(
            "logits and bitmask must have two dimensions, "
            f"not shapes {tuple(logits.shape)} and {tuple(bitmask.shape)}"
        )
    if bitmask.dtype != require("torch").int32:
        raise ValueError(f"the bitmask must be int32, not {bitmask.dtype}")
    if logits.stride(1) != 1:
        raise ValueError("each row of the logits must be contiguous")


def _check_rows(rows: list[int] | None, logit_rows: int, mask_rows: int) -> None:
    if rows is None:
        if logit_rows != mask_rows:
            raise ValueError(f"the logits have {logit_rows} rows and the bitmask has {mask_rows}")
        return
    shared = min(logit_rows, mask_rows)
    for row in rows:
        if not 0 <= row < shared:
            raise ValueError(f"row {row} is outside the {shared} that logits and bitmask share")
    if len(set(rows)) != len(rows):
        raise ValueError("rows must not repeat")
