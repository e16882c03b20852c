"""Generate with a transformers causal language model."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lockmatrix.stack.decoding.lazy import require
from lockmatrix.stack.decoding.loop import Drafter, Job, Totals, decode

if TYPE_CHECKING:
    from torch import Tensor


def generate(
    model: Any,
    jobs: Sequence[Job],
    *,
    drafter: Drafter | None = None,
    temperature: float = 0.0,
    seed: int = 0,
) -> Totals:
    """Decode `jobs` on the model's device; speculatively, if there is a `drafter`.

    Each output is left in its job's matcher. `drafter`, `temperature` and `seed` are as in
    `decode`. The model runs once for each job and step: only masking and sampling are batched.
    """
    return decode(ModelScorer(model), jobs, drafter=drafter, temperature=temperature, seed=seed)


class ModelScorer:
    """A `Scorer` that gets its logits from a transformers model.

    Each job has its own forward pass and key-value cache, so that no job is ever padded.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._torch = require("torch")
        # Newer transformers rename the argument, and the field of the output with it.
        renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if renamed else "past_key_values"
        self._caches: weakref.WeakKeyDictionary[Job, tuple[list[int], Any]]
        self._caches = weakref.WeakKeyDictionary()

    def __call__(self, jobs: Sequence[Job], drafts: Sequence[Sequence[int]]) -> Tensor:
        """For each job in turn, the logits after its context and after each token of its draft."""
        rows = [self._score(job, draft) for job, draft in zip(jobs, drafts, strict=True)]
        return self._torch.cat(rows)

    def _score(self, job: Job, draft: Sequence[int]) -> Tensor:
        if not job.prompt:
            raise ValueError("a model needs a prompt of at least one token")
        tokens = [*job.context, *draft]
        wanted = len(draft) + 1
        kept, cache = self._reusable(job, tokens[:-wanted])
        new = self._torch.tensor([tokens[kept:]], device=self._model.device)
        with self._torch.no_grad():
            output = self._model(input_ids=new, use_cache=True, **{self._cache_name: cache})
        self._caches[job] = (tokens, getattr(output, self._cache_name, None))
        return output.logits[0, -wanted:]

    def _reusable(self, job: Job, prefix: list[int]) -> tuple[int, Any]:
        """The job's cache, less any rejected draft, and the number of tokens left in it."""
        cached, cache = self._caches.pop(job, ([], None))
        kept = 0
        while kept < min(len(cached), len(prefix)) and cached[kept] == prefix[kept]:
            kept += 1
        if cache is None or kept == 0:
            return 0, None
        if kept < len(cached):
            try:
                cache.crop(kept - len(cached))
            except (AttributeError, RuntimeError, ValueError):
                # A full sliding window cannot go back: it has dropped what came before.
                return 0, None
        return kept, cache
