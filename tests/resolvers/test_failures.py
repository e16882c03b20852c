"""A resolver's failure is called what it is, and `-v` shows what was run."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.building import add_failing_sdist, write_package

WORDS = ["nvcc timed out", "nvcc not found", "error: No solution found; Failed to fetch"]


@pytest.mark.parametrize("words", WORDS)
def test_a_build_that_fails_while_locking_is_named(project, index, resolver, words):
    add_failing_sdist(index, "kernels", words)
    index.add("app 1", "kernels")
    project.configure(resolver, cpu="app")

    run = project.refused()

    assert "error: cannot build kernels" in run.err
    assert words in run.err
    assert not re.search("conflict|out of reach", run.text)


@pytest.mark.parametrize("words", WORDS)
def test_a_build_that_fails_while_installing_is_named(project, index, words):
    add_failing_sdist(index, "kernels", words, has_metadata=True)
    project.configure(cpu="kernels")
    project.lock()

    assert "error: cannot build kernels==1" in project.run("sync", expect=1).err
    [result] = project.run("verify", "--format", "json", expect=1).json["targets"]
    assert result["probes"][0]["detail"].startswith("cannot build kernels==1")


def test_a_folder_whose_build_fails_is_named(project):
    write_package(project, "ext", "ext", is_named=False, backend="raise SystemExit('timed out')")
    project.configure(cpu="./ext")
    assert re.search(r"cannot build .*\./ext", project.refused().err)


def test_a_yanks_reason_is_not_taken_for_a_network_fault(project, index):
    page = b'<a href="/files/six-1-py3-none-any.whl" data-yanked="tests timed out">six</a>'
    index.intercept = lambda handler: handler.reply(200, page, {"Content-Type": "text/html"})
    project.configure(cpu="six")
    assert project.refused("--format", "json").codes == ["conflict"]


@pytest.mark.parametrize("command", ["lock --upgrade", "sync"])
def test_an_answer_that_we_do_not_know_is_shown_as_it_is(project, index, monkeypatch, command):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    monkeypatch.setenv("UV_CONCURRENT_DOWNLOADS", "many")

    run = project.run(*command.split(), expect=3)

    assert "UV_CONCURRENT_DOWNLOADS" in run.err
    assert "its answer is not one that we know" in run.err
    assert "conflict" not in run.text


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("arguments", [("-v", "lock"), ("lock", "--verbose")])
def test_verbose_shows_commands_that_can_be_run_again(project, index, temporary, arguments):
    index.add("six 1")
    project.configure(cpu="six")

    run = project.run(*arguments, "--format", "json", expect=0)

    assert run.json["written"]
    assert f"debug: GET {index.url}/six/\ndebug: 200 from {index.url}/six/\n" in run.err
    command, folder = re.search(r"debug: run: (.* pip compile .*)  \(in (.*)\)", run.err).groups()
    assert f"debug: kept: {folder}" in run.err
    assert Path(folder, "requirements.in").read_text() == "six\n"
    again = subprocess.run(shlex.split(command), cwd=folder, capture_output=True, text=True)
    assert "six==1" in again.stdout


def test_without_verbose_nothing_is_kept_or_shown(project, index, temporary):
    index.add("six 1")
    project.configure(cpu="six")
    project.run("-v", "check")

    assert "debug" not in project.lock().err
    assert list(temporary.iterdir()) == []
