import itertools
from types import SimpleNamespace

import pytest

from lockmatrix.stack.launch import answer
from lockmatrix.stack.probes import _load, soak
from lockmatrix.stack.protocol import Request

pytestmark = pytest.mark.needs("xgrammar")


@pytest.fixture
def few_requests(monkeypatch):
    monkeypatch.setattr(_load, "REQUESTS", 200)


def test_ten_thousand_requests_end_valid():
    outcome = soak.run(Request("soak"))
    assert outcome.status == "passed"
    assert (outcome.facts["requests"], outcome.facts["rounds"]) == (10_000, 1)
    assert outcome.facts["drafts_past_stop"] > 1000
    assert 0 < outcome.facts["accepted"] < outcome.facts["drafted"]


def test_rounds_go_on_until_the_duration_is_over(few_requests, monkeypatch):
    monkeypatch.setattr(soak, "time", SimpleNamespace(monotonic=itertools.count(step=10).__next__))
    facts = soak.run(Request("soak", duration=25)).facts
    assert (facts["rounds"], facts["requests"]) == (3, 600)


def test_a_negative_duration_is_refused():
    with pytest.raises(ValueError, match="zero or more seconds"):
        soak.run(Request("soak", duration=-1))


def test_an_unguarded_matcher_fails(few_requests, unguarded_matcher):
    outcome = answer(Request("soak"))
    assert outcome.status == "failed"
    assert outcome.detail.startswith("xgrammar's matcher warned")


def test_a_wrong_mask_fails(few_requests, inverted_mask):
    outcome = answer(Request("soak"))
    assert outcome.status == "failed"
    assert "the mask is wrong" in outcome.detail


def test_output_is_judged_without_xgrammar(few_requests, loose_grammars):
    loose_grammars('"maybe"', '"maybe" | "sm"')
    outcome = answer(Request("soak"))
    assert outcome.status == "failed"
    assert "requests are invalid or unfinished, such as 'sm'" in outcome.detail
