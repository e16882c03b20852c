"""A stop token at any position of a draft ends a request cleanly, and can be undone."""

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding import CompiledGrammar, Matcher
from lockmatrix.stack.probes._bytes import STOP, allowed_tokens, byte_compiler
from lockmatrix.stack.probes._drafts import FILLERS, SENTENCES, Draft, drafts_ending
from lockmatrix.stack.probes._scorecard import Scorecard
from lockmatrix.stack.probes._stderr import captured_stderr, matcher_warnings, no_matcher_warnings
from lockmatrix.stack.protocol import Outcome, Request


def run(request: Request) -> Outcome:
    """Validate, accept, roll back and reset each draft, checking the matcher after every step."""
    card = Scorecard()
    compiler = byte_compiler()
    drafts = 0
    with no_matcher_warnings():
        for grammar, sentence in SENTENCES.items():
            compiled = compiler.compile(grammar)
            masks = _masks_along(compiled, sentence, request.device)
            for draft in drafts_ending(sentence):
                _check_draft(card, Matcher(compiled), draft, masks, request.device)
                drafts += 1
    audible = _unguarded_matcher_warns(compiled, sentence)
    summary = (
        f"{drafts} drafts with a stop token at each position, rolled back and reset: no warning"
    )
    if not audible:
        summary += "\nthis xgrammar does not warn of an unguarded matcher either"
    return card.outcome(summary, drafts=drafts, unguarded_matcher_warns=audible)


def _masks_along(grammar: CompiledGrammar, sentence: bytes, device: str) -> list[set[int]]:
    """What is allowed after each prefix, from matchers that have never been rolled back."""
    masks = []
    for length in range(len(sentence) + 1):
        matcher = Matcher(grammar)
        matcher.accept(sentence[:length])
        masks.append(allowed_tokens(matcher, device))
    return [*masks, {STOP}]


def _check_draft(
    card: Scorecard, matcher: Matcher, draft: Draft, masks: list[set[int]], device: str
) -> None:
    tokens = draft.live + draft.dead
    whole = draft.history + draft.live

    def expect(what: str, actual: object, expected: object) -> None:
        card.expect(f"draft {tokens} after {bytes(draft.history)!r}, {what}", actual, expected)

    def expect_state(when: str, length: int) -> None:
        expect(f"tokens {when}", list(matcher.tokens), whole[:length])
        expect(f"terminated {when}", matcher.terminated, length == len(whole))
        expect(f"wrong mask bits {when}", allowed_tokens(matcher, device) ^ masks[length], set())

    matcher.accept(draft.history)
    expect("valid prefix", matcher.validate(tokens), draft.live)
    expect_state("after validating", len(draft.history))
    bitmask = decoding.allocate_bitmask(len(draft.live) + 1, matcher.vocabulary.size)
    matcher.fill_draft(bitmask, 0, draft.live)
    expect_state("after filling its masks", len(draft.history))

    for depth in range(1, len(draft.live) + 1):
        remaining = whole[len(matcher.tokens) :]
        expect("tokens taken", matcher.accept(remaining + draft.dead), len(remaining))
        expect("valid prefix after the end", matcher.validate(tokens), [])
        expect("tokens taken after the end", matcher.accept(tokens), 0)
        expect_state("after accepting", len(whole))
        matcher.rollback(depth)
        expect_state(f"after rolling back {depth}", len(whole) - depth)

    matcher.accept(tokens)
    matcher.reset()
    expect_state("after a reset", 0)
    expect("tokens taken after a reset", matcher.accept(whole + draft.dead), len(whole))


def _unguarded_matcher_warns(grammar: CompiledGrammar, sentence: bytes) -> bool:
    """Whether xgrammar's own matcher warns when it is given a token after the stop token.

    This is the control: silence is evidence only if a misused matcher would have been heard.
    """
    import xgrammar

    matcher = xgrammar.GrammarMatcher(grammar.native)
    with captured_stderr() as new_lines:
        for token in (*sentence, STOP, FILLERS[0]):
            matcher.accept_token(token)
        return bool(matcher_warnings(new_lines()))
