"""The tutorial's files and commands, read from the page, give the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.workspace import PYTHON

from lockmatrix.model.platforms import Platform

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
}

pytestmark = pytest.mark.skipif(
    PYTHON != "3.11" or not Platform.parse("x86_64-manylinux_2_28", PYTHON).runs_here(),
    reason="the page's target is Python 3.11 on Linux x86_64",
)


def test_the_tutorial_shows_what_its_commands_print(project):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, **IDENTITY, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}
    env.pop("VIRTUAL_ENV", None)
    verbs = set()
    for language, body in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
        if language != "console":
            project.write(body.splitlines()[0].removeprefix("# "), body)
            continue
        for line, shown in STEP.findall(body):
            where = {"cwd": project.root, "env": env}
            done = subprocess.run(line, shell=True, capture_output=True, text=True, **where)
            assert (done.returncode, done.stdout) == (0, shown), f"{line}\n{done.stderr}"
            verbs.update(re.findall(r"^lockmatrix (\w+)", line))
    assert verbs >= {"verify", "init", "lock", "fix", "refresh"}
