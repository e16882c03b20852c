"""The workflows in .github, played against a bare repository, and the verbs that they rely on."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from lockmatrix.ci.pull_request import BODY_LIMIT

ROOT = Path(__file__).parents[2]
WORKFLOWS = {
    path.name: yaml.safe_load(path.read_text()) for path in ROOT.glob(".github/workflows/*.yml")
}
BRANCH = "lockmatrix/refresh"
LOCKS = ["requirements/cpu.txt", "requirements/cuda.txt"]

# Stands in for GitHub's `gh`. A fork has a pull request from a branch named as ours is.
GH = """\
import json, pathlib, sys
store = pathlib.Path(__file__).with_name("pulls.json")
pulls = json.loads(store.read_text())
verb, *arguments = sys.argv[2:]
options = dict(each[2:].split("=", 1) for each in arguments if each.startswith("--"))
if "body-file" in options:
    options["body"] = pathlib.Path(options["body-file"]).read_text()
if verb == "list":
    print(json.dumps([{"number": 99, "isCrossRepository": True}, *(p for p in pulls if p["open"])]))
elif verb == "create":
    pulls.append({"number": len(pulls), "isCrossRepository": False, "open": True, **options})
elif verb in ("edit", "close"):
    pulls[int(arguments[0])].update(options, open=verb == "edit")
store.write_text(json.dumps(pulls))
"""


@dataclass
class Hub:
    """A bare repository, and as much of GitHub Actions as the workflows use."""

    folder: Path
    artifacts: dict = field(default_factory=dict)
    context: dict = field(default_factory=dict)
    log: str = ""

    def git(self, *arguments):
        command = ["git", "-C", self.folder / "origin.git", *arguments]
        return subprocess.check_output(command, text=True).strip()

    @property
    def pulls(self):
        return json.loads((self.folder / "pulls.json").read_text())

    def play(self, workflow, **context):
        """Run every job in order, and return the names of those that failed."""
        failed = []
        for name, job in WORKFLOWS[workflow]["jobs"].items():
            if "uses" in job:
                inputs = {f"inputs.{key}": value for key, value in job["with"].items()}
                failed += self.play(Path(job["uses"]).name, **inputs)
                continue
            entries = [{}]
            if "strategy" in job:
                entries = json.loads(self.context["needs.plan.outputs.jobs"])["include"]
            for entry in entries:
                values = context | {f"matrix.{key}": value for key, value in entry.items()}
                if not self.run_job(name, job, values):
                    failed.append(expand(job.get("name", name), values))
        return failed

    def run_job(self, name, job, values):
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        work, outputs = machine / "work", machine / "outputs"
        outputs.touch()
        files = {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(machine / "summary")}
        is_well = True
        for step in job["steps"]:
            conditions = {
                None: is_well,
                "inputs.candidate": is_well and values.get("inputs.candidate"),
                "failure() && inputs.candidate": not is_well and values.get("inputs.candidate"),
                "${{ !cancelled() }}": True,
            }
            if not conditions[step.get("if")]:
                continue
            if "uses" in step:
                self.act(step["uses"].partition("@")[0], expand(step.get("with", {}), values), work)
                continue
            env = os.environ | files | expand(job.get("env", {}) | step.get("env", {}), values)
            command = ["bash", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
            self.log += done.stdout + done.stderr
            is_well &= done.returncode == 0
        for key, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
            self.context[f"needs.{name}.outputs.{key}"] = value
        return is_well

    def act(self, action, options, work):
        if action == "actions/checkout":
            self.git("clone", "--quiet", "--depth=1", (self.folder / "origin.git").as_uri(), work)
        elif action == "actions/upload-artifact":
            paths = [work / each for each in options["path"].split()]
            root = os.path.commonpath(paths)
            files = [file for path in paths for file in path.rglob("*") if file.is_file()]
            self.artifacts[options["name"]] = {f.relative_to(root): f.read_bytes() for f in files}
        elif action == "actions/download-artifact":
            for name, files in self.artifacts.items():
                if Path(name).match(options.get("name") or options["pattern"]):
                    for file, data in files.items():
                        (work / options["path"] / file).parent.mkdir(parents=True, exist_ok=True)
                        (work / options["path"] / file).write_bytes(data)
        else:
            assert action == "./.github/actions/setup"


def expand(value, values):
    """Fill in expressions of the form `${{ a || b }}`."""
    if isinstance(value, dict):
        return {key: expand(each, values) for key, each in value.items()}

    def first_true(match):
        return str(next(filter(None, map(values.get, match[1].split(" || "))), ""))

    return re.sub(r"\$\{\{ (.+?) \}\}", first_true, str(value))


@pytest.fixture
def hub(project, index, tmp_path, monkeypatch):
    """The project, locked and pushed."""
    hub = Hub(tmp_path / "hub")
    hub.folder.mkdir()
    (hub.folder / "pulls.json").write_text("[]")
    (hub.folder / "gh").write_text(f"#!{sys.executable}\n{GH}")
    (hub.folder / "gh").chmod(0o755)
    path = [hub.folder, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    index.add("six 1")
    project.configure('[commands]\nsmoke = ["python", "-c", "import six"]', cpu="six", cuda="six")
    project.lock()
    project.git("init", "--quiet", "--initial-branch=main")
    project.commit()
    project.git("clone", "--quiet", "--bare", ".", hub.folder / "origin.git")
    project.git("remote", "add", "origin", hub.folder / "origin.git")
    return hub


@pytest.fixture
def upgraded(hub, project, index):
    index.add("six 2")
    project.lock("--upgrade")
    return project


def test_the_refresh_opens_one_pull_request_and_then_updates_it(hub, index):
    main = hub.git("rev-parse", "main")
    index.add("six 2")

    assert hub.play("refresh.yml") == [], hub.log

    (pull,) = hub.pulls
    assert (pull["head"], pull["base"]) == (BRANCH, "main")
    assert "Compatibility matrix: 2 passed" in pull["body"]
    assert "six==2" in hub.git("show", f"{BRANCH}:requirements/cuda.txt")

    # `refresh` cannot see this fault: it shows only in the job of the cuda runner.
    fault = "import os\nassert os.environ.get('TARGET') != 'cuda', 'bad kernel'"
    index.add("six 3", files={"six.py": fault})

    assert hub.play("refresh.yml") == ["verify cuda", "report"], hub.log

    (pull,) = hub.pulls
    assert "Compatibility matrix: 1 failed, 1 passed" in pull["body"]
    assert "bad kernel" in pull["body"]
    assert Path("lockmatrix-baseline/cuda.json") in hub.artifacts["result-cuda"]
    assert b"bad kernel" in hub.artifacts["report"][Path("matrix.html")]
    assert "six==3" in hub.git("show", f"{BRANCH}:requirements/cuda.txt")
    assert hub.git("diff", "--name-only", "main", BRANCH).split() == LOCKS
    assert hub.git("rev-parse", "main", f"{BRANCH}^").split() == [main, main]


def test_a_fork_needs_no_gpu_runner(hub, project):
    project.edit("lockmatrix.toml", "[targets.cuda]", '[targets.cuda]\nrunner = "gpu"')
    project.commit()
    project.git("push", "--quiet", "origin", "main")

    assert hub.play("matrix.yml", **{"github.event.repository.fork": True}) == [], hub.log
    assert "gpu" not in hub.context["needs.plan.outputs.jobs"]


def test_propose_commits_the_locks_alone_and_leaves_the_checkout(hub, upgraded):
    upgraded.write("staged.txt", "mine")
    upgraded.git("add", "staged.txt")
    upgraded.write("requirements/cpu.in", "six  # edited")

    def state():
        return upgraded.git("status", "--porcelain=2", "--branch"), upgraded.git("worktree", "list")

    before = state()

    assert upgraded.run("propose", "--format", "json", expect=0).json["push"] == "pushed"
    assert upgraded.run("propose", "--format", "json", expect=0).json["push"] == "unchanged"
    assert hub.git("diff", "--name-only", "main", BRANCH).split() == LOCKS
    assert state() == before
    assert hub.pulls == []


def test_propose_works_for_a_project_in_a_folder_of_the_repository(hub, project):
    project.write("my app/lockmatrix.toml", project.read("lockmatrix.toml"))
    shutil.copytree(project.root / "requirements", project.root / "my app/requirements")

    project.run("-C", project.root / "my app", "propose", "-t", "cpu", expect=0)

    assert hub.git("diff", "--name-only", "main", BRANCH) == "my app/requirements/cpu.txt"


@pytest.mark.parametrize("edit", [["--message=Fix"], ["--amend", "--no-edit"]])
def test_propose_keeps_what_a_person_pushed(hub, upgraded, edit):
    upgraded.run("propose", expect=0)
    upgraded.git("checkout", "--quiet", "--force", "--detach", f"origin/{BRANCH}")
    upgraded.write("requirements/cpu.in", "six  # fixed")
    upgraded.git("commit", "--all", *edit)
    upgraded.git("push", "--force", "origin", f"HEAD:refs/heads/{BRANCH}")
    theirs = hub.git("rev-parse", BRANCH)
    upgraded.git("checkout", "main")
    upgraded.lock("--upgrade")

    assert "lockmatrix did not make" in upgraded.run("propose", expect=1).err
    assert hub.git("rev-parse", BRANCH) == theirs


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--branch=main", 2, "is the default branch"),
        ("--branch=a:b", 2, "cannot be the name of a branch"),
        ("--remote=nowhere", 3, "can push to `nowhere`"),
        ("--body=empty.md", 2, "empty.md is empty"),
    ],
)
def test_propose_refuses_before_it_pushes(hub, upgraded, option, status, message):
    upgraded.write("empty.md", "\n")
    upgraded.git("checkout", "--quiet", "--detach")
    before = hub.git("show-ref")

    assert message in upgraded.run("propose", option, expect=status).err
    assert hub.git("show-ref") == before


def test_a_body_fits_and_an_obsolete_pull_request_is_closed(hub, upgraded):
    upgraded.write("first.md", "a" * 20_000)
    upgraded.write("second.md", "b" * 45_000)
    bodies = ["--body=first.md", "--body=second.md", "--body=first.md"]

    upgraded.run("propose", *bodies, expect=0)

    body = hub.pulls[0]["body"]
    assert len(body) <= BODY_LIMIT
    assert "b" * 45_000 + "\n\nPart of the report is too long" in body

    upgraded.git("checkout", "--", "requirements")

    assert "was closed" in upgraded.run("propose", *bodies, expect=0).out
    assert [pull["open"] for pull in hub.pulls] == [False]


def test_a_bundle_can_change_nothing_but_the_locks(upgraded):
    upgraded.run("bundle", "--save", "../locks.json", expect=0)
    expected = {file: upgraded.read(file) for file in LOCKS}
    upgraded.git("checkout", "--", "requirements")
    upgraded.edit("../locks.json", '"locks": {', '"locks": {"noxfile.py": "", "../x": "",')

    upgraded.run("bundle", "--apply", "../locks.json", expect=0)

    assert {file: upgraded.read(file) for file in LOCKS} == expected
    assert upgraded.git("ls-files", "--modified", "--others").split() == LOCKS


@pytest.mark.parametrize("cuda", [None, 7, "six=2", "\ud800"])
def test_a_bad_bundle_changes_no_lock(hub, project, cuda):
    project.write("b.json", json.dumps({"schema": 1, "locks": {"cpu": "six==2", "cuda": cuda}}))

    assert "target `cuda`" in project.run("bundle", "--apply", "b.json", expect=2).err
    assert project.pins("cpu") == {"six": "1"}


def test_one_job_can_write_and_it_runs_no_package():
    assert all(each["permissions"] == {"contents": "read"} for each in WORKFLOWS.values())
    jobs = [job for each in WORKFLOWS.values() for job in each["jobs"].values()]
    (writer,) = (job for job in jobs if "permissions" in job)
    lines = [line for step in writer["steps"] for line in step.get("run", "").splitlines()]
    commands = [" ".join(line.split()[:2]) for line in lines]
    assert commands == ["lockmatrix bundle", "gh auth", "lockmatrix propose"]
    for step in (step for job in jobs for step in job.get("steps", ())):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert step["with"]["persist-credentials"] is False
        if step.get("uses", "").startswith("actions/download-artifact"):
            assert step["with"]["path"] in ("candidate", "report", "saved")


def test_the_setup_action_pins_what_lockmatrix_needs():
    text = (ROOT / ".github/actions/setup/requirements.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = pyproject["project"]["dependencies"] + pyproject["build-system"]["requires"]

    for need in map(Requirement, needs):
        assert pins[need.name.lower()] in need.specifier, "rerun the command in that file's header"
