"""`engine` holds a project's matcher to the contract, and to no more."""

import re
import sys
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace

import pytest
from support.probing import summary, write_files

from lockmatrix.stack.launch import answer
from lockmatrix.stack.probes import _load
from lockmatrix.stack.probes._bytes import STOP
from lockmatrix.stack.protocol import Request

if find_spec("xgrammar"):
    import xgrammar

pytestmark = pytest.mark.needs("xgrammar")


class Correct:
    def __init__(self, compiled, vocab_size):
        self.native = xgrammar.GrammarMatcher(compiled)

    def take(self, tokens):
        taken = []
        for token in tokens:
            if self.native.is_terminated() or not self.native.accept_token(token):
                break
            taken.append(token)
        return taken

    def accept(self, tokens):
        return len(self.take(tokens)) == len(tokens) or self.native.is_terminated()

    def is_terminated(self):
        return self.native.is_terminated()

    def validate(self, tokens):
        taken = self.take(tokens)
        self.native.rollback(len(taken))
        return taken

    def rollback(self, count):
        self.native.rollback(count)

    def reset(self):
        self.native.reset()

    def fill(self, bitmask, row):
        self.native.fill_next_token_bitmask(bitmask, row)


@pytest.fixture
def probe(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def probe(adapter, requests=200):
        monkeypatch.setattr(_load, "REQUESTS", requests)
        module = ModuleType("adapted")
        module.matcher = adapter
        monkeypatch.setitem(sys.modules, "adapted", module)
        return answer(Request("engine", matcher="adapted:matcher"))

    return probe


def test_a_correct_matcher_passes_the_drafts_and_the_load(probe):
    outcome = probe(Correct, requests=10_000)
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts["requests"] == 10_000
    assert len(outcome.facts["methods"]) == 6


def test_the_optional_methods_may_be_missing_and_are_named(probe):
    def least(compiled, vocab_size):
        whole = Correct(compiled, vocab_size)
        return SimpleNamespace(accept=whole.accept, is_terminated=whole.is_terminated)

    outcome = probe(least)
    assert outcome.status == "passed", outcome.detail
    assert outcome.detail.endswith("it has no validate, rollback, reset, fill")


class Particular(Correct):
    """Keeps the contract, and takes every liberty that it leaves."""

    is_spoilt = False

    def take(self, tokens):
        assert not self.is_spoilt, "used after a refusal"
        live = [] if self.native.is_terminated() else tokens[: [*tokens, STOP].index(STOP)]
        assert all(token >= 0 for token in live), "padding before the end"
        return super().take(tokens)

    def accept(self, tokens):
        self.is_spoilt = not super().accept(tokens)
        tokens.clear()
        return int(not self.is_spoilt)

    def validate(self, tokens):
        return tuple(super().validate(tokens))

    def rollback(self, count):
        assert 0 < count <= 5
        super().rollback(count)
        return "done"

    def fill(self, bitmask, row):
        assert not self.native.is_terminated()
        print("filling", file=sys.__stderr__)
        super().fill(bitmask, row)
        bitmask[row, -1] |= -(2**31)  # a bit that stands for no token


def test_nothing_beyond_the_contract_is_asked(probe):
    outcome = probe(Particular)
    assert outcome.status == "passed", outcome.detail


class HidesRefusals(Correct):
    def accept(self, tokens):
        self.take(tokens)
        return True


class AnswersForTheLastToken(Correct):
    def accept(self, tokens):
        return [Correct.accept(self, [token]) for token in tokens][-1]


class RefusesTokensAfterTheStop(Correct):
    def accept(self, tokens):
        return self.native.is_terminated() or len(self.take(tokens)) == len(tokens)


class RefusesOnceEnded(Correct):
    def accept(self, tokens):
        return not self.native.is_terminated() and super().accept(tokens)


class FeedsTokensAfterTheStop(Correct):
    def accept(self, tokens):
        return all(map(self.native.accept_token, tokens)) or self.native.is_terminated()


class NeverEnds(Correct):
    def is_terminated(self):
        return False


class EndsBeforeTheStop(Correct):
    def is_terminated(self):
        return self.native.is_terminated() or bool(self.validate([STOP]))


class ValidatesRefusedTokens(Correct):
    def validate(self, tokens):
        valid = super().validate(tokens)
        return valid if STOP in valid or self.native.is_terminated() else tokens


class ValidatesPastTheStop(Correct):
    def validate(self, tokens):
        valid = super().validate(tokens)
        return tokens if STOP in valid else valid


class ValidatingAdvances(Correct):
    def validate(self, tokens):
        return self.take(tokens)


class Remembers(Correct):
    has_ended = False

    def accept(self, tokens):
        is_accepted = super().accept(tokens)
        self.has_ended = self.native.is_terminated()
        return is_accepted

    def is_terminated(self):
        return self.has_ended


class RollbackStaysEnded(Remembers):
    def reset(self):
        super().reset()
        self.has_ended = False


class ResetStaysEnded(Remembers):
    def rollback(self, count):
        super().rollback(count)
        self.has_ended = False


class RollsBackOne(Correct):
    def rollback(self, count):
        super().rollback(1)


class ResetsOnlyAtTheEnd(Correct):
    def reset(self):
        if self.native.is_terminated():
            super().reset()


class FillsTheFirstRow(Correct):
    def fill(self, bitmask, row):
        super().fill(bitmask, 0)


class ClearsEveryRow(Correct):
    def fill(self, bitmask, row):
        super().fill(bitmask.fill_(-1), row)


class AlwaysAllowsTheStop(Correct):
    def fill(self, bitmask, row):
        super().fill(bitmask, row)
        bitmask[row, STOP // 32] |= 1


WHOLE = "accept(['[', ']', STOP])"
BROKEN = {
    HidesRefusals: "accept(['!']): expected False, got True",
    AnswersForTheLastToken: "accept(['[', ']', '!', STOP]): expected False, got True",
    RefusesTokensAfterTheStop: "accept(['[', ']', STOP, '1']): expected True, got False",
    RefusesOnceEnded: f"{WHOLE}, then accept(['1']): expected True, got False",
    FeedsTokensAfterTheStop: (
        "accept(['[', ']', STOP, '1']): expected no token after the stop token to reach xgrammar, "
        "got its warning"
    ),
    NeverEnds: f"{WHOLE}, then is_terminated(): expected True, got False",
    EndsBeforeTheStop: "accept(['[', ']']), then is_terminated(): expected False, got True",
    ValidatesRefusedTokens: "validate(['!']): expected [], got ['!']",
    ValidatesPastTheStop: (
        "validate(['[', ']', STOP, '1']): expected ['[', ']', STOP], got ['[', ']', STOP, '1']"
    ),
    ValidatingAdvances: (
        "validate(['[', ']', STOP]), then is_terminated(): expected False, got True"
    ),
    RollbackStaysEnded: f"{WHOLE}, then rollback(1), then is_terminated(): expected False",
    ResetStaysEnded: f"{WHOLE}, then reset(), then is_terminated(): expected False, got True",
    RollsBackOne: "then rollback(2), then fill(bitmask, 1): expected xgrammar's mask, got one that",
    ResetsOnlyAtTheEnd: "accept(['[']), then reset(), then fill(bitmask, 1): expected xgrammar's",
    FillsTheFirstRow: "fill(bitmask, 1): expected only row 1 to change",
    ClearsEveryRow: "fill(bitmask, 1): expected only row 1 to change",
    AlwaysAllowsTheStop: (
        "fill(bitmask, 1): expected xgrammar's mask, got one that also allows [STOP]"
    ),
}


@pytest.mark.parametrize("matcher", BROKEN)
def test_breaking_one_clause_fails_with_the_shortest_sequence(probe, matcher):
    outcome = probe(matcher)
    assert outcome.status == "failed"
    if matcher is RollsBackOne:
        assert BROKEN[matcher] in summary(outcome)
        assert summary(outcome).count("then") == 2
    else:
        assert summary(outcome).startswith(BROKEN[matcher])


class CachesMasks(Correct):
    """By position. Each subclass forgets to empty the cache in one place."""

    def __init__(self, compiled, vocab_size):
        super().__init__(compiled, vocab_size)
        self.masks, self.position = {}, 0

    def accept(self, tokens):
        self.position += len(self.validate(tokens))
        return super().accept(tokens)

    def rollback(self, count):
        super().rollback(count)
        self.position -= count
        if not isinstance(self, KeepsMasksOverRollback):
            self.masks.clear()

    def reset(self):
        super().reset()
        self.position = 0
        if not isinstance(self, KeepsMasksOverReset):
            self.masks.clear()

    def fill(self, bitmask, row):
        super().fill(bitmask, row)
        bitmask[row] = self.masks.setdefault(self.position, bitmask[row].clone())


class KeepsMasksOverRollback(CachesMasks): ...


class KeepsMasksOverReset(CachesMasks): ...


class RollsBackOnlyTheLastCall(Correct):
    last = 0

    def accept(self, tokens):
        self.last = len(self.validate(tokens)) or self.last
        return super().accept(tokens)

    def rollback(self, count):
        super().rollback(min(count, self.last))


class MergesIntoTheRow(Correct):
    def fill(self, bitmask, row):
        before = bitmask[row].clone()
        super().fill(bitmask, row)
        bitmask[row] &= before


@pytest.mark.parametrize(
    ("matcher", "methods"),
    [
        (KeepsMasksOverRollback, "accept fill rollback accept fill"),
        (KeepsMasksOverReset, "accept fill reset accept fill"),
        (RollsBackOnlyTheLastCall, "accept accept rollback fill"),
        (MergesIntoTheRow, "fill"),
    ],
)
def test_what_a_matcher_wrongly_keeps_is_found(probe, matcher, methods):
    outcome = probe(matcher)
    first_sequence = outcome.detail.partition("\n    expected")[0]
    assert re.findall(r"\na\.(\w+)", first_sequence) == methods.split()


def test_a_cache_that_is_emptied_rightly_passes(probe):
    assert probe(CachesMasks).status == "passed"


def test_state_that_requests_share_shows_with_two_matchers(probe):
    class SharesItsMatcher(Correct):
        def __init__(self, compiled, vocab_size):
            SharesItsMatcher.native = xgrammar.GrammarMatcher(compiled)

    outcome = probe(SharesItsMatcher)
    assert outcome.status == "failed"
    names = [line[:2] for line in outcome.detail.splitlines()[1:]]
    assert names[: names.index("  ")] == ["a ", "a.", "b ", "b.", "a."]


def test_a_fault_that_needs_the_load_is_found(probe):
    class RunsOut(Correct):
        def accept(self, tokens):
            if max(tokens) > STOP:  # only the load has tokens for whole words
                raise MemoryError("no room")
            return super().accept(tokens)

    outcome = probe(RunsOut)
    assert summary(outcome).endswith("expected no exception, got MemoryError: no room")
    assert summary(outcome).startswith("accept([")
    assert 'test_probe_engine.py", line' in outcome.detail


def test_each_kind_of_fault_has_a_name_and_a_sequence(probe):
    class Twice(ResetStaysEnded, ValidatesRefusedTokens): ...

    outcome = probe(Twice)
    assert "is_terminated answers after reset" in outcome.facts["faults"]
    assert "validate answers after accept" in outcome.facts["faults"]
    assert "a.reset()" in outcome.detail
    assert "a.validate(['!'])" in outcome.detail


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_engine", "makes no matcher: ModuleNotFoundError: No module named"),
        ("matcher = 3", "has no function or class `matcher`"),
        ("def matcher(compiled): ...", "makes no matcher: TypeError: matcher() takes 1 positional"),
        ("from beside import matcher", "returns a NoneType, which has no method `accept`"),
    ],
)
def test_a_bad_adapter_is_named(tmp_path, monkeypatch, source, words):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {"my tests/json.py": source, "my tests/beside.py": "def matcher(*arguments): ..."}
    write_files(tmp_path, files)
    request = Request("engine", matcher="my tests/json.py:matcher", project_root=str(tmp_path))
    outcome = answer(request)
    assert outcome.status == "failed"
    assert words in summary(outcome)
