"""`propose` and `bundle`, against a bare repository."""

import json
import shutil

import pytest
from support.hub import BRANCH
from support.uv_projects import configure_views, uv_project

from lockmatrix.ci.pull_request import BODY_LIMIT
from lockmatrix.system.redaction import redact

LOCKS = ["requirements/cpu.txt", "requirements/cuda.txt"]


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


@pytest.mark.parametrize(
    "url",
    [
        "https://hub.example.org/me/engine.git",
        "https://ci:hunter2hunter2@hub.example.org/me/engine/",
        "git@hub.example.org:me/engine.git",
        "ssh://git@ssh.hub.example.org:443/me/engine",
    ],
)
def test_gh_is_told_the_repository_of_the_remote_that_was_pushed_to(hub, upgraded, url):
    upgraded.git("remote", "set-url", "origin", url)
    upgraded.git("config", f"url.{hub.folder / 'origin.git'}.insteadOf", url)
    upgraded.git("remote", "add", "upstream", hub.folder / "theirs.git")
    upgraded.write("body.md", "the matrix")

    upgraded.run("propose", "--body=body.md", expect=0)

    assert hub.pulls[0]["repo"] == "hub.example.org/me/engine"
