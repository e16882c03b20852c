"""`lock`, and the verbs that follow it, on a project whose only lock is uv.lock."""

import json
from datetime import UTC, datetime

import pytest
from support.building import BACKEND, PYPROJECT
from support.compiling import uv
from support.torches import evaluate, installed, publish
from support.uv_projects import (
    assert_uv_is_content,
    configure_views,
    locked,
    pyproject,
    torch_sources,
    uv_project,
)
from support.workspace import PYTHON

NOW = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
SMOKE = """
import importlib.metadata, sys
sys.exit("{}" in {{f"{{d.name}} {{d.version}}" for d in importlib.metadata.distributions()}})
"""


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("ffi", "1", "2")
    index.add("web 1", "ffi")
    index.add("lint 1")


def rule(require, *lines):
    return "\n".join([f'rules = [{{ require = "{require}"', *lines]).replace("\n", ", ") + " }]"


def with_smoke_test(project, broken, config=""):
    configure_views(project, f'{config}\ncommands.smoke = ["python", "smoke.py"]')
    project.write("smoke.py", SMOKE.format(broken))


def test_init_and_lock_change_nothing_and_need_no_index(project, index):
    uv_project(project, ["web"], cpu=["ffi<2"], cuda=["ffi>=2"])
    index.add("web 2", "ffi")
    before = project.read("uv.lock")
    index.requests.clear()

    project.run("init", expect=0)

    assert project.lock().out == "Nothing to change in 1 lock.\n"
    assert project.read("uv.lock") == before
    assert {*project.snapshot()} == {"lockmatrix.toml", "pyproject.toml", "uv.lock"}
    assert index.requests == []


def test_a_first_lock_and_an_edit_are_uvs_own(project):
    project.write("pyproject.toml", pyproject(["web"], cpu=[], cuda=[]))
    configure_views(project)
    assert "uv.lock (new, 2 pins)" in project.lock().out
    project.edit("pyproject.toml", "cuda = []", 'cuda = ["lint"]')

    run = project.plan("-t", "cpu")

    assert run.reasons == {("cuda", "lint"): "pyproject.toml:8 asks for lint"}
    assert_uv_is_content(project)


def test_same_version_brings_the_extras_together_with_no_edit(project):
    uv_project(project, ["web"], cpu=["ffi<2"], cuda=["ffi>=2"])
    project.edit("pyproject.toml", "ffi>=2", "ffi")
    configure_views(project, 'same-version = ["ffi"]')
    before = project.read("pyproject.toml")

    project.lock()

    assert (locked(project, "ffi"), project.read("pyproject.toml")) == (["1"], before)
    assert project.check().codes == []
    assert_uv_is_content(project)


def test_where_same_version_needs_an_edit_the_line_is_given(project):
    uv_project(project, cpu=["ffi<2"], cuda=["ffi>=2"])
    configure_views(project, 'same-version = ["ffi"]')

    [finding] = project.refused("--format=json").json["findings"]

    assert "pyproject.toml:7  ffi<2" in finding["message"]
    line = 'override-dependencies = ["ffi==2"]'
    assert line in finding["hint"]
    project.edit("pyproject.toml", "[tool.uv]", f"[tool.uv]\n{line}")
    project.lock()
    assert locked(project, "ffi") == ["2"]


def test_a_rule_steers_the_lock(project):
    uv_project(project, ["web"], cpu=[], cuda=[])
    configure_views(project, rule("ffi<2", 'when = "web<2"'))
    assert project.check().findings("broken-rule")

    assert "a rule" in project.plan().reasons["cpu", "ffi"]

    assert locked(project, "ffi") == ["1"]
    assert_uv_is_content(project)


def test_where_a_rule_needs_an_edit_the_line_is_given(project):
    uv_project(project, ["web"], cpu=[], cuda=["ffi>=2"])
    configure_views(project, rule("ffi<2", 'targets = ["cpu"]'))

    [finding] = project.refused("--format=json").findings("broken-rule")

    assert 'add `"ffi<2"` to the extra `cpu` in pyproject.toml' in finding["hint"]
    project.edit("pyproject.toml", "cpu = []", 'cpu = ["ffi<2"]')
    project.lock()
    assert locked(project, "ffi") == ["1", "2"]


def test_a_conflict_is_traced_to_the_lines_of_pyproject(project):
    uv_project(project, ["ffi<2"], cpu=[], cuda=[])
    configure_views(project)
    project.edit("pyproject.toml", "cuda = []", 'cuda = ["web>1"]')

    [finding] = project.refused("--format=json").json["findings"]

    assert (finding["target"], finding["file"], finding["line"]) == ("cuda", "pyproject.toml", 8)


def test_what_no_target_has_stays_unless_it_is_named(project, index):
    uv_project(project, ["web"], '[dependency-groups]\ndev = ["lint"]', cpu=[], cuda=[])
    configure_views(project)
    project.commit()
    index.add("lint 2")
    index.add("web 2", "ffi")

    assert {name for _, name in project.plan("--upgrade").moves} == {"web"}
    assert project.plan("-P", "lint").moves == {("uv.lock", "lint"): ("1", "2")}

    changed = project.run("diff", "HEAD", "--format=json", expect=0).moves
    assert set(changed) == {("cpu", "web"), ("cuda", "web"), ("uv.lock", "lint")}


def test_a_nested_workspace_keeps_its_relative_paths(project, index):
    file = index.add("local 1")
    project.write(f"wheels/{file.filename}", file.data)
    index.remove("local 1")
    project.write("lib/pyproject.toml", pyproject(["web"], name="lib"))
    sources = 'sources.lib.path = "../../lib"'
    project.write("service/part/pyproject.toml", pyproject(["lib", "local"], sources, name="part"))
    settings = 'workspace.members = ["part"]\nfind-links = ["../wheels"]'
    project.write("service/pyproject.toml", pyproject(["lint"], settings))
    uv(project, "lock", "service")
    project.run("init", expect=0)
    before = project.read("service/uv.lock")
    index.add("lint 2")

    assert project.plan("-P", "lint").moves == {("service", "lint"): ("1", "2")}

    lines = zip(before.splitlines(), project.read("service/uv.lock").splitlines(), strict=True)
    assert len([old for old, new in lines if old != new]) == 2
    assert_uv_is_content(project, "service")
    assert project.check("--online").codes == []


def test_a_mirror_does_not_reach_the_lock(project, index, new_index, monkeypatch):
    uv_project(project, ["web"], cpu=[], cuda=[])
    configure_views(project)
    mirror = new_index()
    mirror.files = index.files
    monkeypatch.setenv("UV_DEFAULT_INDEX", mirror.url)

    assert "which no setting names here" in project.refused(status=2).err


@pytest.mark.parametrize(
    ("setting", "status", "words"),
    [('required-version = "<0.1"', 2, "`pipx install 'uv<0.1'`"), ("", 3, "out of reach")],
)
def test_what_keeps_uv_from_locking_is_passed_on(project, index, setting, status, words):
    project.write("pyproject.toml", pyproject(["web"], setting, cpu=[], cuda=[]))
    configure_views(project)
    index.failure = 503

    assert words in project.refused(status=status).err


@pytest.mark.slow
def test_refresh_lands_31_upgrades_of_32_and_holds_the_culprit(project, index):
    names = [f"p{number:02}" for number in range(32)]
    for name in names:
        index.add(f"{name} 1")
    uv_project(project, names[:24], cpu=["ffi<2", *names[24:28]], cuda=["ffi>=2", *names[28:]])
    with_smoke_test(project, "p19 2")
    for name in names:
        index.add(f"{name} 2")

    report = project.run("refresh", "--probe=smoke", "--format=json", expect=0).json

    assert [name for name in names if locked(project, name) == ["1"]] == ["p19"]
    assert [held["packages"] for held in report["held"]] == [["p19"]]
    assert_uv_is_content(project)


def test_a_hold_spares_the_extra_that_has_another_version(project, index):
    uv_project(project, cpu=["ffi<2"], cuda=["ffi>=2"])
    with_smoke_test(project, "ffi 1.5")
    index.add_versions("ffi", "1.5", "3")

    project.run("refresh", "--probe=smoke", expect=0)

    assert locked(project, "ffi") == ["1", "3"]
    assert_uv_is_content(project)


def test_the_cooldown_holds_on_every_platform_and_leaves_no_trace(project, index):
    index.add("colorama 1")
    uv_project(project, ["web"], cpu=[], cuda=[])
    with_smoke_test(project, "nothing", 'cooldown = "7 days"')
    index.add("web 2", "ffi", 'colorama; os_name == "nt"')
    for young in ("web 3", "colorama 2", "ffi 3"):
        index.add(young, uploaded=NOW)

    report = project.run("refresh", "--probe=smoke", "--format=json", expect=0).json

    assert [locked(project, name) for name in ("web", "colorama", "ffi")] == [["2"], ["1"], ["2"]]
    assert {change["package"] for change in report["waiting"]} == {"web", "ffi"}
    assert "exclude-newer" not in project.read("uv.lock")
    assert_uv_is_content(project)


def test_each_view_is_installed_tried_and_explained_with_its_own_torch(project, index, vendor):
    publish(index, vendor)
    extras = {"cpu": ["torch==2.13.0+cpu"], "cuda": ["torch==2.13.0"]}
    uv_project(project, ["web"], torch_sources(vendor, cpu=1), **extras)
    with_smoke_test(project, "ffi 1")

    project.run("sync", "-t", "cpu", "--env", "env", expect=0)
    has = installed(project.root / "env")
    assert has == {"ffi": "2", "sympy": "1", "torch": "2.13.0+cpu", "web": "1"}

    verify = ["verify", "--probe=smoke", "--format=json"]
    results = project.run(*verify, "--output=result.json", expect=0).json["targets"]
    assert [result["evidence"] for result in results] == ["device", "stand-in"]
    assert "2 incomplete" in project.run("report", "result.json", expect=3).out

    [tried] = project.run(*verify, "-t", "cpu", "--with", "ffi==1", expect=1).json["targets"]
    assert (tried["versions"]["torch"], tried["probes"][0]["name"]) == ("2.13.0+cpu", "smoke")

    why = project.run("why", "ffi", "--format=json", expect=0).json["targets"][0]
    assert why["chain"] == ["pyproject.toml:5", "web", "ffi"]
    assert project.check("--online").codes == []


def test_a_project_that_is_a_package_is_installed_unless_it_is_omitted(project):
    project.write("pyproject.toml", PYPROJECT + pyproject(["web"], cpu=[], cuda=[]))
    project.write("backend.py", BACKEND.replace("NAME", "app") + "build_editable = build_wheel")
    project.write("app/__init__.py", "answer = 42")
    uv(project, "lock")
    configure_views(project)

    project.run("sync", "-t", "cpu", "--env", "env", expect=0)
    assert evaluate(project.root / "env", "import app; print(app.answer)") == "42"

    configure_views(project, 'omit = ["app"]')
    project.run("sync", "-t", "cpu", "--env", "env", expect=0)
    assert installed(project.root / "env").keys() == {"web", "ffi"}


@pytest.mark.slow
def test_a_bump_by_uv_is_bisected_bundled_and_proposed(project, index, tmp_path):
    uv_project(project, ["web", "lint"], cpu=[], cuda=[])
    with_smoke_test(project, "lint 2")
    project.commit()
    index.add("lint 2")
    index.add("web 2", "ffi")
    uv(project, "lock --upgrade")
    bumped = project.read("uv.lock")

    found = project.run("bisect", "HEAD", "-t", "cpu", "--probe=smoke", "--format=json", expect=1)
    assert [change["package"] for change in found.json["culprits"][0]["changes"]] == ["lint"]

    bundle = tmp_path / "bundle.json"
    project.run("bundle", "--save", bundle, expect=0)
    project.git("checkout", "uv.lock")
    assert project.run("bundle", "--apply", bundle, expect=0).out == "Wrote uv.lock.\n"
    assert project.read("uv.lock") == bumped

    project.git("init", "--quiet", "--bare", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.run("propose", "--branch", "locks", expect=0)
    assert project.git("show", "origin/locks:uv.lock") == bumped

    document = json.loads(bundle.read_text())
    document["locks"]["cuda"] += "\n"
    bundle.write_text(json.dumps(document))
    assert "two different texts" in project.run("bundle", "--apply", bundle, expect=2).err


def test_a_uv_lock_and_a_lock_of_ours_come_to_one_version(project):
    uv_project(project, ["web"])
    project.write("requirements/rocm.in", "ffi<2")
    config = f'python = "{PYTHON}"\nsame-version = ["ffi"]\nhashes = false\n[targets.rocm]\n'
    project.write("lockmatrix.toml", f'{config}[targets.cpu]\noutput = "uv.lock"')

    project.lock()

    assert (locked(project, "ffi"), project.pins("rocm")) == (["1"], {"ffi": "1"})
    assert_uv_is_content(project)
