"""Every command that the manual shows is run. The tutorial's have a test of their own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.workspace import PYTHON
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/tutorial.md"})]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
#: The practice project has no schemas. tests/verify/test_conformance.py runs this with some.
STATUSES = {"lockmatrix verify --probe conformance --record": 2}
#: What makes each of the repository's own commands short.
SHORTENED = {
    "python3 scripts/bootstrap.py": "",
    "python3 scripts/bootstrap.py -s tests": "-- tests/docs/test_reference.py",
    "python3 scripts/bootstrap.py -s benchmark": "-- --only start_up",
    "python3 scripts/bootstrap.py -s measure -- fixes": "flask",
    "python3 scripts/bootstrap.py -s measure -- environments": "removed-name",
    "python3 scripts/bootstrap.py -s measure -- merges": "--branches 2",
    "python3 scripts/bootstrap.py -s measure -- pairs": "",
}
INSTALL = "uv tool install ."


def commands_of(page):
    """In order, the lines of each `sh` block and the commands within sentences."""
    commands = []
    for part in re.split(r"(?ms)^(```.*?^```)$", page.read_text(encoding="utf-8")):
        if not (block := FENCE.fullmatch(part)):
            commands += re.findall(r"`((?:lockmatrix|nox|python3) [^`]+)`", part)
        elif block[1] in ("sh", "console"):
            commands += [line.partition("#")[0].strip() for line in block[2].splitlines()]
    return commands


def shown(page, program):
    return [each for each in commands_of(page) if each.startswith(f"{program} ")]


def test_no_command_is_left_to_no_test():
    every = {command for page in PAGES for command in commands_of(page)}
    others = {each for each in every if not each.startswith(("lockmatrix ", "nox "))}
    assert others == {INSTALL, *SHORTENED}
    assert STATUSES.keys() <= every


@pytest.fixture
def practice(project, index):
    """A locked project with an environment. `grammars` plays xgrammar, and needs no torch."""
    index.add_versions("grammars", "0.2.7", "0.2.9")
    project.configure(cpu="grammars", cuda="grammars")
    project.write("serve.py", "import grammars")
    project.lock("-P", "grammars==0.2.7")
    project.run("sync", "-t", "cpu", "--env", ".venv", expect=0)
    project.commit()
    return project


@pytest.mark.parametrize(
    "page", [each for each in PAGES[1:] if shown(each, "lockmatrix")], ids=lambda page: page.name
)
def test_lockmatrix_does_what_the_page_shows(practice, page):
    configuration = practice.read("lockmatrix.toml")
    if page.name == "ci.md":  # which has the other machines' results too
        practice.run("verify", "-t", "cpu", "--output", "results/cpu.json", expect=0)
    for command in shown(page, "lockmatrix"):
        line = command.partition(">")[0].replace("xgrammar", "grammars").replace("/opt/", ".")
        if command == "lockmatrix init":
            (practice.root / "lockmatrix.toml").unlink()
        practice.run(*shlex.split(line)[1:], expect=STATUSES.get(command, 0))
        practice.write("lockmatrix.toml", configuration)


def test_the_readme_takes_a_broken_project_to_a_lock_that_works_and_its_ci(project, index):
    index.add("web 1", "tools", files={"web.py": "from tools import quote"})
    index.add("tools 1", files={"tools.py": "quote = repr"})
    index.add("tools 2")
    about = f'name = "app"\nversion = "1"\nrequires-python = ">={PYTHON}"'
    project.write("pyproject.toml", f'[project]\n{about}\ndependencies = ["web"]')
    commands = shown(PAGES[0], "lockmatrix")

    for command in commands:
        project.run(*shlex.split(command)[1:], expect=0)

    assert len([INSTALL, *commands]) <= 5
    assert project.pins("cpu") == {"tools": "1", "web": "1"}
    assert (project.root / ".github/workflows/lockmatrix-refresh.yml").is_file()


@pytest.mark.slow
def test_nox_does_what_the_how_to_shows(practice):
    page = ROOT / "docs/how-to.md"
    [noxfile] = [body for kind, body in FENCE.findall(page.read_text()) if kind == "python"]
    practice.write("noxfile.py", noxfile.replace("3.11", PYTHON))
    assert [each for each in PAGES if shown(each, "nox")] == [page]

    for command in [*shown(page, "nox"), "nox -s tests --force-venv-backend=uv"]:
        done = subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=practice.root)
        assert done.returncode == 0, command


@pytest.mark.slow
def test_the_readme_installs_the_tool(tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path)}
    command = [find_uv_bin(), *INSTALL.split()[1:], "--python", sys.executable]

    subprocess.run(command, cwd=ROOT, env=os.environ | places, check=True)

    assert "every day" in subprocess.check_output([tmp_path / "lockmatrix", "--help"], text=True)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("command", SHORTENED)
def test_the_repositorys_own_commands_run_in_a_fresh_clone(clone, command):
    line = f"{command} {SHORTENED[command]}"

    assert subprocess.run([sys.executable, *line.split()[1:]], cwd=clone).returncode == 0
