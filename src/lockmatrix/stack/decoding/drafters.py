"""Drafters for speculative decoding: each guesses a job's next tokens."""

from typing import Any

from lockmatrix.stack.decoding.loop import Drafter, Job, decode
from lockmatrix.stack.decoding.models import ModelScorer


def draft_by_lookup(length: int = 4, *, longest_match: int = 3) -> Drafter:
    """Make a drafter that guesses the last few tokens go on as they did when they last appeared.

    It looks in the prompt and the output for the last `longest_match` tokens, and then for fewer. A
    draft has up to `length` tokens.
    """
    _check_positive(length=length, longest_match=longest_match)

    def draft(job: Job) -> list[int]:
        context = job.context
        for size in range(longest_match, 0, -1):
            for end in range(len(context) - 1, size - 1, -1):
                if context[end - size : end] == context[-size:]:
                    return context[end : end + length]
        return []

    return draft


def draft_with_model(model: Any, length: int = 4) -> Drafter:
    """Make a drafter from a smaller model of the same vocabulary.

    It decodes up to `length` tokens, greedily and under the job's grammar.
    """
    _check_positive(length=length)
    score = ModelScorer(model)

    def draft(job: Job) -> tuple[int, ...]:
        start = len(job.matcher.tokens)
        ahead = Job(job.prompt, job.matcher, max_tokens=start + min(length, job.room))
        try:
            # Scored as `job`, whose cache outlives this one draft.
            decode(lambda _, drafts: score([job], drafts), [ahead])
            return job.matcher.tokens[start:]
        finally:
            job.matcher.rollback(len(job.matcher.tokens) - start)

    return draft


def _check_positive(**values: int) -> None:
    for name, value in values.items():
        if value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")
