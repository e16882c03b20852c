"""`conformance` fails on a case that has become wrong, and `--record` says which are known."""

import functools
import json
import sys
from importlib import metadata
from importlib.util import find_spec

import pytest
from support.native import LINUX_WHEEL

from lockmatrix.formats.conformance import read_schemas
from lockmatrix.model.conformance import RECORD_FILE, Example, Schema
from lockmatrix.model.results import ProbeResult
from lockmatrix.verify.conformance import Suite

needs_llguidance = pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("llguidance"), reason="llguidance is not installed"
)
CONFIG = 'platform = "x86_64-manylinux_2_31"\n[engine]\nschemas = ["schemas/*.json"]\n'
CASES = [
    {
        "description": "an age",
        "schema": {"type": "integer", "maximum": 120},
        "tests": [
            {"description": "old", "data": 120, "valid": True},
            {"description": "too old", "data": 121, "valid": False},
            {"description": "unknown", "data": None, "valid": False},
        ],
    },
    {
        "description": "tags",
        "schema": {"type": "array", "uniqueItems": True},
        "tests": [{"description": "thé", "data": ["thé"], "valid": True}],
    },
]
KNOWN = {"schemas/a.json": {"tags / thé": "refuses-schema"}}
#: Appended to the real llguidance, this makes a release that overlooks `maximum`.
LOOSE = """
_Matcher = LLMatcher
class LLMatcher:
    def __new__(cls, *arguments, **options):
        return _Matcher(*arguments, **options)
    def grammar_from_json_schema(schema):
        return _Matcher.grammar_from_json_schema(schema.replace("maximum", "x-maximum"))
"""


@functools.cache
def real_files():
    files = metadata.distribution("llguidance").files
    own = (file for file in files if file.parts[0] == "llguidance" and file.suffix != ".pyc")
    return {str(file): file.read_binary() for file in own}


def publish(index, version, change=""):
    files = dict(real_files())
    files["llguidance/__init__.py"] += change.encode()
    index.add(f"llguidance {version}", files=files, tag=LINUX_WHEEL)


@pytest.fixture
def locked(project, index):
    publish(index, "1")
    project.write("schemas/a.json", json.dumps(CASES))
    project.configure(CONFIG, cpu="llguidance")
    project.lock()
    return project


def verify(project, *arguments, expect):
    run = project.run("verify", "--probe=conformance", "--format=json", *arguments, expect=expect)
    return run.json["targets"][0]["probes"][0]


def recorded(project):
    return json.loads(project.read(RECORD_FILE))["wrong"]


@needs_llguidance
def test_what_is_recorded_passes_and_what_becomes_wrong_fails(locked, index):
    assert "`lockmatrix verify --record` writes" in verify(locked, expect=1)["detail"]
    verify(locked, "--record", expect=0)
    assert recorded(locked) == {"llguidance": {"1": KNOWN}}
    assert verify(locked, expect=0)["detail"] == (
        "none of 4 cases has become wrong; as recorded, llguidance 1 gets 1 wrong"
    )

    publish(index, "2", LOOSE)
    failure = verify(locked, "--with", "llguidance==2", expect=1)
    assert failure["detail"].splitlines()[0] == (
        "schemas/a.json: `an age / too old`: llguidance 2 admits it, and it is invalid"
    )
    assert failure["facts"]["faults"] == ["llguidance schemas/a.json: an age / too old"]


@needs_llguidance
def test_a_mended_case_is_listed(locked, index):
    publish(index, "0.9", LOOSE)
    verify(locked, "--record", "--with", "llguidance==0.9", expect=0)
    run = locked.run("verify", "--probe=conformance", expect=0)
    assert "note: mended: schemas/a.json: `an age / too old` on llguidance 1" in run.out
    verify(locked, "--record", expect=0)
    assert recorded(locked) == {"llguidance": {"1": KNOWN}}


@needs_llguidance
def test_refresh_holds_back_a_release_that_breaks_a_schema(project, index):
    publish(index, "1")
    index.add("six 1")
    project.write("schemas/a.json", json.dumps(CASES))
    project.configure(CONFIG, cpu="llguidance\nsix")
    project.lock()
    verify(project, "--record", expect=0)
    publish(index, "2", LOOSE)
    index.add("six 2")

    report = project.run("refresh", "--probe=conformance", "--format=json", expect=0).json

    assert project.pins("cpu") == {"llguidance": "1", "six": "2"}
    assert "`an age / too old`" in report["held"][0]["detail"]


@needs_llguidance
def test_each_version_has_its_own_record_and_recording_one_keeps_the_other(project, index):
    publish(index, "1", LOOSE)
    publish(index, "2")
    project.write("schemas/a.json", json.dumps(CASES))
    config = f'accelerator = "cpu"\n{CONFIG}'
    project.configure(config, old="llguidance==1", new="llguidance==2")
    project.lock()
    verify(project, "--record", "-t", "old", expect=0)
    verify(project, "--record", "-t", "new", expect=0)
    assert recorded(project)["llguidance"]["2"] == KNOWN
    assert "an age / too old" in recorded(project)["llguidance"]["1"]["schemas/a.json"]

    publish(index, "3", LOOSE)
    assert verify(project, "-t", "new", "--with", "llguidance==3", expect=1)["status"] == "failed"


@needs_llguidance
def test_files_as_people_save_them_give_the_same_record(locked):
    verify(locked, "--record", expect=0)
    clean = locked.read(RECORD_FILE)
    locked.write("schemas/._a.json", b"\0\5\26\7")
    for encoding in ("utf-8-sig", "utf-16"):
        text = json.dumps(CASES, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        locked.write("schemas/a.json", text.encode(encoding))
        locked.write(RECORD_FILE, clean.replace("\n", "\r\n").encode(encoding))
        verify(locked, expect=0)
    locked.write(RECORD_FILE, f"<<<<<<< ours\n{clean}=======\n>>>>>>> theirs\n".encode())
    assert "verify --record" in locked.run("verify", expect=2).err
    verify(locked, "--record", expect=0)
    assert locked.read(RECORD_FILE) == clean


@pytest.fixture
def without_back_end(project, index):
    index.add("six 1")
    project.write("schemas/a.json", json.dumps(CASES))
    project.configure(CONFIG, cpu="six")
    project.lock()
    return project


def test_with_no_back_end_it_shows_as_skipped_and_nothing_is_recorded(without_back_end):
    run = without_back_end.run("verify", "--record", expect=3)
    assert "skip  conformance  the target has neither xgrammar nor llguidance" in run.out
    assert "nothing was recorded" in run.err
    assert not (without_back_end.root / RECORD_FILE).exists()


def group(**test):
    return json.dumps(
        [{"description": "a", "schema": True, "tests": [{"description": "b", **test}]}]
    )


BAD_FILES = [
    ("schemas/a.json", "[\n{,", "schemas/a.json:2: not valid JSON"),
    ("schemas/a.json", '{"type": "string"}', "is not in the JSON Schema Test Suite's format"),
    ("schemas/a.json", "[]", "the list in schemas/a.json is empty"),
    ("schemas/a.json", group(valid=True), "cases[0].tests[0].data: is required"),
    ("schemas/a.json", group(data=1, valid="yes"), "tests[0].valid: expected true or false"),
    ("schemas/a.json", group(data=float("nan"), valid=True), "NaN is no number"),
    ("schemas/a.json", '[\n"citt\ufffd"]', "schemas/a.json:2: is not valid UTF-8"),
    (RECORD_FILE, '{"schema": 2}', "has schema 2"),
    (RECORD_FILE, '{"schema": 1, "wrong": {"xgrammar": {"new": {}}}}', "wrong.xgrammar.new"),
    ("lockmatrix.toml", CONFIG.replace("schemas/", "s/") + "[targets.cpu]", "matches `s/*.json`"),
]


def test_a_bad_file_is_named_before_anything_is_built(without_back_end):
    project = without_back_end
    project.write(RECORD_FILE, '{"schema": 1, "wrong": {}}')
    for file, text, words in BAD_FILES:
        good = project.read(file)
        project.write(file, text.encode())
        assert words in project.run("verify", "--record", expect=2).err
        assert project.read(file) == text
        project.write(file, good.encode())
    assert "would not run" in project.run("verify", "--record", "--probe=imports", expect=2).err
    assert not (project.root / ".lockmatrix/envs").exists()


SCHEMA = Schema(
    "a.json", "s", "{}", (Example("s / good", "1", True), Example("s / bad", "2", False))
)
RIGHT, ADMITS = {"fits": [True, False]}, {"fits": [True, True]}
REFUSED = {"s / good": "refuses-schema", "s / bad": "refuses-schema"}


@pytest.mark.parametrize(
    ("known", "answer", "broken", "mended"),
    [
        ({}, {"hangs": "stopped"}, ["s"], []),
        ({}, {"crashes": "it died"}, ["s"], []),
        ({}, {"refuses": "no"}, ["s / good", "s / bad"], []),
        (REFUSED, {"crashes": "it died"}, ["s"], []),
        (REFUSED, ADMITS, [], ["s / good"]),
        ({"s": "hangs"}, {"crashes": "it died"}, [], []),
        ({"s": "hangs"}, ADMITS, [], ["s"]),
        ({"s / bad": "admits-invalid"}, {"fits": [False, False]}, ["s / good"], ["s / bad"]),
        ({"s / gone": "admits-invalid"}, RIGHT, [], []),
    ],
)
def test_what_counts_as_broken_and_as_mended(known, answer, broken, mended):
    suite = Suite([SCHEMA], {"xgrammar": {"1": {"a.json": known}}})
    facts = {"back_ends": {"xgrammar": {"version": "2", "answers": [answer]}}}
    result = suite.judge(ProbeResult("conformance", "passed", "", facts=facts))
    assert result.faults == {f"xgrammar a.json: {case}" for case in broken}
    assert result.facts["mended"] == [f"a.json: `{case}` on xgrammar 2" for case in mended]


def test_a_recorded_file_that_is_no_longer_tested_is_named():
    suite = Suite([SCHEMA], {"xgrammar": {"1": {"moved.json": REFUSED}}})
    facts = {"back_ends": {"xgrammar": {"version": "1", "answers": [RIGHT]}}}
    result = suite.judge(ProbeResult("conformance", "passed", "", facts=facts))
    assert result.detail.endswith("note: recorded, and no longer among the schemas: moved.json")


def test_examples_keep_their_spelling_and_twins_get_names_of_their_own(tmp_path):
    data = '{"z":[0.00001,1E3,null],"é":"\\u00e9\\n"}'
    test = f'{{"description": "b", "valid": true, "data": {data}}}'
    text = f'[{{"description": "a", "schema": {{}}, "tests": [{test}, {test}]}}]'
    (tmp_path / "a.json").write_text(text, encoding="utf-8")
    [schema] = read_schemas(tmp_path, ["*.json"])
    assert [example.name for example in schema.examples] == ["a / b", "a / b (2)"]
    assert schema.examples[0].text == '{"z": [0.00001, 1E3, null], "é": "é\\n"}'
