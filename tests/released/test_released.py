"""What a release wrote still opens, and the names that it had are still there.

Each folder here is named for a released commit. That commit's own code wrote the locks, the
results, the bundle and the lists of names in it, so none of them may be edited or regenerated.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import release

from lockmatrix.formats.config import load_project
from lockmatrix.formats.conformance import read_wrong_cases, record_text
from lockmatrix.formats.locks import parse_lock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")


@pytest.fixture(params=["db82afa", "61097c9"])
def saved(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def sample(saved, project, index, vendor, monkeypatch):
    release.publish_samples(project, index, vendor, monkeypatch)
    shutil.copytree(saved / "project", project.root, dirs_exist_ok=True)
    return project


def names(saved, kind):
    return set(json.loads((saved / "names.json").read_text(encoding="utf-8"))[kind])


@pytest.mark.parametrize("kind", ["command_line", "configuration_keys", "python_names"])
def test_no_name_has_gone(saved, kind):
    assert names(saved, kind) - getattr(release, kind)() == set()


def test_no_json_key_has_gone(saved, project, index):
    assert names(saved, "json_keys") - release.json_keys(project, index) == set()


def test_the_locks_are_current_and_unedited(sample):
    assert sample.check().codes == []


def test_locking_again_moves_nothing_and_converts_format_one(saved, sample):
    run = sample.plan()

    assert (run.moves, len(run.json["files"])) == ({}, 6 if saved.name == "db82afa" else 0)
    assert b"# format: 1" not in b"".join(sample.snapshot().values())
    assert sample.check().codes == []


def test_the_locks_can_be_made_again_from_nothing(sample, index, vendor):
    before = sample.snapshot()
    locks = [file for file, data in before.items() if data.startswith(b"# Written by")]
    for file in locks:
        (sample.root / file).unlink()

    sample.lock()

    assert len(locks) == 6
    for target in load_project(sample.root).targets:
        made = sample.read(target.output).replace(index.host, "127.0.0.1:8000")
        made = made.replace(vendor.host, "127.0.0.1:8001")
        new, old = (
            parse_lock(t, sample.root, target) for t in (made, before[target.output].decode())
        )
        assert new == old
        assert [pin.artifacts for pin in new.pins] == [pin.artifacts for pin in old.pins]
        assert re.findall("# install.*", made)[0] in before[target.output].decode()
    assert sample.check().codes == []


def test_a_change_of_its_inputs_is_seen_and_locked(sample):
    sample.write("requirements/xpu.in", sample.read("requirements/xpu.in") + "\nunwanted\n")
    assert sample.check().codes == ["stale-lock"]

    run = sample.plan()

    assert run.moves == {("xpu", "unwanted"): (None, "1")}
    assert "# format: 2" in sample.read("pylock.xpu.toml")
    assert sample.check().codes == []


def test_an_edit_is_still_found(sample):
    sample.edit("requirements/cpu.txt", "ffi==1.0.0 ", "ffi==1.0.0.0 ")
    [edit] = sample.check().findings("edited-lock")
    assert edit["package"] == "ffi"


def test_the_result_is_shown_whole(saved, sample):
    """It does not record all that a result depends on, so it cannot count as current."""
    result = json.loads((saved / "result.json").read_text(encoding="utf-8"))["targets"]
    chosen = [f"--target={each['name']}" for each in result]

    run = sample.run("report", saved / "result.json", *chosen, "--format", "json", expect=3)

    assert [row["standing"] for row in run.json["targets"]] == ["stale"] * 4
    for row, written in zip(run.json["targets"], result, strict=True):
        assert row.items() >= (written | {"status": row["status"]}).items()
        assert row["status"] == "skipped"


def test_the_bundle_restores_every_lock(saved, sample):
    before = sample.snapshot()
    for file in ("requirements/cpu.txt", "pylock.xpu.toml"):
        (sample.root / file).unlink()

    sample.run("bundle", "--apply", saved / "bundle.json", expect=0)

    assert sample.snapshot() == before


@pytest.mark.parametrize("saved", ["61097c9"], indirect=True)
def test_a_saved_bisection_holds_its_culprit(saved, sample, index):
    index.add("app 2", "ffi", "sympy")
    hold = ["--hold", saved / "bisection.json"]

    report = sample.run("refresh", "-tcpu", "--no-probes", *hold, "--format=json", expect=0).json

    assert [each["packages"] for each in report["held"]] == [["app"]]
    assert sample.pins("cpu")["app"] == "1"


def test_the_conformance_record_is_read_whole():
    saved = Path(__file__).with_name("61097c9")
    written = (saved / "lockmatrix-conformance.json").read_text(encoding="utf-8")
    assert record_text(read_wrong_cases(saved)) == written
