"""The decoding loop, plain and speculative, over any source of logits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lockmatrix.stack.decoding.bitmask import allocate_bitmask, apply_bitmask
from lockmatrix.stack.decoding.errors import DecodingError
from lockmatrix.stack.decoding.lazy import require

if TYPE_CHECKING:
    from torch import Tensor

    from lockmatrix.stack.decoding.matcher import Matcher


@dataclass(eq=False)
class Job:
    """One request. Its output accumulates in its matcher.

    `prompt` is token ids. `max_tokens` bounds the output, with its stop token; if that cuts it
    short, the matcher is not `terminated`.
    """

    prompt: Sequence[int]
    matcher: Matcher
    max_tokens: int = 256

    @property
    def context(self) -> list[int]:
        """The prompt, followed by the output so far."""
        return [*self.prompt, *self.matcher.tokens]

    @property
    def room(self) -> int:
        """How many more tokens it may produce."""
        return 0 if self.matcher.terminated else max(0, self.max_tokens - len(self.matcher.tokens))


@dataclass
class Totals:
    """Counts from one run of `decode`, over all its jobs."""

    steps: int = 0
    #: Draft tokens proposed, and those of them that became output.
    drafted: int = 0
    accepted: int = 0


#: Guesses how a job goes on. Any ids will do: a wrong guess costs only time.
Drafter = Callable[[Job], Sequence[int]]
#: Logits for each job in turn: one row after its context, and one after each token of its draft.
Scorer = Callable[[Sequence[Job], Sequence[Sequence[int]]], "Tensor"]


def decode(
    score: Scorer,
    jobs: Sequence[Job],
    *,
    drafter: Drafter | None = None,
    temperature: float = 0.0,
    seed: int = 0,
) -> Totals:
    """Run all `jobs` together until each has stopped or used up its `max_tokens`.

    `score(jobs, drafts)` returns one tensor of logits. For each job in turn, it has a row for the
    position after `job.context`, and then one for the position after each token of its draft.

    A `temperature` of 0 is greedy; any other samples, repeatably for one `seed`.

    `drafter` is any function from a job to token ids. Those that the grammar refuses, or that
    follow a stop token, are dropped. It changes neither greedy output nor the distribution of
    sampled output, except that half precision may round a near tie the other way.

    Raises DecodingError if the grammar refuses a token that was sampled.
    """
    _check_jobs(jobs)
    sample = _sampler(temperature, seed)
    totals = Totals()
    while jobs := [job for job in jobs if job.room]:
        guesses = [drafter(job) if drafter else () for job in jobs]
        # A step yields one token more than its draft, so the last place is not drafted.
        drafts = [
            job.matcher.validate(guess[: job.room - 1])
            for job, guess in zip(jobs, guesses, strict=True)
        ]
        logits = score(jobs, drafts)
        _constrain(logits, jobs, drafts)
        sampled = iter(sample(logits))
        for job, draft in zip(jobs, drafts, strict=True):
            rows = [next(sampled) for _ in range(len(draft) + 1)]
            totals.accepted += _commit(job.matcher, draft, rows)
        totals.drafted += sum(map(len, guesses))
        totals.steps += 1
    return totals


def _check_jobs(jobs: Sequence[Job]) -> None:
    if len({id(job.matcher) for job in jobs}) != len(jobs):
        raise ValueError("each job needs a matcher of its own")
    if len({job.matcher.vocabulary.size for job in jobs}) > 1:
        raise ValueError("the jobs of one batch must share a vocabulary")


def _constrain(logits: Tensor, jobs: Sequence[Job], drafts: Sequence[Sequence[int]]) -> None:
    """Mask each row of `logits` with what its job's grammar allows at that position."""
    vocab_size = jobs[0].matcher.vocabulary.size
    bitmask = allocate_bitmask(len(jobs) + sum(map(len, drafts)), vocab_size)
    row = 0
    for job, draft in zip(jobs, drafts, strict=True):
        job.matcher.fill_draft(bitmask, row, draft)
        row += len(draft) + 1
    apply_bitmask(logits, bitmask, vocab_size=vocab_size)


def _commit(matcher: Matcher, draft: Sequence[int], sampled: Sequence[int]) -> int:
    """Keep what was sampled up to its first departure from the draft; count the agreements.

    Only sampled tokens are ever kept, which is why a draft cannot change the output.
    """
    agreed = 0
    while agreed < len(draft) and draft[agreed] == sampled[agreed]:
        agreed += 1
    taken = matcher.accept(sampled[: agreed + 1])
    if taken <= agreed and not matcher.terminated:
        raise DecodingError(
            f"the grammar refuses token {sampled[taken]}, sampled after {matcher.text[-40:]!r}: "
            "the mask is wrong, or no token can spell what comes next"
        )
    return agreed


def _sampler(temperature: float, seed: int) -> Callable[[Tensor], list[int]]:
    if not 0 <= temperature < float("inf"):
        raise ValueError(f"temperature must be zero or more, not {temperature}")
    torch = require("torch")
    # Noise is drawn on the CPU, so that a seed means the same on every device.
    generator = torch.Generator().manual_seed(seed)

    def sample(logits: Tensor) -> list[int]:
        if temperature:
            # The Gumbel trick. Clamping keeps the noise finite, so forbidden stays forbidden.
            uniform = torch.rand(logits.shape, generator=generator).clamp_(min=1e-20)
            logits = logits.float() / temperature - (-uniform.log()).log().to(logits.device)
        return list(logits.argmax(dim=-1).tolist())

    return sample
