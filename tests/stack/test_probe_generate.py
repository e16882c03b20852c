import json

import jsonschema
import pytest

from lockmatrix.stack.decoding import loop
from lockmatrix.stack.launch import answer
from lockmatrix.stack.probes import generate
from lockmatrix.stack.probes._tiny_model import byte_tokenizer, tiny_llama
from lockmatrix.stack.protocol import Request

pytestmark = pytest.mark.needs("xgrammar")


def test_the_output_satisfies_an_independent_validator():
    outcome = generate.run(Request("generate"))
    assert outcome.status == "passed"
    summary = outcome.detail.splitlines()[0]
    assert len(summary) < 60
    jsonschema.validate(json.loads(summary), generate.PERSON)
    jsonschema.validate(outcome.facts["tool_call"]["arguments"], generate.WEATHER)
    assert 0 < outcome.facts["accepted"] < outcome.facts["drafted"]


def test_a_model_can_come_from_a_directory(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "<user>{{ messages[0].content }}<assistant>"
    tokenizer.save_pretrained(tmp_path)
    tiny_llama(seed=1).save_pretrained(tmp_path)
    outcome = generate.run(Request("generate", model=str(tmp_path)))
    assert (outcome.status, outcome.facts["model"]) == ("passed", str(tmp_path))


def test_a_directory_without_a_model_fails(tmp_path):
    outcome = answer(Request("generate", model=str(tmp_path)))
    assert outcome.status == "failed"
    assert outcome.detail.startswith(f"cannot load the model `{tmp_path}`")


def test_an_absent_device_is_not_replaced_by_the_cpu():
    outcome = answer(Request("generate", device="cuda:99"))
    assert outcome.status == "failed"
    assert "cuda" in outcome.detail.splitlines()[0].lower()


def test_a_wrong_mask_fails(inverted_mask):
    outcome = answer(Request("generate"))
    assert outcome.status == "failed"
    assert "the mask is wrong" in outcome.detail


def test_an_unguarded_matcher_fails(unguarded_matcher):
    outcome = answer(Request("generate"))
    assert outcome.status == "failed"
    assert "matcher warned" in outcome.detail


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("[A-Z]", "[a-z]", "breaks its schema"), ('"enum": [', '"enum": [1], "x": [', "valid call")],
)
def test_output_is_judged_without_xgrammar(loose_grammars, old, new, message):
    loose_grammars(old, new)
    outcome = answer(Request("generate"))
    assert outcome.status == "failed"
    assert message in outcome.detail


def test_trusting_the_draft_fails(monkeypatch):
    monkeypatch.setattr(
        loop, "_commit", lambda matcher, draft, sampled: matcher.accept([*draft, sampled[-1]])
    )
    outcome = answer(Request("generate"))
    assert outcome.status == "failed"
    assert "speculation changed the greedy output" in outcome.detail
