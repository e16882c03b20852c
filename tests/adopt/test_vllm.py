"""Real input: the requirement files of vLLM's releases, fetched once and cached."""

import os
import runpy
import tomllib
from pathlib import Path

import pytest
from support.workspace import Workspace

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_states
from lockmatrix.model.locks import differing
from lockmatrix.model.state import locks_of
from lockmatrix.system.files import Files

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "fetch_vllm.py"))
fetch = SCRIPT["fetch"]

pytestmark = pytest.mark.downloads


@pytest.fixture
def vllm(tmp_path, capfd, monkeypatch, index, vendor):
    """A release's tree. Unless it is to be resolved, every index is down once it is fetched."""
    monkeypatch.setenv("LOCKMATRIX_TORCH_MIRROR", vendor.url)

    def checkout(version, *, resolvable=False):
        tree = Workspace(tmp_path / version, capfd)
        tree.root.rmdir()
        try:
            fetch(version, tree.root, resolvable=resolvable)
        except UnavailableError as error:
            pytest.skip(f"cannot fetch vLLM {version}: {error}")
        if not resolvable:
            index.failure = vendor.failure = 503
            monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
            monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
            monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
        return tree

    yield checkout
    assert index.requests == vendor.requests == []


def found(run):
    return [(f["code"], f["target"], f["package"]) for f in run.json["findings"]]


def test_skew_the_crate_and_a_foreign_runtime_are_found_with_no_set_up(vllm):
    tree = vllm("0.30.0")
    before = tree.snapshot()

    run = tree.check()

    assert run.status == 1
    assert run.codes == [
        "version-skew",
        "crate-skew",
        "foreign-runtime",
        "two-cuda-majors",
        "drift",
    ]
    [skew], [crate] = run.findings("version-skew"), run.findings("crate-skew")
    assert (skew["file"], skew["line"]) == ("requirements/test/rocm.txt", 1363)
    assert "`xgrammar` is 0.2.1 on rocm, but 0.2.3" in skew["message"]
    assert "tracks xgrammar 0.2.4" in crate["message"]
    assert ("foreign-runtime", "cpu", "cupy-cuda12x") in found(run)
    assert tree.snapshot() == before


def test_the_bump_of_xgrammar_ends_the_skew(vllm):
    run = vllm("0.31.0").check()

    assert run.codes == ["runtime-conflict", "foreign-runtime", "two-cuda-majors", "drift"]
    assert found(run)[0] == ("runtime-conflict", "cpu", "triton")


def test_a_fork_is_found_in_a_file_that_nobody_locks(vllm):
    run = vllm("0.13.0").check()

    [fork] = [finding for finding in run.findings("fork") if finding["package"] == "xgrammar"]
    assert (fork["file"], fork["line"]) == ("requirements/rocm-test.txt", 78)
    assert "requirements/common.txt:27" in fork["message"]
    assert set(run.codes) == {"fork"}


def test_the_hooks_become_a_short_configuration_with_no_nvidia_names(vllm):
    text = vllm("0.31.0").run("init", "--dry-run", expect=0).out

    config = tomllib.loads(text)
    assert {name: table.get("torch") for name, table in config["targets"].items()} == {
        "cpu": {"index": "cpu"},
        "cuda": {"index": "cu130"},
        "rocm": {"provided": "2.12.0"},
        "xpu": None,
        "docs": None,
    }
    assert config["same-version"] == ["xgrammar"]
    assert config["cargo"][0]["crate"] == "xgrammar-structural-tag"
    assert "nvidia" not in text
    assert len(text.splitlines()) <= 50


@pytest.mark.slow
def test_the_locks_are_adopted_checked_explained_and_aligned(vllm):
    tree = vllm("0.31.0", resolvable=True)
    before = {name: tree.pins(f"test/{name}") for name in ("cuda", "rocm")}

    tree.run("init", expect=0)
    SCRIPT["accept_stand_ins"](tree.root)
    tree.lock()
    assert "nvidia" not in tree.read("lockmatrix.toml")
    for name, pins in before.items():
        assert pins.items() - tree.pins(f"test/{name}").items() == set()

    findings = found(tree.check("--online"))
    assert ("runtime-conflict", "cuda", "cuda-pathfinder") in findings
    assert ("marker-without-wheel", "xgrammar") in {(code, name) for code, _, name in findings}

    why = tree.run("why", "apache-tvm-ffi", "-t", "cuda", "--format=json", expect=0)
    assert why.json["fits_all"] == ["0.1.11"]

    tree.lock("--align")
    assert len(differing(locks_of(read_states(load_project(tree.root), Files(tree.root))))) <= 15
