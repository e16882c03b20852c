"""Thousands of speculative requests share one batch, and all end valid with no warning."""

from __future__ import annotations

import collections
import math
import random
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import Grammar, Job
from lockmatrix.stack.probes._bytes import STOP, byte_compiler
from lockmatrix.stack.probes._stderr import no_matcher_warnings
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, Request

if TYPE_CHECKING:
    from torch import Tensor

REQUESTS = 10_000
DRAFT_LENGTH = 5


class Kind(NamedTuple):
    """A kind of request: its grammar, a pattern to judge it by, and words to draft it from."""

    grammar: Grammar
    #: The same language for Python's `re`, which judges the output.
    pattern: str
    #: The usual way to write it: the alternatives for each word, separated by bars.
    words: list[str]


_REPLY = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 0, "maximum": 99},
        "ok": {"type": "boolean"},
    },
    "required": ["id", "ok"],
}
_PING = {
    "type": "function",
    "function": {
        "name": "ping",
        "parameters": {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]},
    },
}


def _kinds() -> list[Kind]:
    call = '<tool_call>\n{"name": "ping", "arguments": {'
    return [
        Kind(
            Grammar.json_schema(_REPLY),
            r'\{"id": [1-9]?[0-9], "ok": (true|false)\}',
            ['{"id": ', "17|42|99", ', "ok": ', "true}|false}"],
        ),
        Kind(Grammar.regex("sm[0-9]{2}a?"), "sm[0-9]{2}a?", ["sm", "80|90"]),
        Kind(Grammar.choice(["yes", "no", "maybe"]), "yes|no|maybe", ["yes|no|maybe"]),
        Kind(Grammar.ebnf('root ::= "<>" ("--" | "++")+'), r"<>(--|\+\+)+", ["<>", "--|++", "--"]),
        Kind(
            decoding.tool_call_grammar("hermes", [_PING], tool_choice=_PING),
            re.escape(call) + r'\s*"n"\s*:\s*[12]\s*\}\}\n</tool_call>',
            [call, '"n": 1|"n": 2', "}}\n</tool_call>"],
        ),
    ]


def _all_words(kinds: list[Kind]) -> list[str]:
    words = set()
    for kind in kinds:
        for slot in kind.words:
            words.update(slot.split("|"))
    return sorted(words)


def _draft_script(kind: Kind, ids: dict[str, int]) -> list[list[int]]:
    """The tokens that a draft picks from at each position: the words, the stop token, then junk."""
    script = []
    for slot in kind.words:
        script.append([ids[word] for word in slot.split("|")])
    script.append([STOP])
    for _ in range(DRAFT_LENGTH):
        script.append([STOP, -1, *script[0]])
    return script


class Traffic:
    """A batch of jobs, with a cheap stand-in for a drafter and a model that mostly agree."""

    def __init__(self, device: str) -> None:
        import torch

        kinds = _kinds()
        words = _all_words(kinds)
        ids = {word: token for token, word in enumerate(words, STOP + 1)}
        compiler = byte_compiler([word.encode() for word in words])
        self.kinds: dict[Job, Kind] = {}
        self._scripts: dict[Job, list[list[int]]] = {}
        for index, kind in enumerate(kinds):
            grammar = compiler.compile(kind.grammar)
            script = _draft_script(kind, ids)
            for _ in range(index, REQUESTS, len(kinds)):
                job = Job([], decoding.Matcher(grammar), max_tokens=1000)
                self.kinds[job] = kind
                self._scripts[job] = script
        self._random = random.Random(0)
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
        start = len(job.matcher.tokens)
        slots = self._scripts[job][start : start + self._random.randint(1, DRAFT_LENGTH)]
        guess = [self._random.choice(slot) for slot in slots]
        self._guesses[job] = guess
        return guess

    def score(self, jobs: Sequence[Job], drafts: Sequence[Sequence[int]]) -> Tensor:
        """Return random rows of logits, and count the drafts that ran past their stop token."""
        for job, draft in zip(jobs, drafts, strict=True):
            if STOP in draft and len(draft) < len(self._guesses[job]):
                self.overruns += 1
        rows = len(jobs) + sum(map(len, drafts))
        return self._table[self._random.choices(range(len(self._table)), k=rows)]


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
