"""The workflows in .github, played against a bare repository, and the verbs that they rely on."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.hub import GH, ROOT, WORKFLOWS, Hub
from support.uv_projects import configure_views, uv_project

from lockmatrix.ci.pull_request import BODY_LIMIT
from lockmatrix.system.redaction import redact

BRANCH = "lockmatrix/refresh"
LOCKS = ["requirements/cpu.txt", "requirements/cuda.txt"]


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
    index.add("idna 1")
    config = '[commands]\nsmoke = ["python", "-c", "import idna, six"]'
    project.configure(config, cpu="idna\nsix", cuda="idna\nsix")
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


@pytest.fixture
def lab(hub, project):
    """The target `cuda` has a runner of its own. It needs no GPU, since there is none here."""
    own = '[targets.cuda]\nrunner = "lab"\naccelerator = "cpu"'
    project.edit("lockmatrix.toml", "[targets.cuda]", own)
    project.lock()
    project.commit()
    project.git("push", "--quiet", "origin", "main")


def fails_in_the_lab(name, condition="True"):
    """The files of a package that `refresh` finds nothing wrong with on its own runner."""
    fails = f"os.environ.get('RUNNER_NAME') == 'lab' and {condition}"
    return {f"{name}.py": f"import os\nassert not ({fails}), 'bad kernel'"}


def rounds(hub):
    return [job.partition(" / ")[0] for job in hub.started if job.endswith("/ report")]


def proposed(hub, target):
    lock = hub.git("show", f"{BRANCH}:requirements/{target}.txt")
    return re.findall(r"^(\w+==\d+)", lock, re.MULTILINE)


def test_what_fails_on_one_runner_alone_is_held_and_one_green_request_opens(hub, lab, index):
    main = hub.git("rev-parse", "main")
    index.add("idna 2")
    index.add("six 2", files=fails_in_the_lab("six"))

    assert hub.play("refresh.yml") == [], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first", "second"]
    assert (pull["head"], pull["base"]) == (BRANCH, "main")
    assert pull["body"].startswith("## Compatibility matrix: 2 passed")
    assert "six 1 -&gt; 2 breaks imports on cuda" in pull["body"]
    assert "bad kernel" in pull["body"]
    assert proposed(hub, "cuda") == ["idna==2", "six==1"]
    assert proposed(hub, "cpu") == ["idna==2", "six==2"]
    assert hub.git("diff", "--name-only", "main", BRANCH).split() == LOCKS
    assert hub.git("rev-parse", "main", f"{BRANCH}^").split() == [main, main]


@pytest.mark.slow
def test_an_absent_runner_holds_nothing_and_is_named_in_the_updated_request(hub, lab, upgraded):
    upgraded.write("body.md", "last week's")
    upgraded.run("propose", "--body=body.md", expect=0)
    hub.absent.add("lab")

    assert hub.play("refresh.yml") == ["first / verify cuda", "propose"], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first"]
    assert pull["body"].startswith("## Compatibility matrix: 1 missing, 1 passed")
    assert "cuda: no result was given by runner lab" in pull["body"]
    assert proposed(hub, "cuda") == ["idna==1", "six==2"]


@pytest.mark.slow
def test_a_flaky_runner_holds_nothing_and_is_named(hub, lab, index, tmp_path):
    once = f"'LOCKMATRIX_TARGET' in os.environ and not os.path.exists({str(tmp_path / 'ran')!r})"
    once += f" and not os.mkdir({str(tmp_path / 'ran')!r})"
    index.add("six 2", files=fails_in_the_lab("six", once))

    assert hub.play("refresh.yml") == [], hub.log

    assert "cuda: smoke is flaky" in hub.pulls[0]["body"]
    assert (rounds(hub), proposed(hub, "cuda")) == (["first"], ["idna==1", "six==2"])


@pytest.mark.slow
def test_the_rounds_end_though_a_failure_cannot_be_held(hub, lab, project, index):
    index.add("six 2", files=fails_in_the_lab("six"))
    project.edit("requirements/cuda.in", "six", "six>=2")
    project.commit()
    project.git("push", "--quiet", "origin", "main")

    assert hub.play("refresh.yml") == ["propose"], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first", "second", "third"]
    assert pull["body"].startswith("## Compatibility matrix: 1 failed, 1 passed")
    assert "no usable lock has that held" in pull["body"]
    assert b"bad kernel" in hub.artifacts["proposal-3"][1][Path("matrix.html")]


@pytest.mark.slow
def test_a_damaged_result_is_a_missing_one(hub, lab, index):
    index.add("six 2")
    act = hub.act

    def act_on_a_full_disk(action, options, work):
        if options.get("name") == "result-1-cuda":
            (work / "saved/cuda.json").write_text("")
        return act(action, options, work)

    hub.act = act_on_a_full_disk
    assert hub.play("refresh.yml") == ["propose"], hub.log
    assert hub.pulls[0]["body"].startswith("## Compatibility matrix: 1 missing, 1 passed")


def test_a_fork_needs_no_gpu_runner(hub, project):
    project.edit("lockmatrix.toml", "[targets.cuda]", '[targets.cuda]\nrunner = "gpu"')
    project.commit()
    project.git("push", "--quiet", "origin", "main")

    assert hub.play("matrix.yml", **{"github.event.repository.fork": True}) == [], hub.log
    assert hub.started["verify cuda"] == "ubuntu-24.04"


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


@pytest.mark.parametrize(
    "edits",
    [
        {"\nidna==": "\n--extra-index-url http://127.0.0.1:9/simple\nidna=="},
        {"\nidna==": "\n-f http://127.0.0.1:9/\nidna==", "# settings: ": "# settings: 0"},
        {"\nidna==": "\n--extra-index-url http://127.0.0.1:9\nidna==", "Written by": "By"},
        {"\nidna==1": "\nidna @ http://127.0.0.1:9/idna-1-py3-none-any.whl"},
    ],
)
def test_a_lock_that_fetches_from_a_new_place_is_neither_applied_nor_pushed(hub, upgraded, edits):
    for old, new in edits.items():
        upgraded.edit(LOCKS[0], old, new)
    upgraded.run("bundle", "--save", "../locks.json", expect=0)

    upgraded.run("propose", expect=1)
    upgraded.git("checkout", "--", "requirements")
    upgraded.run("bundle", "--apply", "../locks.json", expect=1)

    assert hub.git("branch", "--list", BRANCH) == ""
    assert upgraded.git("ls-files", "--modified") == ""


@pytest.mark.parametrize("folder", ["simple", "files"])
def test_nor_is_a_uv_lock_with_a_new_index_or_host(hub, project, index, folder):
    uv_project(project, ["six"], cpu=[], cuda=[])
    configure_views(project)
    project.commit()
    project.edit("uv.lock", f"{index.host}/{folder}", f"127.0.0.1:9/{folder}")
    assert "127.0.0.1:9" in project.run("propose", expect=1).err


def test_a_first_pin_from_the_default_index_is_no_new_place(hub, project, new_index):
    private = new_index()
    private.add("corp 1")
    settings = f'index = [{{ name = "corp", url = "{private.url}", explicit = true }}]'
    uv_project(project, ["corp"], f'{settings}\nsources.corp.index = "corp"', cpu=[], cuda=[])
    configure_views(project)
    project.commit()
    private.add("corp 2", "six")
    project.lock("--upgrade")
    project.run("propose", expect=0)


def test_a_bundle_holds_a_lock_exactly_as_it_is(project):
    text = "six @ https://example.invalid/six-1-py3-none-any.whl?token=0123456789abcdef\n"
    assert redact(text) != text
    project.configure('resolver = "none"', cpu="six")
    project.write("requirements/cpu.txt", text)

    project.run("bundle", "--save", "locks.json", expect=0)

    assert json.loads(project.read("locks.json"))["locks"] == {"cpu": text}


@pytest.mark.parametrize("cuda", [None, 7, "six=2", "\ud800"])
def test_a_bad_bundle_changes_no_lock(hub, project, cuda):
    project.write("b.json", json.dumps({"schema": 1, "locks": {"cpu": "six==2", "cuda": cuda}}))

    assert "target `cuda`" in project.run("bundle", "--apply", "b.json", expect=2).err
    assert project.pins("cpu") == {"idna": "1", "six": "1"}


def test_one_job_can_write_and_it_runs_no_package():
    assert all(each["permissions"] == {"contents": "read"} for each in WORKFLOWS.values())
    jobs = [job for each in WORKFLOWS.values() for job in each["jobs"].values()]
    (writer,) = (job for job in jobs if "permissions" in job)
    lines = [line for step in writer["steps"] for line in step.get("run", "").splitlines()]
    commands = [" ".join(line.split()[:2]) for line in lines]
    assert commands == ["lockmatrix bundle", "gh auth", "lockmatrix propose", 'exit "$STATUS"']
    for step in (step for job in jobs for step in job.get("steps", ())):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert step["with"]["persist-credentials"] is False
        if step.get("uses", "").startswith("actions/download-artifact"):
            assert step["with"]["path"] == ("saved" if "pattern" in step["with"] else "candidate")
            assert "name" not in step["with"], "a runner could replace an artifact of that name"


def test_actions_are_pinned_by_commit():
    text = "".join(path.read_text() for path in ROOT.glob(".github/**/*.yml"))
    references = re.findall(r"uses: \w\S+@(.*)", text)
    assert references
    assert all(re.fullmatch(r"[0-9a-f]{40} # v[\d.]+", each) for each in references)


def test_the_setup_action_pins_what_lockmatrix_needs():
    text = (ROOT / ".github/actions/setup/requirements.txt").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needs = pyproject["project"]["dependencies"] + pyproject["build-system"]["requires"]

    for need in map(Requirement, needs):
        assert pins[need.name.lower()] in need.specifier, "rerun the command in that file's header"
