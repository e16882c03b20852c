"""lockmatrix as a stranger installs it, used on a new project outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.workspace import PYTHON, Workspace
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
#: The user's own settings, which the `project` fixture replaces with loopback indexes.
REAL_INDEX = dict(os.environ)


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, env=REAL_INDEX)


def as_wheel(source):
    uv("build", "--wheel", "--python", sys.executable, source.root)
    return next(source.root.glob("dist/*.whl"))


def as_git_url(source):
    source.commit()
    return f"git+{source.root.as_uri()}"


@pytest.mark.downloads
@pytest.mark.parametrize("package", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.slow)])
def test_an_installed_lockmatrix_takes_a_new_project_to_verified(
    package, project, index, tmp_path, capfd
):
    source = Workspace(tmp_path / "source", capfd)
    shutil.copytree(ROOT / "src", source.root / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source.root)
    uv("venv", "--python", sys.executable, tmp_path / "tool")
    uv("pip", "install", "--python", tmp_path / "tool", package(source))
    shutil.rmtree(source.root)
    index.add("six 1")
    metadata = f'name = "new"\nrequires-python = ">={PYTHON}"\ndependencies = ["six"]'
    project.write("pyproject.toml", f"[project]\n{metadata}")

    for verb in ("init", "lock", "check", "verify"):
        command = [tmp_path / "tool/bin/lockmatrix", verb]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    assert project.pins("rocm") == {"six": "1"}
    assert ["cpu", "passed", "device", "pass", "pass"] in map(str.split, done.stdout.splitlines())
    installed = next(tmp_path.glob("tool/lib/*/site-packages/lockmatrix"))
    for data in ("py.typed", "config.schema.json", "reports/page.css"):
        assert (installed / data).is_file()
