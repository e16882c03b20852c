"""Merging results into the compatibility matrix."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state
from lockmatrix.system.files import Files
from lockmatrix.verify.identity import result_identity

FORMATS = ["text", "json", "markdown", "github", "html", "junit"]
HOSTILE = "<script>alert(1)</script> | ]]> &amp; @octocat\n```\n::error::planted\n\x1b[2J\0\ud800é"


@pytest.fixture
def locked(project, index):
    index.add("six 1")
    project.configure('[commands]\nsmoke = ["python", "-c", "import six"]', cpu="six", cuda="six")
    project.lock()
    return project


def result(project, name, evidence="device", **statuses):
    config = load_project(project.root)
    state = locked_state(Files(config.root), *config.select([name]))
    lock = result_identity(config, state.target, state.lock)
    probes = [{"name": key, "status": value, "detail": "why"} for key, value in statuses.items()]
    return {"name": name, "evidence": evidence, "lock": lock, "probes": probes}


def save(project, file, *targets):
    project.write(file, json.dumps({"schema": 1, "targets": targets}))
    return file


def rows(project, *arguments, expect):
    targets = project.run("report", *arguments, "--format", "json", expect=expect).json["targets"]
    return [(each["name"], each["status"], each["standing"]) for each in targets]


def junit(project, *arguments):
    return ElementTree.fromstring(project.run("report", *arguments, "--format", "junit").out)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.classes, self.links, self.text = set(), set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.classes.update(dict(attributes).get("class", "").split())
        self.links.update(value for key, value in attributes if key in ("href", "src"))

    def handle_data(self, data):
        self.text += data


def test_it_merges_what_verify_saved(locked):
    locked.run("verify", "-t", "cpu", "--output", "out/cpu.json", expect=0)
    locked.write("out/deep/cuda.json", locked.run("verify", "-t", "cuda", "--format", "json").out)

    assert rows(locked, "out", expect=0) == [
        ("cpu", "passed", "current"),
        ("cuda", "passed", "current"),
    ]
    assert "Targets: 2 passed." in locked.run("report", "out/cpu.json", "out/deep/cuda.json").out


@pytest.mark.parametrize("style", FORMATS)
def test_a_minimal_result_opens_outside_any_project(project, style):
    probe = {"name": "kernel-launch", "status": "passed", "detail": "…"}
    target = {"name": "rocm", "status": "passed", "evidence": "stand-in", "probes": [probe]}

    run = project.run("report", save(project, "r.json", target), "--format", style, expect=0)

    assert all(word in run.out for word in ("rocm", "stand-in", "kernel-launch"))


@pytest.mark.parametrize("standing", ["missing", "stale", "unconfirmed"])
def test_a_result_that_does_not_speak_for_the_lock_is_never_green(locked, index, standing):
    passed = result(locked, "cpu", smoke="passed")
    given = {"missing": [], "stale": [passed], "unconfirmed": [passed | {"lock": None}]}
    arguments = [save(locked, "r.json", *given[standing]), "-t", "cpu"]
    index.add("six 2")
    locked.lock("--upgrade")

    assert rows(locked, *arguments, expect=3) == [("cpu", "skipped", standing)]
    shown = {each: locked.run("report", *arguments, "--format", each, expect=3) for each in FORMATS}
    assert all(standing in run.out for run in shown.values())
    assert "good" not in Page(shown["html"].out).classes
    assert "::error title=cpu::" in shown["github"].out
    suites = junit(locked, *arguments)
    assert (suites.get("tests"), suites.get("errors")) == ("1", "1")


def test_a_target_that_the_project_has_dropped_is_stale(locked):
    file = save(locked, "r.json", result(locked, "cpu", smoke="failed") | {"name": "gone"})

    assert rows(locked, file, expect=3)[-1] == ("gone", "failed", "stale")


def test_an_empty_folder_is_no_success(project):
    (project.root / "out").mkdir()

    assert "no results" in project.run("report", "out", expect=3).out
    assert rows(project, "out", "-t", "cpu", expect=3) == [("cpu", "skipped", "missing")]


def test_a_gpu_runner_without_its_device_could_not_tell(locked):
    locked.edit("lockmatrix.toml", "[targets.cuda]", '[targets.cuda]\nrunner = "gpu"')
    file = save(locked, "r.json", result(locked, "cuda", "resolved"))

    assert rows(locked, file, "-t", "cuda", expect=3) == [("cuda", "incomplete", "no-device")]


def test_wheels_alone_are_enough_but_not_a_pass(locked):
    arguments = [save(locked, "r.json", result(locked, "cpu", "wheels")), "-t", "cpu"]

    assert rows(locked, *arguments, expect=0) == [("cpu", "skipped", "current")]
    assert junit(locked, *arguments).get("skipped") == "1"


def test_a_second_run_adds_probes_and_erases_no_failure(locked):
    first = result(locked, "cpu", smoke="failed", soak="skipped")
    second = result(locked, "cpu", smoke="passed", soak="passed", imports="passed")
    file = save(locked, "r.json", first, second)

    (row,) = locked.run("report", file, "-t", "cpu", "--format", "json", expect=1).json["targets"]

    statuses = {probe["name"]: probe["status"] for probe in row["probes"]}
    assert statuses == {"smoke": "failed", "soak": "passed", "imports": "passed"}


def test_a_stand_in_does_not_borrow_the_evidence_of_a_device(locked):
    runs = result(locked, "cuda", soak="passed"), result(locked, "cuda", "stand-in", smoke="passed")

    run = locked.run("report", save(locked, "r.json", *runs), "-t", "cuda", "--format", "json")

    assert [row["evidence"] for row in run.json["targets"]] == ["device", "stand-in"]


def test_a_baseline_separates_new_failures_from_known_ones(locked):
    old = result(locked, "cpu", smoke="failed", soak="failed") | {"lock": "earlier"}
    now = result(locked, "cpu", smoke="failed", soak="passed")
    file = save(locked, "r.json", now, result(locked, "cuda", smoke="failed"))
    arguments = [file, "--baseline", save(locked, "old.json", old)]

    cpu, cuda = locked.run("report", *arguments, "--format", "json", expect=1).json["targets"]

    assert (cpu["known_failures"], cpu["new_failures"]) == (["smoke"], [])
    assert (cuda["known_failures"], cuda["new_failures"]) == ([], ["smoke"])
    assert "fixed  known" in locked.run("report", *arguments, "-t", "cpu", expect=0).out
    suites = junit(locked, *arguments)
    assert [suites.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]


def test_its_json_reads_back_the_same(locked):
    file = save(locked, "r.json", result(locked, "cpu", smoke="passed") | {"lock": "earlier"})
    merged = locked.run("report", file, "--format", "json").out
    locked.write("merged.json", merged)

    assert locked.run("report", "merged.json", "--format", "json").out == merged


def test_what_a_probe_says_stays_text(project):
    probe = {"name": "smoke", "status": "failed", "detail": HOSTILE}
    texts = {"note": HOSTILE, "device": HOSTILE, "platform": HOSTILE, "tried": [HOSTILE]}
    target = {"name": "cpu", "probes": [probe], "versions": {"torch": HOSTILE}, **texts}
    file = save(project, "r.json", target)

    out = {each: project.run("report", file, "--format", each, expect=1).out for each in FORMATS}

    markdown = MarkdownIt().enable("table").render(out["markdown"])
    for page in (Page(out["html"]), Page(markdown)):
        assert "script" not in page.tags
        assert "<script>alert(1)</script> | ]]> &amp; @octocat" in page.text
    assert all(link.startswith("#") for link in Page(out["html"]).links)
    assert ElementTree.fromstring(out["junit"]).find(".//failure").text.startswith(HOSTILE[:60])
    assert json.loads(out["json"])["targets"][0]["probes"][0]["detail"] == HOSTILE
    for text in out.values():
        assert "\x1b" not in text
    for line in (out["text"] + out["github"]).splitlines():
        assert not line.lstrip().startswith("::error::planted")


def test_markdown_leaves_room_in_a_pull_request(project):
    probes = [{"name": f"p{n}", "status": "failed", "detail": "x" * 50_000} for n in range(30)]
    file = save(project, "r.json", {"name": "cpu", "probes": probes})

    out = project.run("report", file, "--format", "markdown", expect=1).out

    assert len(out) <= 20_000
    assert "p0 failed" in out
    assert MarkdownIt().render(out).splitlines()[-1].startswith("<p>The rest is left out")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "r.json:1: not valid JSON"),
        ('{"schema": 1,\n"targets": [', "r.json:2: not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="nested"),
        ("[]", 'has no "schema"'),
        ('{"schema": 2}', "has schema 2"),
        ('{"schema": 1, "findings": []}', "targets: is required"),
        ('{"schema": 1, "error": {"message": "no index"}}', "no result: no index"),
        ('{"schema": 1, "targets": [7]}', "targets[0]: expected a table"),
        ('{"schema": 1, "targets": [{"name": "a\\nb"}]}', "targets[0].name"),
        ('{"schema": 1, "targets": [{"name": "a", "status": "failed"}]}', "no probe failed"),
        (
            '{"schema": 1, "targets": [{"name": "a", "probes": [{"name": "b", "status": "ok"}]}]}',
            "targets[0].probes[0].status: `ok` is not known",
        ),
    ],
)
def test_a_bad_result_is_named(project, content, message):
    project.write("r.json", content)

    run = project.run("report", "r.json", expect=2)

    assert run.err.startswith("error: r.json")
    assert message in run.err


def test_nox_runs_refresh_and_report_only_when_asked(locked):
    locked.write("noxfile.py", "from lockmatrix.nox import add_sessions\nadd_sessions()")
    passes = (result(locked, name, smoke="passed") for name in ("cpu", "cuda"))
    save(locked, "lockmatrix-results/all.json", *passes)

    def nox(*arguments):
        command = [sys.executable, "-m", "nox", *arguments]
        return subprocess.check_output(command, cwd=locked.root, text=True)

    listing = nox("--list")
    assert "\n- refresh" in listing
    assert "\n- report" in listing
    assert "Targets: 2 passed." in nox("--session", "report")
