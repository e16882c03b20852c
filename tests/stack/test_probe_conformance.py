"""Each back end answers for every schema, even after one that hangs or crashes it."""

import json
import multiprocessing
import os
import sys

import pytest
from support.probing import Environment

from lockmatrix.stack.launch import answer
from lockmatrix.stack.probes import _back_ends, conformance
from lockmatrix.stack.protocol import GRAMMAR_BACK_ENDS, Request

pytestmark = [
    pytest.mark.needs("xgrammar"),
    pytest.mark.needs("llguidance"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
NUMBER = ['{"type": "integer", "maximum": 20}', "20", "21", '"1"']
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the worker is no fork")


def answers(*schemas):
    outcome = answer(Request("conformance", schemas=list(schemas)))
    assert outcome.status == "passed", outcome.detail
    return {name: each["answers"] for name, each in outcome.facts["back_ends"].items()}


def test_the_tool_knows_every_back_end():
    assert tuple(_back_ends.BACK_ENDS) == GRAMMAR_BACK_ENDS


def test_both_back_ends_judge_whole_texts():
    text = ['{"type": "string"}', '"thé"', '"open']
    unnamed = ['{"type": "object", "properties": {"a": {"type": "null"}}}', '{"b": 1}', '{"a": 1}']
    expected = [{"fits": [True, False, False]}, {"fits": [True, False]}, {"fits": [True, False]}]
    assert answers(NUMBER, text, unnamed) == {"xgrammar": expected, "llguidance": expected}


def test_a_refusal_comes_with_its_reason():
    for refusal, after in answers(['{"type": "animal"}', "1"], NUMBER).values():
        assert "animal" in refusal["refuses"]
        assert after == {"fits": [True, False, False]}


@on_linux
def test_a_schema_that_hangs_the_compiler_is_stopped(monkeypatch):
    monkeypatch.setattr(conformance, "TIME_LIMIT", 1.0)
    monkeypatch.delitem(_back_ends.BACK_ENDS, "llguidance")
    properties = {f"p{index}": {"type": "integer"} for index in range(20_000)}
    huge = json.dumps({"type": "object", "properties": properties})
    assert answers([huge, "{}"], NUMBER)["xgrammar"] == [
        {"hangs": "stopped after 1 s"},
        {"fits": [True, False, False]},
    ]
    assert multiprocessing.active_children() == []


@on_linux
def test_a_schema_that_crashes_the_compiler_spares_the_others(monkeypatch):
    class Fragile(_back_ends.Xgrammar):
        def compile(self, schema):
            if schema == "true":
                os.kill(os.getpid(), 9)
            return super().compile(schema)

    monkeypatch.setitem(_back_ends.BACK_ENDS, "xgrammar", Fragile)
    fits, crash = {"fits": [True, False, False]}, {"crashes": "it died with SIGKILL"}
    assert answers(NUMBER, ["true"], NUMBER, ["true"])["xgrammar"] == [fits, crash, fits, crash]


@on_linux
def test_a_back_end_that_cannot_start_fails_the_probe(monkeypatch):
    monkeypatch.setattr(_back_ends._ByteTokenizer, "tokens", None)
    outcome = answer(Request("conformance", schemas=[NUMBER]))
    assert outcome.status == "failed"
    assert outcome.detail.startswith("llguidance cannot be set up: ")


def test_it_works_where_a_worker_is_spawned(tmp_path):
    env = Environment(tmp_path)
    env.edit("llguidance", "llguidance/__init__.py", "__all__", "__all__")
    elsewhere = "import multiprocessing as m; plain = m.get_context; "
    elsewhere += "m.get_context = lambda method=None: plain('spawn')"
    env.add("elsewhere", "1", {"elsewhere.pth": "import elsewhere", "elsewhere.py": elsewhere})
    facts = env.probe("conformance", schemas=[NUMBER]).facts
    assert facts["back_ends"]["llguidance"]["answers"] == [{"fits": [True, False, False]}]
