import json
import os

import jsonschema
import pytest

from lockmatrix.stack.decoding import Matcher
from lockmatrix.stack.probes import grammar
from lockmatrix.stack.protocol import Request

pytestmark = pytest.mark.needs("xgrammar")

REQUEST = Request("grammar")


def test_it_passes_and_lists_the_gaps():
    outcome = grammar.run(REQUEST)
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts["unsupported"] == {}
    assert len(outcome.facts["known_gaps"] + outcome.facts["fixed_gaps"]) == 2


def test_jsonschema_agrees_with_the_cases():
    def valid(text):
        try:
            jsonschema.validate(json.loads(text), grammar.ORDER)
        except (ValueError, jsonschema.ValidationError):
            return False
        return True

    _, sentences, others = grammar.LANGUAGES["JSON schema"]
    assert list(filter(valid, sentences + others)) == sentences


def test_a_wrong_mask_fails(inverted_mask):
    outcome = grammar.run(REQUEST)
    assert outcome.status == "failed"
    assert "stop tokens allowed after" in outcome.detail.splitlines()[0]


def test_an_ignored_bound_fails(loose_grammars):
    loose_grammars('"maximum": 50', '"maximum": 99')
    outcome = grammar.run(REQUEST)
    assert outcome.status == "failed"
    assert '"count": 51' in outcome.detail.splitlines()[0]


def test_an_unmasked_stop_token_fails(monkeypatch):
    monkeypatch.setattr(
        Matcher, "fill", lambda self, mask, row=0: self._native.fill_next_token_bitmask(mask, row)
    )
    outcome = grammar.run(REQUEST)
    assert outcome.status == "failed"
    assert "stop tokens allowed after '\"'" in outcome.detail


def test_a_fixed_gap_is_noticed_and_is_no_failure(loose_grammars):
    loose_grammars('"maxLength": 4', '"pattern": "^[ -~]{0,4}$"')
    outcome = grammar.run(REQUEST)
    assert outcome.status == "passed"
    assert "fixed in this xgrammar: `maxLength`" in outcome.detail


def test_without_fork_only_the_limit_is_skipped(monkeypatch):
    monkeypatch.delattr(os, "fork")
    outcome = grammar.run(REQUEST)
    assert outcome.status == "passed"
    assert "skipped the compile time limit: " in outcome.detail
