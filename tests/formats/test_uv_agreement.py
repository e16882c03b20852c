"""On random projects, `check` says what `uv lock --check` says, and a view is `uv sync`'s."""

import json
import random
import subprocess

import pytest
from support import graphs
from support.random_projects import NAMES, RandomProject, publish_zoo
from support.workspace import PYTHON
from uv import find_uv_bin

from lockmatrix.errors import InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_states
from lockmatrix.system.files import Files

VIEWS, EDITS = 4, 4


def ask_uv(project, *arguments):
    command = [find_uv_bin(), *arguments]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def configure(project, extras=(), groups=(), system="linux", member="."):
    inputs = [f"{folder}/pyproject.toml" for folder in member.split()]
    view = f"extras = {list(extras)}\ngroups = {list(groups)}\ninputs = {inputs}"
    table = f'[targets.cpu]\noutput = "uv.lock"\nplatform = "{system}"\n{view}'
    project.write("lockmatrix.toml", f'python = "{PYTHON}"\n{table}')


def uv_would_install(project, extras, groups, system, member):
    options = [*(f"--extra={each}" for each in extras), *(f"--group={each}" for each in groups)]
    options += ["--no-default-groups", f"--python-platform={system}", "--output-format=json"]
    members = {".": "--package=app", "kid": "--package=kid"}.get(member, "--all-packages")
    done = ask_uv(project, "sync", "--frozen", "--dry-run", members, *options)
    if done.returncode:
        return None
    changes = json.loads(done.stdout)["sync"]["changes"]
    return {(each["name"], each["name"] in NAMES and each["version"]) for each in changes}


def we_would_install(project):
    try:
        [state] = read_states(load_project(project.root), Files(project.root))
    except InputError:
        return None
    pins = (*state.lock.pins, *state.lock.projects)
    return {(pin.name, pin.name in NAMES and str(pin.version)) for pin in pins}


@pytest.mark.parametrize("seed", graphs.seeds(range(4), range(4, 150)))
def test_views_and_freshness_agree_with_uv(project, index, new_index, seed):
    dice, other = random.Random(seed), new_index()
    publish_zoo(index, other)
    while True:
        made = RandomProject(dice, other.url)
        made.save(project)
        if not ask_uv(project, "lock").returncode:
            break

    for _ in range(VIEWS):
        members = [".", ". kid", "kid"] if "workspace" in made.uv else ["."]
        view = *made.selection(), dice.choice(["linux", "windows"]), dice.choice(members)
        configure(project, *view)
        installed = uv_would_install(project, *view)
        assert we_would_install(project) == installed, view
        if installed is not None:
            assert project.check().codes == [], view

    configure(project)
    for _ in range(EDITS):
        made.edited().save(project)
        run = project.check()
        assert (run.status == 0) == (ask_uv(project, "lock", "--check").returncode == 0), run.text
        assert run.json.get("skipped", []) == [] or run.status == 2
