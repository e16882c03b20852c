"""The pre-commit hooks that the repository offers."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

MANIFEST = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
HOOKS = {hook["id"]: hook for hook in yaml.safe_load(MANIFEST.read_text(encoding="utf-8"))}


def run_hook(project, name):
    program, *arguments = shlex.split(HOOKS[name]["entry"])
    assert (program, HOOKS[name]["pass_filenames"]) == ("lockmatrix", False)
    return project.run(*arguments).status


def test_one_hook_finds_a_stale_lock_and_the_other_mends_it(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six")
    project.lock()
    project.write("requirements/cpu.in", "six<2")

    assert run_hook(project, "lockmatrix-check") == 1
    assert run_hook(project, "lockmatrix-lock") == 0
    assert run_hook(project, "lockmatrix-check") == 0
    locked = project.snapshot()
    assert run_hook(project, "lockmatrix-lock") == 0
    assert project.snapshot() == locked


@pytest.mark.parametrize("name", HOOKS)
def test_a_hook_runs_for_the_files_that_bear_on_a_lock(name):
    bearing = ["lockmatrix.toml", "pyproject.toml", "pylock.cpu.toml", "rust/Cargo.lock"]
    bearing += ["requirements/cpu.in", "requirements/test/cpu.txt", "requirements-dev.lock"]
    files = [*bearing, "README.md", "src/main.py"]

    assert [file for file in files if re.search(HOOKS[name]["files"], file)] == bearing
