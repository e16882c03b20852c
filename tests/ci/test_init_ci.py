"""The files that `init --ci` writes, and what running it again does."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from support.index import build_wheel
from uv import find_uv_bin

from lockmatrix import __version__
from lockmatrix.ci import workflows
from lockmatrix.ci.workflows import PYTHONS, SYSTEMS, TEMPLATES
from lockmatrix.cli import main

ROOT = Path(__file__).parents[2]
REFRESH = ".github/workflows/lockmatrix-refresh.yml"
SOURCE = ".github/lockmatrix/lockmatrix.pins"
WHEEL = f".github/lockmatrix/lockmatrix-{__version__}-py3-none-any.whl"
COMMIT = "0123456789" * 4
#: As they were before any test pointed them at loopback.
REAL_VARIABLES = dict(os.environ)


def init(project, *more, system="github", expect=0):
    return project.run("init", "--ci", system, "--format=json", *more, expect=expect)


@pytest.fixture
def configured(project):
    project.configure(cpu="six")
    init(project)
    return project


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Changes the templates, as another lockmatrix would have them."""
    copy = shutil.copytree(TEMPLATES, tmp_path / "templates")
    monkeypatch.setattr(workflows, "TEMPLATES", copy)

    def change(old, new):
        file = copy / "github/refresh.yml"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    return change


@pytest.fixture
def installed_from(monkeypatch):
    real = metadata.PathDistribution.read_text

    def pretend(origin):
        def read_text(self, name):
            return origin and json.dumps(origin) if name == "direct_url.json" else real(self, name)

        monkeypatch.setattr(metadata.PathDistribution, "read_text", read_text)

    return pretend


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="they are for a checkout")
def test_our_own_workflows_are_what_the_templates_give(capfd):
    assert main(["-C", str(ROOT), "init", "--ci=github", "--dry-run", "--format=json"]) == 0
    assert json.loads(capfd.readouterr().out)["files"] == [], "run `lockmatrix init --ci github`"
    record = json.loads((ROOT / ".github/lockmatrix/written.json").read_text())
    assert len(record["files"]) == 8
    for file, checksums in record["files"].items():
        lines = (ROOT / file).read_text().splitlines()
        assert checksums.split() == [f"{zipfile.crc32(line.encode()):08x}" for line in lines]


@pytest.mark.parametrize("system", SYSTEMS)
def test_one_command_configures_a_project_and_its_ci(project, index, system):
    index.add("six 1")
    project.write(
        "pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]'
    )
    before = project.snapshot()
    planned = init(project, "-t", "cpu", "--dry-run", system=system).json["files"]
    assert project.snapshot() == before

    run = init(project, "-t", "cpu", system=system)

    assert sorted(planned) == sorted(run.json["files"]) == sorted({*project.snapshot()} - {*before})
    assert run.json["targets"] == ["cpu"]
    texts = [project.read(file) for file in planned if not file.endswith(".whl")]
    assert not any(re.search(r"@[A-Z_]+@|127\.0\.0\.1", text) for text in texts)
    assert init(project, system=system).json["files"] == []
    assert "already configures" in init(project, "-t", "cpu", system=system, expect=2).err


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_edits_survive_one_update_after_another(configured, next_release, ending):
    text = configured.read(REFRESH).replace("23 4 * * 1", "5 6 * * 3").replace("\n", ending)
    configured.write(REFRESH, text.encode())
    assert init(configured).json["files"] == []

    for old, new in ((10, 11), (11, 12)):
        next_release(f"timeout-minutes: {old}", f"timeout-minutes: {new}")
        assert REFRESH in init(configured).json["files"]

        workflow = yaml.safe_load(configured.read(REFRESH))
        assert workflow[True]["schedule"] == [{"cron": "5 6 * * 3"}]
        assert workflow["jobs"]["propose"]["timeout-minutes"] == new


def test_an_edit_where_the_update_goes_is_refused(configured, next_release):
    configured.edit(REFRESH, "timeout-minutes: 10", "timeout-minutes: 30")
    next_release("timeout-minutes: 10", "timeout-minutes: 20")
    before = configured.snapshot()

    error = init(configured, expect=2).err
    assert re.search(rf"(?s){REFRESH} was edited.*minutes: 30.*minutes: 20", error)
    assert configured.snapshot() == before
    (configured.root / REFRESH).unlink()
    assert REFRESH in init(configured).json["files"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        (REFRESH, "name: mine\n", "no record of writing it"),
        (".github/lockmatrix/written.json", '{"schema": 1, "files": 3}', "is damaged"),
    ],
)
def test_nothing_is_written_beside_a_file_that_is_not_ours(project, file, text, message):
    project.write(file, text)

    assert message in init(project, expect=2).err
    assert list(project.snapshot()) == [file]


def test_a_new_private_index_reaches_every_workflow_as_secrets(configured, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    configured.write("uv.toml", '[[index]]\nname = "corp"\nurl = "http://127.0.0.1:9/simple"')
    configured.write("requirements/cpu.in", "a @ git+http://${TOKEN}@127.0.0.1:9/a  # ${HOME}")

    configured.edit(REFRESH, "job.sh\n", "job.sh\n  MINE: 1\n")

    secrets = init(configured).json["secrets"]

    assert secrets == ["TOKEN", "UV_INDEX_CORP_PASSWORD", "UV_INDEX_CORP_USERNAME"]
    for file in configured.root.glob(".github/workflows/*"):
        assert set(secrets) <= set(yaml.safe_load(file.read_text())["env"])
    assert not any(b"hunter2" in data for data in configured.snapshot().values())


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "http://127.0.0.1:9/x.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}},
            f"lockmatrix @ git+http://127.0.0.1:9/x.git@{COMMIT}",
        ),
        (
            {"url": "http://127.0.0.1:9/x.whl", "archive_info": {"hashes": {"sha256": "ab"}}},
            "lockmatrix @ http://127.0.0.1:9/x.whl#sha256=ab",
        ),
    ],
)
def test_ci_installs_the_same_commit_or_archive(configured, installed_from, origin, line):
    installed_from(origin)

    init(configured)

    assert configured.read(SOURCE) == f"{line}\n"
    assert not (configured.root / WHEEL).exists()


@pytest.mark.parametrize(
    "origin",
    [
        {"url": "file:///nowhere/lockmatrix.whl", "archive_info": {}},
        {"url": "ssh://git@127.0.0.1:9/x", "vcs_info": {"vcs": "git", "commit_id": COMMIT}},
        {"url": "http://127.0.0.1:9/x.whl?token=0123456789abcdef", "archive_info": {}},
        None,
    ],
)
def test_what_ci_cannot_fetch_is_committed_as_a_wheel(configured, installed_from, index, origin):
    index.add(f"lockmatrix {__version__}")  # a stranger's
    installed_from(origin)

    assert init(configured).json["files"] == []

    sha256 = hashlib.sha256((configured.root / WHEEL).read_bytes()).hexdigest()
    assert configured.read(SOURCE) == f"lockmatrix=={__version__} --hash=sha256:{sha256}\n"


def test_an_index_that_has_this_very_lockmatrix_is_its_source(configured, installed_from, index):
    with zipfile.ZipFile(configured.root / WHEEL) as wheel:
        code = {path: wheel.read(path) for path in wheel.namelist() if "dist-info" not in path}
    file = index.add(f"lockmatrix {__version__}")
    file.data = build_wheel("lockmatrix", __version__, files=code)[1]
    installed_from(None)

    init(configured)

    assert configured.read(SOURCE).endswith(f" --hash=sha256:{file.sha256}\n")
    assert not (configured.root / WHEEL).exists()


def test_a_choice_of_another_lockmatrix_stays_with_its_wheel(configured):
    other = WHEEL.replace(__version__, "0.0.1")
    configured.write(other, b"mine")
    ours = configured.read(SOURCE)
    configured.write(SOURCE, "lockmatrix==0.0.1\n")
    assert init(configured).json["files"] == []

    configured.write(SOURCE, ours)

    assert f"{other} (removed)" in configured.run("init", "--ci=github", expect=0).out
    assert not (configured.root / other).exists()


def test_a_name_that_github_reserves_gets_a_secret_of_another(configured):
    lines = "-f file://${PWD}/wheels\na @ git+http://${GITHUB_PAT}@127.0.0.1:9/a"
    configured.write("requirements/cpu.in", lines)

    assert init(configured).json["secrets"] == ["LOCKMATRIX_GITHUB_PAT"]
    assert "  GITHUB_PAT: ${{ secrets.LOCKMATRIX_GITHUB_PAT " in configured.read(REFRESH)


def test_submodules_are_checked_out_where_a_folder_is_built(configured):
    configured.write(".gitmodules", "")
    assert init(configured).json["files"] == []
    configured.write("part/pyproject.toml", '[project]\nname = "part"\nversion = "1"')
    configured.write("requirements/cpu.in", "./part")

    assert REFRESH in init(configured).json["files"]
    assert "          submodules: recursive\n" in configured.read(REFRESH)


def test_one_job_can_write_and_it_runs_no_package():
    texts = [path.read_text() for path in ROOT.glob(".github/workflows/*")]
    every = list(map(yaml.safe_load, texts))
    assert all(each["permissions"] == {"contents": "read"} for each in every)
    jobs = [job for each in every for job in each["jobs"].values()]
    (writer,) = (job for job in jobs if "permissions" in job)
    assert re.findall(r'"\$JOB" \S+ (\w+)', str(writer)) == ["propose"]
    assert ["cache" in str(job) for job in jobs].count(True) == 1
    for step in (step for job in jobs for step in job.get("steps", ())):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert step["with"]["persist-credentials"] is False
        if step.get("uses", "").startswith("actions/download-artifact"):
            assert step["with"]["path"].endswith("/report") == ("artifact-ids" in step["with"])
            assert "name" not in step["with"], "a runner could replace an artifact of that name"
    references = re.findall(r"uses: \w\S+@(.*)", "".join(texts))
    assert references
    assert all(re.fullmatch(r"[0-9a-f]{40} # v[\d.]+", each) for each in references)


def test_the_pins_are_what_lockmatrix_needs():
    text = (TEMPLATES / "common/requirements.pins").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = pyproject["project"]["dependencies"] + pyproject["build-system"]["requires"]

    for need in map(
        Requirement, needs + pyproject["project"]["optional-dependencies"]["pip-tools"]
    ):
        assert pins[need.name.lower()] in need.specifier, "run `nox -s ci_pins`"


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("system", ["manylinux_2_28", "apple-darwin", "pc-windows-msvc"])
def test_each_hosted_runner_has_wheels_for_the_pins(tmp_path, python, arch, system):
    command = [find_uv_bin(), "pip", "install", "--dry-run", "--target", tmp_path, "--no-build"]
    command += ["--python-version", python, "--python-platform", f"{arch}-{system}"]
    command += ["--require-hashes", "-r", TEMPLATES / "common/requirements.pins"]

    assert subprocess.run(command, check=False).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("has", ["uv", "python3"])
@pytest.mark.parametrize("source", ["wheel", "checkout"])
def test_the_script_installs_lockmatrix_with_either_tool(project, tmp_path, has, source):
    project.configure('resolver = "pip-tools"' * (source == "checkout"), cpu="")
    project.write("uv.toml", 'required-version = "<0.1"')
    init(project)
    top = project.root.rename(tmp_path / "my checkout")
    if source == "checkout":
        (top / WHEEL).unlink()
        shutil.copy(ROOT / SOURCE, top / SOURCE)
        shutil.copytree(ROOT / "src", top / "src")
        for file in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / file, top)
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    if has == "uv":
        (tools / "uv").symlink_to(find_uv_bin())
    env = REAL_VARIABLES | {"PATH": f"{tools}:/usr/bin:/bin", "UV_PYTHON_DOWNLOADS": "never"}
    command = ["bash", ".github/lockmatrix/install.sh", tmp_path / "tool"]

    program = subprocess.check_output(command, cwd=top, env=env, text=True).strip()

    assert (tmp_path / "tool/seed").exists() == (has == "python3")
    shown = subprocess.check_output([program, "--version"], text=True)
    assert shown == f"lockmatrix {__version__}\n"
    again = subprocess.run([program, "init", "--ci=github", "--dry-run"], cwd=tmp_path, env=env)
    assert again.returncode == 0
