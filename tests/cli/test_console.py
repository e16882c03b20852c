"""Data goes to stdout, and progress to stderr in the form that suits it."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")


@pytest.fixture
def command(project, index, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    return [sys.executable, "-m", "lockmatrix", "-C", project.root]


def on_a_terminal(command):
    """What went to stdout, and what the terminal on stderr showed."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as running:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while piece := os.read(ours, 4096):
                shown += piece
        os.close(ours)
        return running.stdout.read(), shown.decode()


def test_a_terminal_gets_spinners_and_its_cursor_back(command):
    data, shown = on_a_terminal([*command, "verify", "--format", "json"])
    assert json.loads(data)["targets"][0]["status"] == "passed"
    assert "installing cpu" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


@pytest.mark.parametrize(("name", "value"), [("CI", "true"), ("TERM", "dumb")])
def test_ci_gets_plain_lines_even_on_a_terminal(command, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert on_a_terminal([*command, "sync"])[1] == "installing cpu\r\n"


def test_a_pipe_gets_plain_lines(project, command):
    assert [line.partition(" in ")[0] for line in project.run("verify").err.splitlines()] == [
        "cpu: binaries passed",
        "installing cpu",
        "probing cpu",
        "cpu: imports passed",
    ]


def test_a_reader_that_has_gone_causes_no_traceback(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*command, "check"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert done.stderr == b""


def test_a_probe_cannot_steer_the_terminal_or_the_ci_runner(project, command):
    project.write("noisy.py", "raise SystemExit('\\x1b[2Jone\\n::add-mask::two\\nthree')")
    project.configure('[commands]\nnoisy = ["python", "noisy.py"]', cpu="six")
    shown = project.run("verify", "--probe", "noisy", "--format", "github", expect=1).text
    assert "\x1b" not in shown
    assert not any(line.lstrip().startswith("::add-mask") for line in shown.splitlines())


def test_an_error_is_given_in_the_format_asked_for(project):
    project.configure(cpu="six=1")
    assert project.check().json["error"]["hint"] == "write `==` to pin a version"
    annotation = project.run("check", "--format", "github", expect=2).out
    assert annotation.startswith("::error ")
    assert "requirements/cpu.in:1" in annotation
