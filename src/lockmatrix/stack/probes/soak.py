"""Thousands of speculative requests share one batch, and all end valid with no warning."""

from __future__ import annotations

import collections
import math
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import Job
from lockmatrix.stack.probes._bytes import STOP
from lockmatrix.stack.probes._load import Kind, Load
from lockmatrix.stack.probes._stderr import no_matcher_warnings
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, Request

if TYPE_CHECKING:
    from torch import Tensor


class Traffic:
    """A batch of jobs, with a cheap stand-in for a drafter and a model that mostly agree."""

    def __init__(self, device: str) -> None:
        import torch

        self._load = Load()
        compiler = self._load.compiler
        self.kinds: dict[Job, Kind] = {}
        for kind in self._load.requests():
            matcher = decoding.Matcher(compiler.compile(kind.grammar))
            self.kinds[Job([], matcher, max_tokens=1000)] = kind
        # Logits are rows of this table. Whole words are likelier than single bytes.
        generator = torch.Generator().manual_seed(0)
        table = torch.rand(4096, compiler.vocabulary.size, generator=generator)
        table[:, STOP:] += 0.9
        self._table = table.to(device)
        #: Drafts with tokens after a stop token that the grammar accepts.
        self.overruns = 0
        self._guesses: dict[Job, list[int]] = {}

    def draft(self, job: Job) -> list[int]:
        """Guess a few tokens from the job's script, which runs on past the stop token."""
        guess = self._load.guess(self.kinds[job].grammar, len(job.matcher.tokens))
        self._guesses[job] = guess
        return guess

    def score(self, jobs: Sequence[Job], drafts: Sequence[Sequence[int]]) -> Tensor:
        """Return random rows of logits, and count the drafts that ran past their stop token."""
        for job, draft in zip(jobs, drafts, strict=True):
            if STOP in draft and len(draft) < len(self._guesses[job]):
                self.overruns += 1
        rows = len(jobs) + sum(map(len, drafts))
        return self._table[self._load.random.choices(range(len(self._table)), k=rows)]


def run(request: Request) -> Outcome:
    """Decode the whole batch and check its outputs, once or until `request.duration` is over."""
    duration = request.duration or 0
    if not 0 <= duration < math.inf:
        raise ValueError(f"the duration must be zero or more seconds, not {duration}")
    traffic = Traffic(request.device)
    jobs = list(traffic.kinds)
    counts: collections.Counter[str] = collections.Counter()
    start = time.monotonic()
    while not counts or time.monotonic() - start < duration:
        with no_matcher_warnings():
            totals = decoding.decode(traffic.score, jobs, drafter=traffic.draft)
        _check_outputs(traffic.kinds)
        counts.update(
            rounds=1,
            requests=len(jobs),
            tokens=sum(len(job.matcher.tokens) for job in jobs),
            drafted=totals.drafted,
            accepted=totals.accepted,
        )
        for job in jobs:
            job.matcher.reset()
    seconds = round(time.monotonic() - start, 1)
    return Outcome(
        "passed",
        f"{counts['requests']:,} requests, {len(jobs):,} at a time: all valid, no warning\n"
        f"{counts['tokens']:,} tokens in {seconds} s on {request.device}; "
        f"{traffic.overruns:,} drafts ran past their stop token",
        {**counts, "drafts_past_stop": traffic.overruns, "seconds": seconds},
    )


def _check_outputs(kinds: dict[Job, Kind]) -> None:
    invalid = []
    for job, kind in kinds.items():
        if not job.matcher.terminated or not re.fullmatch(kind.pattern, job.matcher.text):
            invalid.append(job.matcher.text)
    if invalid:
        raise ProbeFailedError(
            f"{len(invalid):,} of {len(kinds):,} requests are invalid or unfinished, "
            f"such as {invalid[0][:200]!r}"
        )
