"""Whether a uv.lock is still what uv would make of its project."""

import pytest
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
        ("pyproject.toml", '"ffi<2", ', "", "the constraint `ffi<2`"),
        ("pyproject.toml", '"ffi<2"', "\"ffi<2; os_name == 'nt'\"", "the constraint `ffi<2`"),
        ("pyproject.toml", '"ffi==1"', "", "the override `ffi==1`"),
        ("pyproject.toml", '"Socks"', "", "the exclusion of `socks`"),
        ("pyproject.toml", '"web[proxy]", ', "", "the requirement `web[proxy]`"),
        ("pyproject.toml", ', "ffi>=1"', "", "the requirement `ffi>=1`"),
        (PART, '"lint>=1"', '"lint>=1", "web"', f"{PART}:5"),
        (PART, '"lint>=1"', "", f"`lint>=1`, which {PART} no longer has"),
        (PART, '"ffi>=1"', '"ffi"', f"{PART}:8"),
        (PART, '"ffi>=1"', "", f"`ffi>=1`, which {PART} no longer has"),
    ],
)
def test_a_removed_line_or_an_edited_dependency_is_stale_until_locked(
    project, file, old, new, words
):
    project.edit(file, old, new)

    [finding] = project.check().json["findings"]
    assert finding["code"] == "stale-lock"
    assert words in finding["message"]

    project.lock()

    assert project.check().codes == []
    assert_uv_is_content(project)


@pytest.mark.usefixtures("with_a_part")
@pytest.mark.parametrize(
    "text",
    ["", '[project]\nname = "part"\ndynamic = ["dependencies"]', pyproject(["a @ {root:uri} b"])],
)
def test_a_dependency_whose_file_does_not_tell_its_requirements_is_not_stale(project, text):
    project.write(PART, text)

    run = project.check()

    [skipped] = run.json["skipped"]
    assert (run.codes, skipped["file"]) == ([], PART)
    assert "requirements that are not static, so the lock may be stale" in skipped["reason"]


@pytest.mark.usefixtures("with_a_part")
@pytest.mark.parametrize("file", [PART, "pyproject.toml"])
def test_a_file_that_is_not_checked_out_is_said_to_be_skipped(project, file):
    (project.root / file).unlink()

    run = project.check()

    [skipped] = run.json["skipped"]
    assert (run.codes, skipped["file"]) == ([], file)
    assert "not checked out" in skipped["reason"]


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

    [skipped] = run.json["skipped"]
    assert (run.codes, skipped["file"]) == ([], "pyproject.toml")
    assert "uv does not record all its lines" in skipped["reason"]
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

    assert (run.status, run.codes, read(run)) == (0, [], {"main": 2})
    assert [each["file"] for each in run.json["skipped"]] == ["pyproject.toml"]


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
        ("pyproject.toml", '["web"]', '["web>=1"]'),
        (PART, '"lint>=1"', '"lint"'),
        (PART, '"lint>=1"', ""),
    ]:
        before = project.read(file)
        project.edit(file, old, new)
        assert project.check().codes == ["stale-lock"], (old, new)
        project.write(file, before)


WORKSPACE = 'workspace.members = ["pk/*"]\nsources.a.workspace = true\nsources.b.workspace = true'
A, B = "pk/a/pyproject.toml", "pk/b/pyproject.toml"
FROM_A_FILE = """
[project]
name = "part"
version = "1"
dynamic = ["dependencies"]
[tool.setuptools.dynamic]
dependencies.file = ["needs.txt"]
"""


def bare_root(group, settings=""):
    """The pyproject.toml of a workspace's root that is no project."""
    return f'[dependency-groups]\ndev = ["{group}"]\n[tool.uv]\n{WORKSPACE}\n{settings}\n'


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("pk/c/pyproject.toml", pyproject(["lint"], name="c"), "predates the member `c`"),
        (B, pyproject(name="renamed"), "is for the member `b`"),
        ("pyproject.toml", bare_root("socks", 'workspace.exclude = ["pk/b"]'), "the member `b`"),
        (
            "pyproject.toml",
            bare_root("socks", 'exclude-dependencies = ["ffi"]'),
            "exclusion of `ffi`",
        ),
        ("pyproject.toml", f"[tool.uv]\n{WORKSPACE}", "is for the group `dev`"),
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


@pytest.mark.usefixtures("with_a_part")
@pytest.mark.parametrize(("needs", "codes"), [("", []), ("web", ["stale-lock"])])
def test_a_dependencys_file_of_requirements_is_compared(project, needs, codes):
    extras = '\noptional-dependencies.used.file = ["used.txt"]'
    project.write(
        PART,
        FROM_A_FILE.replace('"dependencies"]', '"dependencies", "optional-dependencies"]') + extras,
    )
    project.write("part/needs.txt", f"lint >= 1\n{needs}")
    project.write("part/used.txt", "ffi>=1")

    run = project.check()

    assert (run.codes, run.json["skipped"]) == (codes, [])


GROUPS = """
dependency-groups.new.requires-python = ">=3.99"
[dependency-groups]
new = ["lint"]
dev = ["socks", { include-group = "new" }]
"""
LAYOUTS = {
    "a group for another Python": {"pyproject.toml": pyproject(["web"], GROUPS)},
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

    assert (run.status, run.codes) == (0, [])


def test_a_preview_feature_may_come_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("UV_PREVIEW_FEATURES", "resolution-inputs")
    uv_project(project, ["web"], 'constraint-dependencies = ["ffi<9"]')

    assert project.check().codes == []
