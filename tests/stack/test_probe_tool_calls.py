import re
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from packaging.version import Version

from lockmatrix.stack.decoding import tool_parsers, tools
from lockmatrix.stack.probes import tool_calls
from lockmatrix.stack.probes._scorecard import Scorecard
from lockmatrix.stack.protocol import Request

if find_spec("xgrammar"):
    import xgrammar

pytestmark = pytest.mark.needs("xgrammar")

REQUEST = Request("tool-calls")


@pytest.fixture(scope="module")
def outcome():
    return tool_calls.run(REQUEST)


def test_every_format_passes(outcome):
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts["unsupported"] == {}
    assert outcome.facts["cases"]["deepseek_v41"] >= 40
    assert {"kimi_k3", "cohere", "harmony", "hermes"} < outcome.facts["cases"].keys()


def test_every_builder_has_stable_digests(outcome):
    digests = outcome.facts["tag_digests"]
    assert {label.partition("/")[0] for label in digests} == set(tool_parsers())
    assert all(re.fullmatch("[0-9a-f]{12}", digest) for digest in digests.values())
    assert digests["deepseek_v41/auto"] != digests["deepseek_v41/required"]
    assert tool_calls.run(REQUEST).facts["tag_digests"] == digests


def test_a_gap_is_reported_as_fixed_from_the_release_that_fixed_it(outcome):
    fixed = Version(version("xgrammar")) >= Version("0.2.8")
    gaps = outcome.facts["fixed_gaps" if fixed else "known_gaps"]
    assert "deepseek_v4/required accepts a wrong `string=` flag" in gaps


def test_the_previous_models_builder_fails(monkeypatch):
    monkeypatch.setitem(tools._BUILDER_NAMES, "deepseek_v41", "deepseek_v4")
    outcome = tool_calls.run(REQUEST)
    assert outcome.status == "failed"
    assert "deepseek_v41/required accepts one call: expected True, got False" in outcome.detail


def test_ignoring_required_parameters_fails(loose_grammars):
    loose_grammars('"required": ["city", "days"]', '"required": []')
    outcome = tool_calls.run(REQUEST)
    assert outcome.status == "failed"
    assert "a missing parameter" in outcome.detail.splitlines()[0]


def test_a_builder_whose_tag_does_not_compile_fails(monkeypatch):
    broken = xgrammar.StructuralTag(format={"type": "regex", "pattern": "("})
    registry = xgrammar.builtin_structural_tag._structural_tag_registry
    monkeypatch.setitem(registry, "newcomer", lambda *args, **kwargs: broken)
    outcome = tool_calls.run(REQUEST)
    assert outcome.status == "failed"
    assert "newcomer/auto: invalid structural_tag" in outcome.detail


def test_a_missing_builder_is_named_and_not_counted(monkeypatch):
    monkeypatch.setitem(tools._BUILDER_NAMES, "deepseek_v41", "not_released_yet")
    outcome = tool_calls.run(REQUEST)
    assert outcome.status == "passed"
    assert outcome.detail.splitlines()[0].endswith("skipped 7 as unsupported")
    assert "no builder for `deepseek_v41`" in outcome.detail
    assert "deepseek_v41" not in outcome.facts["cases"]


def test_showing_nothing_is_a_skip():
    card = Scorecard()
    with card.part("everything"):
        tools.tool_call_grammar("not_released_yet", [])
    assert card.outcome("all is well").status == "skipped"


def test_a_parser_that_the_project_serves_may_not_be_skipped(monkeypatch):
    served = ["deepseek_v41", "deepseek_v4_1", "hermes"]
    assert tool_calls.run(Request("tool-calls", tool_parsers=served)).status == "passed"
    registry = xgrammar.builtin_structural_tag._structural_tag_registry
    monkeypatch.delitem(registry, "deepseek_v4_1")
    outcome = tool_calls.run(Request("tool-calls", tool_parsers=["hermes", "deepseek_v41"]))
    assert outcome.status == "failed"
    assert "`deepseek_v41` is in `tool-parsers`" in outcome.detail.splitlines()[0]
