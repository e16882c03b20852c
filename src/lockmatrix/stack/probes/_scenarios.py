"""The drafts of `termination` and the load of `soak`, as calls on a project's matcher."""

import functools
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from lockmatrix.stack.probes._bytes import STOP
from lockmatrix.stack.probes._contract import (
    Call,
    OutsideContractError,
    Reference,
    Stream,
    Tokens,
    apply_call,
    has_ended,
    tokens_in,
)
from lockmatrix.stack.probes._drafts import FILLERS, SENTENCES, Draft, drafts_ending
from lockmatrix.stack.probes._load import DRAFT_LENGTH, Load

#: No sentence of the drafts' grammars has this token.
_REFUSED = ord("!")
_ENDED = [("is_terminated",)]
_NOT_ENDED = [("is_terminated",), ("fill",)]
_MIXED_REQUESTS, _MIXED_CALLS = 300, 30
#: The methods of the mixed requests, each as often as it should be drawn.
_MIX = (*["accept", "fill"] * 4, *["rollback", "validate", "is_terminated"] * 2, "reset")

#: One request's calls, each as a method's name and its argument if it has one.
Script = list[Any]


def draft_calls(load: Load, offered: Collection[str]) -> list[Call]:
    """Several short requests for each draft, using only the methods that are offered."""
    calls = []
    for grammar, sentence in SENTENCES.items():
        reference = Reference(load.compiler, grammar)
        for draft in drafts_ending(sentence):
            for script in _scripts(draft):
                if {"rollback", "reset"} & {step[0] for step in script} <= set(offered):
                    stream = Stream(reference)
                    calls += [Call(stream, *step) for step in script if step[0] in offered]
    return calls


def _scripts(draft: Draft) -> Iterator[Script]:
    """Each tries one thing, so that no fault hides behind another."""
    history, live, dead = (tuple(part) for part in draft)
    begin, finish = ("accept", history), ("accept", live + dead)
    again = ("accept", history + live)
    yield [begin, *_NOT_ENDED, finish, *_ENDED]
    yield [begin, ("validate", live + dead), *_NOT_ENDED, ("accept", live), *_ENDED]
    for method in ("accept", "validate"):
        yield [again, (method, dead or FILLERS[:1]), *_ENDED]
    for depth in range(1, len(live) + 1):
        yield [begin, finish, ("rollback", depth), *_NOT_ENDED, ("accept", live[-depth:]), *_ENDED]
    yield [begin, finish, ("reset",), *_NOT_ENDED, again, *_ENDED]
    yield [begin, ("reset",), *_NOT_ENDED, again, *_ENDED]
    if not dead:
        for refused in ((*live[:-1], _REFUSED), (*live[:-1], _REFUSED, STOP), (_REFUSED, *live)):
            yield [begin, ("validate", refused), *_NOT_ENDED, ("accept", refused)]
        too_early = (STOP, *history)
        yield [("validate", too_early), *_NOT_ENDED, ("accept", too_early)]


def mixed_calls(load: Load, offered: Collection[str]) -> list[Call]:
    """Requests that use the methods in a seeded random order, as no fixed script would.

    They find what a matcher wrongly keeps, such as a mask from before a rollback.
    """
    references = [Reference(load.compiler, kind.grammar) for kind in load.kinds]
    methods = [method for method in _MIX if method in offered]
    calls = []
    for number in range(_MIXED_REQUESTS):
        stream = Stream(references[number % len(references)])
        history: Tokens = ()
        for method in load.random.choices(methods, k=_MIXED_CALLS):
            call = Call(stream, method, _argument_for(method, load, stream.reference, history))
            with suppress(OutsideContractError):
                _, history = apply_call(call, history)
                calls.append(call)
    return calls


def _argument_for(method: str, load: Load, reference: Reference, history: Tokens) -> Any:
    """A count to roll back, or a few tokens that go on from `history`."""
    if method == "rollback":
        return load.random.randint(1, DRAFT_LENGTH)
    if method not in ("accept", "validate"):
        return None
    tokens: Tokens = ()
    for _ in range(load.random.choice((1, 1, 2, 3))):
        if has_ended(history + tokens):
            return (*tokens, load.random.choice(FILLERS))
        tokens += (load.random.choice(_likely_tokens(reference.mask(history + tokens))),)
    return tokens


def load_calls(load: Load, offered: Collection[str]) -> list[Call]:
    """The whole batch decoded to its end, with each phase of a step done for all its requests."""
    references = {kind.grammar: Reference(load.compiler, kind.grammar) for kind in load.kinds}
    running: dict[Stream, Tokens] = {
        Stream(references[kind.grammar]): () for kind in load.requests()
    }
    calls = []
    while running:
        checking, committing = [], []
        for stream, history in list(running.items()):
            check, commit, running[stream] = _step(load, stream.reference, history, offered)
            checking += [Call(stream, *step) for step in check if step[0] in offered]
            committing += [Call(stream, *step) for step in commit]
            if has_ended(running[stream]):
                del running[stream]
        calls += checking + committing
    return calls


def _step(
    load: Load, reference: Reference, history: Tokens, offered: Collection[str]
) -> tuple[Script, Script, Tokens]:
    """One request's step: the calls that check a draft, those that commit, and the new history."""
    guess = tuple(load.guess(reference.grammar, len(history)))
    valid = reference.prefix(history, guess)
    if not has_ended(valid):
        guess = tuple(token for token in guess if token >= 0)
        valid = reference.prefix(history, guess)
    check: Script = [("validate", guess), ("fill",)] if guess else [("fill",)]
    if valid and "rollback" in offered:
        check += [("accept", valid), ("rollback", len(valid))]

    # The model agrees with most drafts. After the tokens that it agrees with, it samples one.
    agreed = valid if load.random.random() < 0.8 else valid[: len(valid) // 2]
    if has_ended(agreed):
        return check, [("accept", guess), *_ENDED], history + agreed
    agreed += (load.random.choice(_likely_tokens(reference.mask(history + agreed))),)
    return check, [("accept", agreed), ("is_terminated",)], history + agreed


@functools.cache
def _likely_tokens(mask: int) -> list[int]:
    """The tokens that a mask allows, with whole words and the stop token several times over."""
    allowed = tokens_in(mask)
    return allowed + [token for token in allowed if token >= STOP] * 20
