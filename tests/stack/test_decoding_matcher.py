import re
from importlib.util import find_spec

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockmatrix.stack.decoding import Grammar, Matcher, allocate_bitmask
from lockmatrix.stack.probes._bytes import STOP, allowed_tokens
from lockmatrix.stack.probes._stderr import captured_stderr, matcher_warnings

if find_spec("xgrammar"):
    import xgrammar

pytestmark = pytest.mark.needs("xgrammar")

A, B, C = b"abc"
#: Bit 31 of its word, which is the sign.
EXTRA_STOP = ord("_")
PADDING = STOP + 1


@pytest.fixture(scope="module")
def grammar(compiler):
    return compiler.compile(Grammar.regex("ab+"))


def allowed_after(tokens):
    """The grammar `ab+`, worked out without xgrammar."""
    if tokens and tokens[-1] in (STOP, EXTRA_STOP):
        return set()
    return [{A}, {B}, {B, STOP, EXTRA_STOP}][min(len(tokens), 2)]


drafts = st.lists(st.sampled_from([A, B, B, B, C, STOP, EXTRA_STOP, PADDING, -1, 10**6]))
steps = st.one_of(
    st.tuples(st.sampled_from(["accept", "validate"]), drafts),
    st.tuples(st.just("accept"), st.just([A, B])),
    st.tuples(st.just("rollback"), st.integers(0, 3)),
    st.tuples(st.just("reset"), st.none()),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(steps, max_size=12))
def test_any_sequence_of_calls_agrees_with_a_plain_model(grammar, calls):
    matcher, tokens = Matcher(grammar, stop_tokens=[EXTRA_STOP]), []
    with captured_stderr() as stderr:
        for call, argument in calls:
            if call == "reset":
                matcher.reset()
                tokens = []
            elif call == "rollback":
                count = min(argument, len(tokens))
                matcher.rollback(count)
                tokens = tokens[: len(tokens) - count]
            else:
                taken = []
                for token in argument:
                    if token not in allowed_after(tokens + taken):
                        break
                    taken.append(token)
                if call == "validate":
                    assert matcher.validate(argument) == taken
                else:
                    assert matcher.accept(argument) == len(taken)
                    tokens += taken
            assert list(matcher.tokens) == tokens
            assert matcher.terminated == matcher._native.is_terminated()
            assert matcher.terminated == (not allowed_after(tokens))
            assert allowed_tokens(matcher) == (allowed_after(tokens) or {STOP, EXTRA_STOP})
        assert stderr() == []


def test_xgrammar_needs_the_guard(grammar):
    bare = xgrammar.GrammarMatcher(grammar.native)
    with captured_stderr() as stderr:
        assert [bare.accept_token(token) for token in (A, B, STOP, B)] == [True, True, True, False]
        assert len(matcher_warnings(stderr())) == 1
    with pytest.raises(RuntimeError, match="terminated"):
        bare.fill_next_token_bitmask(allocate_bitmask(1, grammar.vocabulary.size))


def test_a_stop_token_is_never_text(grammar):
    matcher = Matcher(grammar, stop_tokens=[B])
    assert matcher.accept([A, B]) == 1
    assert allowed_tokens(matcher) == set()


def test_the_text_leaves_out_the_stop_token(grammar):
    matcher = Matcher(grammar)
    assert matcher.accept([A, B, STOP, B]) == 3
    assert (matcher.text, matcher.tokens) == ("ab", (A, B, STOP))


def test_a_draft_gets_the_masks_that_plain_steps_would(grammar):
    matcher, draft = Matcher(grammar), [A, B, STOP]
    together, apart = (allocate_bitmask(5, grammar.vocabulary.size) for _ in range(2))
    matcher.fill_draft(together, 1, draft)
    assert matcher.tokens == ()
    for row, token in enumerate([*draft, STOP], 1):
        matcher.fill(apart, row)
        matcher.accept([token])
    assert together.equal(apart)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda matcher, mask: matcher.rollback(2), "cannot roll back 2 of 1"),
        (lambda matcher, mask: matcher.rollback(-1), "cannot roll back -1"),
        (lambda matcher, mask: matcher.fill(mask, 4), "row 4 is outside"),
        (lambda matcher, mask: matcher.fill(allocate_bitmask(1, 32)), "not allocated for"),
        (lambda matcher, mask: matcher.fill_draft(mask, 0, [B, C]), "validate it first"),
        (lambda matcher, mask: matcher.fill_draft(mask, 2, [B]), "row 3 is outside"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(grammar, misuse, message):
    matcher = Matcher(grammar)
    matcher.accept([A])
    with pytest.raises(ValueError, match=re.escape(message)):
        misuse(matcher, allocate_bitmask(3, grammar.vocabulary.size))
    assert (matcher.tokens, allowed_tokens(matcher)) == ((A,), {B})


def test_a_stop_token_must_be_in_the_vocabulary(grammar):
    with pytest.raises(ValueError, match="stop token 9999 is outside"):
        Matcher(grammar, stop_tokens=[9999])
