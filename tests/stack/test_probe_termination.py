import pytest

from lockmatrix.stack.decoding import Matcher
from lockmatrix.stack.launch import answer
from lockmatrix.stack.probes import termination
from lockmatrix.stack.probes._drafts import drafts_ending
from lockmatrix.stack.protocol import Request

pytestmark = pytest.mark.needs("xgrammar")

REQUEST = Request("termination")


def test_it_passes_and_would_have_heard_a_warning():
    outcome = termination.run(REQUEST)
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts["unguarded_matcher_warns"]


def test_every_position_of_every_length_is_tried():
    shapes = {(len(draft.live), len(draft.dead)) for draft in drafts_ending(b"abcdef")}
    assert shapes == {(live, dead) for live in range(1, 6) for dead in range(6 - live)}


def test_an_unguarded_matcher_fails(unguarded_matcher):
    outcome = answer(REQUEST)
    assert outcome.status == "failed"
    assert outcome.detail.startswith("xgrammar's matcher warned")


@pytest.mark.parametrize(
    ("method", "symptom"), [("rollback", "draft is refused"), ("reset", "terminated after a reset")]
)
def test_a_stale_termination_flag_fails(monkeypatch, method, symptom):
    original = getattr(Matcher, method)

    def forgetful(self, *arguments):
        terminated = self.terminated
        original(self, *arguments)
        self._terminated = terminated

    monkeypatch.setattr(Matcher, method, forgetful)
    outcome = answer(REQUEST)
    assert outcome.status == "failed"
    assert symptom in outcome.detail.splitlines()[0]


def test_rolling_back_the_whole_draft_fails(monkeypatch):
    def validate(self, draft):
        taken = self.accept(draft)
        self.rollback(min(len(draft), len(self.tokens)))
        return draft[:taken]

    monkeypatch.setattr(Matcher, "validate", validate)
    assert answer(REQUEST).status == "failed"
