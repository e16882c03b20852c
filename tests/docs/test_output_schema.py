"""output.schema.json describes all that the verbs print."""

import json
import sys
from functools import partial
from importlib import resources
from typing import get_args, get_type_hints

import pytest
from jsonschema import Draft202012Validator, ValidationError
from support.branches import merge
from support.extensions import publish_stack
from support.installing import UsersEnvironment, add_removed_name
from support.native import add_native, fatbin, library, needs_gcc
from support.release import command_line

from lockmatrix.ci.branch import Push
from lockmatrix.ci.merge import Standing
from lockmatrix.formats.conformance import record_text
from lockmatrix.locking.changes import Kind
from lockmatrix.model.conformance import Example, Schema, Wrong
from lockmatrix.model.findings import CODES, Severity
from lockmatrix.model.gpus import Cover
from lockmatrix.model.requirements import Role
from lockmatrix.model.results import Evidence, ProbeResult, TargetResult
from lockmatrix.reports.results import render_results
from lockmatrix.stack.protocol import Status
from lockmatrix.upgrade.fix import Unsolved
from lockmatrix.verify.conformance import Suite

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")

SCHEMA = json.loads((resources.files("lockmatrix") / "output.schema.json").read_text("utf-8"))
DEFS = SCHEMA["$defs"]
VERBS = {name for name in command_line() if " " not in name}
CRATE = '[[cargo]]\nlockfile = "Cargo.lock"\ncrate = "tags"\ntracks = "good"\n'
COMMANDS = """
[commands]
smoke = ["python", "-c", "import bad; assert bad.__version__ == '1'"]
lost = ["false"]
"""


def closed(schema):
    """The schema of one value, refusing the keys that neither it nor its references describe."""
    return tightened(schema) | {"unevaluatedProperties": False}


def tightened(schema):
    """The schema with each value inside it closed, except for a probe's facts.

    It stays open itself, since another schema may refer to it and add keys.
    """
    schema = dict(schema)
    for keyword in schema.keys() & {"items", "additionalProperties"}:
        schema[keyword] = closed(schema[keyword])
    if inner := schema.get("properties"):
        schema["properties"] = {k: v if k == "facts" else closed(v) for k, v in inner.items()}
    return schema


TIGHT_DEFS = {name: tightened(schema) for name, schema in DEFS.items()}


def validate(name, document):
    Draft202012Validator(closed({"$ref": f"#/$defs/{name}", "$defs": TIGHT_DEFS})).validate(
        document
    )


def validate_as_published(name, document):
    Draft202012Validator(SCHEMA | {"$ref": f"#/$defs/{name}"}).validate(document)


@pytest.fixture
def run(project):
    """Run a verb, and give its JSON once that is found valid."""

    def run(verb, *arguments, expect=0):
        document = project.run(verb, "--format=json", *arguments, expect=expect).json
        validate(verb, document)
        return document

    return run


def test_the_schema_is_valid_and_lets_later_releases_add_keys():
    Draft202012Validator.check_schema(SCHEMA)
    assert 'Properties": false' not in json.dumps(SCHEMA)


@pytest.mark.parametrize(
    ("path", "values"),
    [
        ("status", get_args(Status)),
        ("wrong", get_args(Wrong)),
        ("short-finding/properties/code", CODES),
        ("short-finding/properties/severity", get_args(Severity)),
        ("change/properties/change", get_args(Kind)),
        ("demand/properties/kind", get_args(Role)),
        ("result/properties/evidence", (*get_args(Evidence), None)),
        ("propose/properties/push", get_args(Push)),
        ("report/properties/targets/items/properties/standing", get_args(Standing)),
        ("fix/properties/unsolved/properties/reason", get_args(get_type_hints(Unsolved)["reason"])),
        (
            "binaries-facts/properties/archs/additionalProperties/additionalProperties",
            get_args(Cover),
        ),
    ],
)
def test_the_enums_are_the_real_ones(path, values):
    schema = DEFS
    for key in path.split("/"):
        schema = schema[key]
    assert set(schema["enum"]) == set(values)


def test_every_verb_prints_what_is_described(project, index, tmp_path):
    seen = set()

    def run(verb, *arguments):
        validate(verb, project.run(verb, *arguments, "--format=json", expect=0).json)
        seen.add(verb)

    index.add("good 1")
    project.write("requirements.txt", "good")
    run("init", "--dry-run")
    project.configure('[commands]\nsmoke = ["true"]', cpu="good")
    run("lock")
    project.commit()
    run("check")
    run("sync")
    run("verify", "--probe=smoke", "--probe=binaries")
    run("fix", "--probe=smoke")
    run("bisect", "--probe=smoke")
    index.add("good 2")
    run("why", "good")
    run("refresh", "--no-probes")
    run("diff")
    run("matrix")
    run("bundle", "--save=bundle.json")
    project.git("init", "--quiet", "--bare", str(tmp_path / "remote.git"))
    run("propose", "--remote", tmp_path / "remote.git")
    project.write("result.json", json.dumps(DEFS["report-input"]["examples"][0]))
    validate("report", project.run("report", "result.json", "--format=json", expect=3).json)

    assert {*seen, "report"} == VERBS


def test_an_error_alone_or_beside_the_findings_of_check(project, run):
    validate("error", project.run("lock", "--format=json", expect=2).json)
    project.configure(cpu="good", cuda="-r absent.in")
    assert run("check", expect=2).keys() >= {"error", "findings"}


def test_what_check_guesses_and_skips(project, run):
    project.write("requirements.txt", "# via uv pip compile\ngood==1\n    # via -r other.in\n")
    project.write("pylock.toml", "[")
    report = run("check", expect=None)
    assert all(report[key] for key in ("read", "skipped", "guessed"))


@pytest.mark.parametrize("example", DEFS["report-input"]["examples"])
def test_report_reads_the_least_that_is_described(project, run, example):
    validate_as_published("report-input", example)
    project.write("result.json", json.dumps(example))
    report = run("report", "result.json", expect=None)
    validate_as_published("report-input", report)
    assert [row["name"] for row in report["targets"]] == ["rocm"]


def test_the_facts_and_the_record_of_conformance():
    schema = Schema("a.json", "age", "{}", (Example("age / too old", "121", False),))
    answers = {"back_ends": {"xgrammar": {"version": "1", "answers": [{"fits": [True]}]}}}
    probe = Suite([schema], {}).judge(ProbeResult("conformance", "passed", "", facts=answers))
    result = TargetResult("cpu", "cpu", "", "device", (probe,))
    record = {"xgrammar": {"1": probe.facts["back_ends"]["xgrammar"]["wrong"]}}

    validate("verify", json.loads(render_results([result], "json")))
    validate("conformance-facts", probe.facts)
    validate("conformance-record", json.loads(record_text(record)))
    validate("conformance-record", *DEFS["conformance-record"]["examples"])


@pytest.mark.parametrize(
    ("place", "change", "complaint"),
    [
        ("document", {"novel": 1}, "'novel' was unexpected"),
        ("result", {"novel": 1}, "'novel' was unexpected"),
        ("probe", {"novel": 1}, "'novel' was unexpected"),
        ("result", {"status": "fine"}, "'fine' is not one of"),
        ("probe", {"facts": {"libraries": "two"}}, "'two' is not of type 'integer'"),
    ],
)
def test_an_undescribed_key_or_a_wrong_value_fails(place, change, complaint):
    result = TargetResult("cpu", "cpu", "", "wheels", (ProbeResult("binaries", "passed", ""),))
    document = json.loads(render_results([result], "json"))
    validate("verify", document)
    [result] = document["targets"]
    {"document": document, "result": result, "probe": result["probes"][0]}[place].update(change)

    with pytest.raises(ValidationError, match=complaint):
        validate("verify", document)
    if "novel" in change:
        validate_as_published("verify", document)


@pytest.fixture
def upgradable(project, index):
    """`bad` 2 breaks `smoke`, `lost` always fails, and `good` 3 is too young."""
    for name in ("good", "bad", "fixed"):
        index.add(f"{name} 1")
    project.configure(f'cooldown = "7 days"\n{COMMANDS}', cpu="good\nbad\nfixed==1")
    project.lock()
    project.commit()
    for name in ("good", "bad", "fixed"):
        index.add(f"{name} 2")
    index.add("good 3", uploaded="2999-01-01T00:00:00Z")
    return project


@pytest.mark.slow
def test_a_refresh_with_a_hold(upgradable, run):
    assert run("why", "fixed")["targets"][0]["blockers"]
    report = run("refresh", "--probe=smoke", "--probe=lost", expect=None)
    assert all(report[key] for key in ("held", "known", "outdated", "waiting"))
    assert all(report["risks"][key] for key in ("major", "named", "sizes"))


@pytest.mark.slow
def test_a_refresh_that_no_hold_cures(upgradable, run):
    upgradable.edit("requirements/cpu.in", "bad", "bad>=2")
    assert run("refresh", "--probe=smoke", expect=1)["unsolved"]


@pytest.mark.slow
def test_a_bisection_with_a_culprit_and_its_report(upgradable, run):
    upgradable.lock("-Pbad")
    found = run("bisect", "--probe=smoke", "--probe=lost", "--output=found.json", expect=1)
    [row] = run("report", "found.json", expect=1)["targets"]
    validate_as_published("report-input", found)
    assert found["culprits"]
    assert (row["new_failures"], row["known_failures"]) == (["smoke"], ["lost"])


@pytest.mark.slow
def test_a_fix_with_a_cure_and_one_without(upgradable, run):
    upgradable.lock("-Pbad")
    report = run("fix", "--probe=smoke", "--", "true")
    assert all(report[key] for key in ("cures", "changes", "rules", "commands"))
    assert run("fix", "--probe=lost", "--budget=1", expect=1)["unsolved"]


@pytest.mark.slow
def test_an_installed_environment_and_its_cure(project, index, run, tmp_path):
    add_removed_name(index)
    python = UsersEnvironment(project, tmp_path / "env").install("web").python
    run("verify", "--python", python, expect=1)
    assert run("fix", "--python", python)["command"]


@pytest.mark.slow
def test_a_merge(upgradable, run):
    upgradable.git("branch", "--move", "ours")
    assert not merge(upgradable, *(partial(upgradable.lock, f"-Pgood=={n}") for n in (2, 3)))
    assert run("lock")["merged"]


@pytest.mark.slow
def test_a_tracked_crate(project, index, run):
    index.add("good 1.0.0")
    project.configure(CRATE, cpu="good")
    project.write("Cargo.lock", '[[package]]\nname = "tags"\nversion = "1.0.0"\n')
    project.lock()
    project.commit()
    project.edit("Cargo.lock", "1.0.0", "2.0.0")
    assert run("why", "good")["crates"]
    assert run("diff")["crates"]
    assert run("check", expect=1)["findings"]


@pytest.mark.slow
def test_shared_probes_and_versions_that_do_not_resolve(project, index, run):
    index.add("good 1")
    project.configure('accelerator = "cpu"', one="good", two="good")
    project.lock()
    results = run("verify", "--probe=imports")["targets"]
    assert any("shared_with" in probe["facts"] for each in results for probe in each["probes"])
    assert run("verify", "-tone", "--with=good==9", expect=1)["targets"][0]["evidence"] is None


@pytest.mark.slow
@needs_gcc
def test_a_release_that_does_not_load(project, index, run):
    publish_stack(index)
    project.configure(cuda="torch==2.8.0\ntorchcodec")
    assert run("lock")["passed_over"]
    assert run("why", "torchcodec")["targets"][0]["load_fault"]


@pytest.mark.slow
@needs_gcc
def test_gpu_code_and_its_risks(project, index, run):
    def add_torch(version, code, cublas):
        index.add(cublas)
        files = {"lib/libtorch_cuda.so": library(nvidia=fatbin(code))}
        add_native(index, f"torch {version}", files, cublas.split()[0])

    add_torch("2.13.0", "sm70 sm80", "nvidia-cublas-cu12 12.8")
    project.configure(cuda="torch")
    project.lock()
    add_torch("2.14.0", "sm80 sm120", "nvidia-cublas 13.0")

    risks = run("refresh", "--no-probes")["risks"]
    [probe] = run("verify", "--probe=binaries")["targets"][0]["probes"]

    validate("binaries-facts", probe["facts"])
    assert all([risks["cuda"], risks["archs"], probe["facts"]["archs"], probe["facts"]["findings"]])
