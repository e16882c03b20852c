"""Whether a uv.lock is still what uv would make of its project."""

import os
import shutil
import sys

import pytest
from support.building import BACKEND, PYPROJECT, leaving_mark
from support.compiling import uv
from support.uv_projects import (
    assert_uv_is_content,
    line_at,
    publish_samples,
    pyproject,
    read,
    uv_project,
)
from support.workspace import PYTHON
from uv import find_uv_bin

from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_states
from lockmatrix.system.files import Files


@pytest.fixture(autouse=True)
def _releases(index):
    publish_samples(index)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"web"', '"web", "lint"'),
        ('"web"', '"web>=1"'),
        ('"web"', '"web[proxy]"'),
        ("[tool.uv]", '[tool.uv]\nconstraint-dependencies = ["ffi<3"]'),
        (
            "[tool.uv]",
            '[tool.uv]\nsources.web.index = "x"\nindex = [{name = "x", url = "file:///x"}]',
        ),
    ],
)
def test_an_edit_of_pyproject_makes_the_lock_stale_at_its_line(project, old, new):
    uv_project(project, ["web"])

    project.edit("pyproject.toml", old, new)

    [finding] = project.check().json["findings"]
    assert (finding["code"], finding["file"]) == ("stale-lock", "pyproject.toml")
    assert finding["package"] in line_at(project, finding)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("cpu = []", 'cpu = []\nrocm = ["lint"]'),
        ('dev = ["lint"]\n', ""),
        (f">={PYTHON}", ">=3.14"),
        ('sources.web.index = "own"', ""),
        ("/part", "/fork"),
        ('branch = "one"', 'branch = "two"'),
        ("sources.part", "sources.other"),
    ],
)
def test_so_does_a_change_of_extras_pythons_or_sources(project, index, old, new):
    project.write("part/pyproject.toml", pyproject(name="part"))
    for command in ("init -q -b one", "add .", "commit -qm Save"):
        project.git("-C", "part", *command.split())
    settings = f"""
        index = [{{ name = "own", url = "{index.url}", explicit = true }}]
        sources.web.index = "own"
        sources.part = {{ git = "{project.root.as_uri()}/part", branch = "one" }}
    """
    uv_project(project, ["web", "part"], settings, conflict=False, cpu=[], dev=["lint"])
    assert project.check().status == 0

    project.edit("pyproject.toml", old, new)

    run = project.check()
    assert (run.status, run.codes[0]) == (1, "stale-lock")


PART = "part/pyproject.toml"
DYNAMIC = 'dynamic = ["dependencies"]'


@pytest.fixture
def with_a_part(project):
    """A locked project with a dependency in a folder, whose lines repeat one another."""
    extras = {"used": ["part[inner]"], "inner": ["ffi>=1"], "unused": ["colorama"]}
    project.write(PART, pyproject(["lint>=1"], name="part", conflict=False, **extras))
    settings = """
        sources.part.path = "part"
        constraint-dependencies = ["ffi<2", "ffi<3", "web", "lint<2; os_name == 'nt'"]
        override-dependencies = ["ffi==1"]
        exclude-dependencies = ["Socks"]
    """
    uv_project(project, ["web", "web[proxy]", "part[used]", "ffi>=1"], settings)
    project.write("lockmatrix.toml", f'python = "{PYTHON}"\ntargets.cpu.output = "uv.lock"')
    assert project.check().codes == []


@pytest.mark.usefixtures("with_a_part")
@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("pyproject.toml", '"ffi<2", ', "", "ffi<2"),
        ("pyproject.toml", '"ffi<2"', "\"ffi<2; os_name == 'nt'\"", "ffi<2"),
        ("pyproject.toml", '"ffi==1"', "", "ffi==1"),
        ("pyproject.toml", '"Socks"', "", "socks"),
        ("pyproject.toml", '"web[proxy]", ', "", "web[proxy]"),
        ("pyproject.toml", f">={PYTHON}", f">={PYTHON},<4", "Python requirement"),
        ("pyproject.toml", 'version = "1"', 'version = "2"', "version"),
        ("pyproject.toml", "[tool.uv]", '[tool.uv]\nresolution = "lowest"', "resolution mode"),
        (PART, '"lint>=1"', '"lint>=1", "web"', "web"),
        (PART, '"ffi>=1"', "", "ffi>=1"),
    ],
)
def test_a_removed_line_or_an_edited_dependency_is_stale_until_locked(
    project, file, old, new, words
):
    project.edit(file, old, new)

    [finding] = project.check().json["findings"]
    assert (finding["code"], finding["file"]) == ("stale-lock", file)
    assert words in finding["message"]

    project.lock()

    assert project.check().codes == []
    assert_uv_is_content(project)


def built_part(project, mark, needs):
    """A dependency whose requirements only its own back end tells, which leaves a mark."""
    project.write(PART, f'{PYPROJECT}[project]\nname = "part"\nversion = "1"\n{DYNAMIC}')
    backend = BACKEND.replace("Version: 1\\n", f"Version: 1\\nRequires-Dist: {needs}\\n")
    project.write("part/backend.py", leaving_mark(mark) + backend.replace("NAME", "part"))


def test_what_only_a_build_can_tell_is_not_checked_offline(project, index, tmp_path):
    mark = tmp_path / "mark"
    built_part(project, mark, "lint")
    uv_project(project, ["part"], 'sources.part.path = "part"')
    project.configure('[targets.cpu]\noutput = "uv.lock"')
    assert project.check("--online").json["skipped"] == []
    built_part(project, mark, "web")
    mark.unlink()
    index.requests.clear()
    before, cached = project.snapshot(), sorted((tmp_path / "cache").rglob("*"))

    run = project.run("check", expect=3)

    assert run.out == "No findings in 1 lock, but the freshness of uv.lock was not checked.\n"
    assert "only a build can tell what `part` requires" in run.err
    assert (mark.exists(), index.requests, project.snapshot()) == (False, [], before)
    assert sorted((tmp_path / "cache").rglob("*")) == cached
    assert project.check("--online").codes == ["stale-lock"]
    for verb in ("sync", "verify"):
        assert "stale-lock" in project.run(verb, expect=1).text
    built_part(project, mark, "web>9")
    assert project.check("--online").codes == ["stale-lock"]
    project.write("part/backend.py", "raise SystemExit(1)")
    project.write(PART, project.read(PART))
    assert project.check("--online").status == 3


def test_an_edit_beside_a_dynamic_version_is_stale_with_no_build(project, tmp_path):
    backend = f"{leaving_mark(tmp_path / 'mark')}{BACKEND}\nbuild_editable = build_wheel"
    project.write("backend.py", backend.replace("NAME", "app"))
    text = pyproject().replace('version = "1"', 'dynamic = ["version"]')
    project.write("pyproject.toml", PYPROJECT + text)
    uv(project, "lock")
    (tmp_path / "mark").unlink()
    assert (project.check().codes, project.check().json["skipped"]) == ([], [])

    project.edit(
        "pyproject.toml", "dependencies = []", "dependencies = [\"lint; os_name == 'nt'\"]"
    )

    [finding] = project.check().json["findings"]
    assert finding["message"].endswith("the requirements of `app` have changed")
    assert not (tmp_path / "mark").exists()


def test_a_line_that_a_back_end_rewrites_is_no_edit(project):
    extras = "Provides-Extra: all\\nProvides-Extra: x\\n"
    extras += "".join(f"Requires-Dist: lint; extra == '{name}'\\n" for name in ("all", "x"))
    backend = BACKEND.replace("Version: 1\\n", f"Version: 1\\n{extras}").replace("NAME", "app")
    project.write("backend.py", f"{backend}\nbuild_editable = build_wheel")
    text = pyproject(conflict=False, x=["lint"], all=["app[x]; os_name == 'posix'"])
    project.write(
        "pyproject.toml", PYPROJECT + text.replace('version = "1"', 'dynamic = ["version"]')
    )
    uv(project, "lock")

    run = project.check()

    assert run.codes == []
    assert "only a build can tell" in run.json["skipped"][0]["reason"]


def test_uv_is_asked_though_this_machine_lacks_the_projects_python(project):
    uv_project(project, ["web"])
    for file in ("pyproject.toml", "uv.lock"):
        project.edit(file, f">={PYTHON}", ">=3.15.7")
    assert (project.check().codes, project.check().json["skipped"]) == ([], [])

    project.edit("pyproject.toml", ">=3.15.7", ">=3.15.9")

    assert project.check().codes == ["stale-lock"]


def test_a_lock_that_uv_cannot_read_fails(project):
    uv_project(project, ["web"])

    project.write("uv.lock", project.read("uv.lock").encode("utf-16"))

    [finding] = project.check().json["findings"]
    assert (finding["code"], finding["severity"]) == ("stale-lock", "error")
    assert "UTF-8" in finding["message"]


@pytest.mark.parametrize("is_locked_so", [False, True])
def test_a_setting_of_this_machine_makes_no_lock_stale(project, monkeypatch, is_locked_so):
    uv_project(project, ["web"])
    project.write("../config/uv/uv.toml", 'prerelease = "allow"')
    monkeypatch.setenv("UV_RESOLUTION", "lowest-direct")
    monkeypatch.setenv("UV_FROZEN", "0" if is_locked_so else "1")
    if is_locked_so:
        uv(project, "lock")
    assert project.check().codes == []

    project.edit("pyproject.toml", '"web"', '"web>=1"')

    assert project.check().codes == ["stale-lock"]


def test_nor_does_its_mirror(project, index, new_index, monkeypatch):
    uv_project(project, ["web"], f'index = [{{ url = "{index.url}", default = true }}]')
    monkeypatch.setenv("UV_DEFAULT_INDEX", new_index().url)
    assert project.check().codes == []

    project.edit("pyproject.toml", index.url, new_index().url)

    assert project.check().codes == ["stale-lock"]


#: Stands for another version of uv, to which the project's `required-version` is no obstacle.
OTHER_UV = """#!PYTHON
import pathlib, subprocess, sys
file = pathlib.Path("pyproject.toml")
text = file.read_text()
file.write_text(text.replace("required-version", "#"))
status = subprocess.call([REAL, *sys.argv[1:]])
file.write_text(text)
sys.exit(status)
"""


@pytest.mark.skipif(os.name != "posix", reason="the other uv is a script")
def test_the_projects_own_uv_is_used_if_it_refuses_ours(project, monkeypatch):
    uv_project(project, ["web"])
    project.configure('[targets.cpu]\noutput = "uv.lock"')
    project.edit("pyproject.toml", "[tool.uv]", '[tool.uv]\nrequired-version = "<0.1"')
    project.edit("pyproject.toml", '"web"', '"web>=1"')
    assert "`pipx install 'uv<0.1'`" in project.check().json["skipped"][0]["reason"]
    script = OTHER_UV.replace("PYTHON", sys.executable).replace("REAL", repr(find_uv_bin()))
    project.write("../bin/uv", script)
    (project.root / "../bin/uv").chmod(0o755)
    project.write("../shims/uv", "#!/bin/sh\nexit 127")
    (project.root / "../shims/uv").chmod(0o755)
    monkeypatch.setenv(
        "PATH", f"{os.environ['PATH']}:{project.root}/../shims:{project.root}/../bin"
    )
    assert project.check().codes == ["stale-lock"]

    project.lock()

    assert (project.check().codes, project.check().json["skipped"]) == ([], [])


@pytest.mark.usefixtures("with_a_part")
@pytest.mark.parametrize("file", [PART, "pyproject.toml"])
def test_a_file_that_is_not_checked_out_is_said_to_be_skipped(project, file):
    (project.root / file).unlink()

    run = project.check()

    [skipped] = run.json["skipped"]
    assert (run.codes, skipped["file"]) == ([], "uv.lock")
    assert skipped["reason"] == f"freshness was not checked: {file} is not checked out"


@pytest.mark.usefixtures("with_a_part")
def test_one_that_was_deleted_is_stale(project):
    shutil.rmtree(project.root / "part")
    assert project.check().codes == ["stale-lock"]


def test_the_projects_own_environment_is_not_started(project, tmp_path):
    uv_project(project, ["web"])
    uv(project, "venv")
    [packages] = project.root.glob(".venv/[Ll]ib/**/site-packages")
    (packages / "any.pth").write_text(f"import os; {leaving_mark(tmp_path / 'mark')}")

    assert project.check().codes == []
    assert not (tmp_path / "mark").exists()


def test_what_uvs_settings_take_out_is_not_missing(project):
    settings = 'override-dependencies = ["lint; os_name == \'never\'", "ffi==1"]\n'
    settings += 'exclude-dependencies = ["socks"]\ndev-dependencies = ["colorama"]'
    uv_project(project, ["lint", "socks", "ffi>=2"], settings)

    run = project.check()

    assert (run.codes, read(run)) == ([], {"main": 2})


def test_a_member_below_another_project_inherits_no_sources(project, vendor):
    vendor.add("socks 1")
    project.write("samples/pyproject.toml", pyproject(["app"], name="samples"))
    project.write("samples/a/pyproject.toml", pyproject(["app>=1", "samples", "socks"], name="a"))
    settings = f"""
        workspace.members = ["samples", "samples/a"]
        index = [{{ name = "vendor", url = "{vendor.url}", explicit = true }}]
        sources = {{ app.workspace = true, socks.index = "vendor" }}
    """
    uv_project(project, ["web"], settings)
    assert project.check().codes == []

    project.edit("samples/a/pyproject.toml", '"socks"', '"socks>=1"')

    assert project.check().codes == ["stale-lock"]


@pytest.mark.parametrize("setting", ["preview = true", 'preview-features = ["resolution-inputs"]'])
def test_a_lock_that_records_few_lines_is_held_to_its_pins(project, setting):
    uv_project(project, ["web"], f'{setting}\nconstraint-dependencies = ["ffi<9"]', cpu=["ffi"])

    run = project.check()

    assert (run.codes, run.json["skipped"]) == ([], [])
    before = project.read("pyproject.toml")
    for new in ('["web>99"]', '["web", "lint"]', "[]"):
        project.write("pyproject.toml", before.replace('["web"]', new))
        assert project.check().codes == ["stale-lock"], new


def test_a_group_may_repeat_a_dynamic_dependency_with_its_source(project):
    project.write(PART, pyproject(name="part", used=["lint"]))
    settings = 'sources.part.path = "part"\n[dependency-groups]\ndev = ["part"]'
    uv_project(project, ["part[used]"], settings)
    project.edit("pyproject.toml", 'dependencies = ["part[used]"]', 'dynamic = ["dependencies"]')
    project.write(
        "lockmatrix.toml",
        f'python = "{PYTHON}"\ntargets.cpu.output = "uv.lock"\ntargets.cpu.groups = ["dev"]',
    )

    [state] = read_states(load_project(project.root), Files(project.root))

    lines = state.inputs.by_name["part"]
    assert [(line.extras, bool(line.source)) for line in lines] == [
        (set(), True),
        ({"used"}, False),
    ]
    assert project.check().codes == []


def test_the_lock_speaks_for_dependencies_that_only_a_build_knows(project):
    uv_project(project, ["web"])
    project.edit("pyproject.toml", 'dependencies = ["web"]', 'dynamic = ["dependencies"]')

    run = project.check()

    assert (run.status, run.codes, read(run)) == (3, [], {"main": 2})
    assert [each["file"] for each in run.json["skipped"]] == ["uv.lock"]


@pytest.mark.parametrize("dynamic", ['"dependencies"', '"dependencies", "optional-dependencies"'])
def test_what_is_static_beside_dynamic_dependencies_is_still_compared(project, dynamic):
    project.write(PART, pyproject(["lint>=1"], name="part"))
    settings = """
        workspace.members = ["part"]
        constraint-dependencies = ["ffi<2"]
        [dependency-groups]
        dev = ["web"]
    """
    uv_project(project, ["web[proxy]"], settings)
    project.edit("pyproject.toml", 'dependencies = ["web[proxy]"]', f"dynamic = [{dynamic}]")
    assert project.check().codes == []

    for file, old, new in [
        ("pyproject.toml", '"ffi<2"', ""),
        ("pyproject.toml", '"ffi<2"', '"ffi<3"'),
        ("pyproject.toml", '["web"]', '["web>=2"]'),
        (PART, '"lint>=1"', '"lint", "colorama"'),
    ]:
        before = project.read(file)
        project.edit(file, old, new)
        assert project.check().codes == ["stale-lock"], (old, new)
        project.write(file, before)


WORKSPACE = 'workspace.members = ["pk/*"]\nsources.a.workspace = true\nsources.b.workspace = true'
A, B = "pk/a/pyproject.toml", "pk/b/pyproject.toml"


def bare_root(group, settings=""):
    """The pyproject.toml of a workspace's root that is no project."""
    return f'[dependency-groups]\ndev = ["{group}"]\n[tool.uv]\n{WORKSPACE}\n{settings}\n'


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("pk/c/pyproject.toml", pyproject(["lint"], name="c"), "member"),
        (B, pyproject(name="renamed"), "member"),
        ("pyproject.toml", bare_root("socks", 'workspace.exclude = ["pk/b"]'), "member"),
        (
            "pyproject.toml",
            bare_root("socks", 'exclude-dependencies = ["ffi"]'),
            "ffi",
        ),
        ("pyproject.toml", f"[tool.uv]\n{WORKSPACE}", "`dev`"),
    ],
)
def test_a_change_to_a_workspace_makes_its_lock_stale(project, file, text, words):
    project.write(A, pyproject(["web"], name="a"))
    project.write(B, pyproject(name="b"))
    project.write("pyproject.toml", bare_root("socks"))
    uv(project, "lock")

    project.write(file, text)

    [finding] = project.check().findings("stale-lock")
    assert words in finding["message"]


@pytest.mark.usefixtures("with_a_part")
def test_a_path_that_leads_to_another_folder_is_stale(project):
    project.write("other/pyproject.toml", project.read(PART))
    project.edit("pyproject.toml", 'path = "part"', 'path = "./other/../part/"')
    assert project.check().codes == []

    project.edit("pyproject.toml", "/../part/", "")

    assert project.check().codes == ["stale-lock"]


GROUPS = """
dependency-groups.new.requires-python = ">=3.99"
[dependency-groups]
new = ["lint"]
dev = ["socks", { include-group = "new" }]
"""
LAYOUTS = {
    "a group for another Python": {"pyproject.toml": pyproject(["web"], GROUPS)},
    "a group whose only package is excluded": {
        "pyproject.toml": pyproject(
            [], 'exclude-dependencies = ["lint"]\ndev-dependencies = ["lint"]'
        ),
        "lockmatrix.toml": f'python = "{PYTHON}"\noutput = "uv.lock"\ntargets.cpu.groups = ["dev"]',
    },
    "a standing upgrade": {"pyproject.toml": pyproject(["web"], 'upgrade-package = ["web"]')},
    "sources that are turned off": {
        "pyproject.toml": pyproject(["lint"], 'no-sources = true\nsources.lint.path = "pk/a"')
    },
    "metadata in place of the project's": {
        "pyproject.toml": pyproject(
            [], 'dependency-metadata = [{ name = "app", version = "1", requires-dist = ["web"] }]'
        )
    },
    "a root's group that is excluded": {
        "pyproject.toml": bare_root("socks", 'exclude-dependencies = ["socks"]')
    },
    "a root's group with a member's extra": {
        "pyproject.toml": bare_root("b[more]"),
        "lockmatrix.toml": f'python = "{PYTHON}"\noutput = "uv.lock"\ntargets.cpu.groups = ["dev"]',
    },
    "a dependency in a workspace next door": {
        "../next/pyproject.toml": f"[tool.uv]\n{WORKSPACE}",
        f"../next/{A}": pyproject(["b"], name="a"),
        f"../next/{B}": pyproject(["lint"], name="b"),
        "pyproject.toml": pyproject(["a"], 'sources.a.path = "../next/pk/a"'),
    },
    "members outside the root": {
        f"../{A}": pyproject(["b"], name="a"),
        f"../{B}": pyproject(["lint"], name="b"),
        "pyproject.toml": pyproject(["a"], WORKSPACE.replace("pk/*", "../pk/*")),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_fresh_lock_is_not_stale(project, layout):
    project.write(A, pyproject(["web"], name="a"))
    project.write(B, pyproject(name="b", more=["lint"]))
    for file, text in LAYOUTS[layout].items():
        project.write(file, text)
    uv(project, "lock")

    run = project.check()

    assert (run.status, run.codes) == (3 if "freshness was not checked" in run.out else 0, [])
    assert run.status == 0 or project.check("--online").status == 0


def test_a_preview_feature_may_come_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("UV_PREVIEW_FEATURES", "resolution-inputs")
    uv_project(project, ["web"], 'constraint-dependencies = ["ffi<9"]')

    assert project.check().codes == []
