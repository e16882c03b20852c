"""The tutorial's files and commands, read from the page, give the output that it shows."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.workspace import PYTHON

from lockmatrix.model.platforms import Platform
from lockmatrix.verify.hardware import detect_devices

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
}

pytestmark = pytest.mark.skipif(
    not Platform.parse("x86_64-manylinux_2_28", PYTHON).runs_here() or bool(detect_devices()),
    reason="the page shows Linux x86_64 with no GPU",
)


class Terminal:
    """Runs each line in a shell of its own, and carries over exports, jobs and the status."""

    def __init__(self, folder, port):
        self.folder = folder
        self.port = port
        self.status = 0
        self.jobs = []
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {**os.environ, **IDENTITY, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}

    def run(self, line):
        where = {"cwd": self.folder, "env": self.env}
        if exported := re.fullmatch(r"export (\w+)=(\S+)", line):
            self.env[exported[1]] = exported[2]
            return ""
        if line.endswith("&"):
            self.jobs.append(subprocess.Popen(["sh", "-c", f"exec {line[:-1]}"], **where))
            self.wait_for_the_index()
            return ""
        assert self.status == 0 or line == "echo $?", "the page does not show this failure"
        script = f"(exit {self.status}); {line}"
        done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, **where)
        sys.stderr.write(f"$ {line}\n{done.stderr}")
        self.status = done.returncode
        return done.stdout

    def wait_for_the_index(self):
        while self.jobs[-1].poll() is None:
            with suppress(ConnectionRefusedError), socket.socket() as client:
                client.connect(("127.0.0.1", self.port))
                return
            time.sleep(0.05)
        pytest.fail("the practice index did not start")

    def close(self):
        for job in self.jobs:
            job.kill()
            job.wait()


@pytest.fixture
def terminal(project):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        terminal = Terminal(project.root, spare.getsockname()[1])
    yield terminal
    terminal.close()


def test_the_tutorial_shows_what_its_commands_print(project, terminal):
    page = PAGE.read_text(encoding="utf-8")
    page = page.replace("8765", str(terminal.port)).replace("3.11", PYTHON)
    verbs = set()
    for language, body in BLOCK.findall(page):
        if language != "console":
            project.write(body.splitlines()[0].removeprefix("# "), body)
            continue
        for line, shown in STEP.findall(body):
            assert terminal.run(line) == shown, line
            verbs.update(re.findall(r"^lockmatrix (\w+)", line))
    assert terminal.status == 0
    assert verbs >= {"lock", "check", "verify", "refresh"}
