"""A target's view of a uv.lock, and what `check` finds in it with no network."""

import re
from itertools import product

import pytest
from packaging.requirements import Requirement
from support.compiling import uv
from support.torches import publish
from support.uv_projects import (
    configure_views,
    line_at,
    publish_samples,
    pyproject,
    read,
    torch_sources,
    uv_project,
)
from support.workspace import PYTHON

from lockmatrix.formats.locks import parse_lock
from lockmatrix.formats.uv_views import holds
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target


@pytest.fixture(autouse=True)
def _releases(index):
    publish_samples(index)


@pytest.mark.parametrize("preview", ["", "preview = true"])
def test_each_view_is_what_uv_exports(project, preview):
    settings = """
        conflicts = [
            [{ extra = "cpu" }, { extra = "cuda" }], [{ extra = "cpu" }, { extra = "all" }],
            [{ extra = "cuda" }, { group = "old" }], [{ extra = "all" }, { group = "old" }],
        ]
        [dependency-groups]
        old = ["ffi<2", "lint"]
    """
    extras = {"cpu": ["ffi<2"], "cuda": ["ffi>=2", "web[proxy]"], "all": ["app[cuda]", "lint"]}
    dependencies = ["web", "xgrammar<0.2.3; os_name == 'nt'"]
    uv_project(project, dependencies, preview + settings, conflict=False, **extras)

    choices = [((), ()), (("cpu",), ("old",)), (("cuda",), ()), (("all",), ()), ((), ("old",))]
    for (extras, groups), system in product(choices, ("linux", "windows")):
        options = [*(f"--extra {e}" for e in extras), *(f"--group {g}" for g in groups)]
        if system == "linux":
            uv(project, f"export --frozen --no-hashes -o out.txt {' '.join(options)}")
        platform = Platform.parse(system, PYTHON)
        lines = map(Requirement, re.findall(r"^\w.*", project.read("out.txt"), re.MULTILINE))
        expected = [f"{r.name}{r.specifier}" for r in lines if platform.matches(r.marker)]
        target = Target("t", "cpu", platform, (), "uv.lock", extras=extras, groups=groups)

        assert list(map(str, parse_lock(project.read("uv.lock"), project.root, target).pins)) == (
            expected
        )


@pytest.mark.parametrize("asking", [{"dependencies": ["a[old]"]}, {"cpu": ["a[old]"], "cuda": []}])
def test_a_dependency_may_turn_on_a_members_conflicting_extra(project, asking):
    project.write("a/pyproject.toml", pyproject(name="a", old=["ffi<2"], new=["ffi>=2"]))
    uv_project(project, settings='workspace.members = ["a"]\nsources.a.workspace = true', **asking)
    target = Target(
        "t", "cpu", Platform.parse("linux", PYTHON), ("pyproject.toml",), "uv.lock", extras=("cpu",)
    )

    lock = parse_lock(project.read("uv.lock"), project.root, target)

    assert str(lock.by_name["ffi"]) == "ffi==1"
    assert project.check().findings("stale-lock") == []


@pytest.mark.parametrize(
    "shape",
    ["a or b and (c or d)", "(a or b) and (c or d)", "((a or b) and c) or d", "a and b or c"],
)
def test_a_marker_is_read_however_its_brackets_nest(shape):
    for truths in product((False, True), repeat=4):
        values = dict(zip("abcd", truths, strict=True))
        marker = re.sub(r"\b([a-d])\b", r"os_name == '{\1}'", shape)
        marker = marker.format(**{name: "posix" if values[name] else "nt" for name in values})
        assert holds(marker, Platform.parse("linux", PYTHON)) == eval(shape, values)


def test_two_builds_of_one_version_are_told_apart(project, index, vendor):
    index.add("torch 2")
    vendor.add("torch 2")
    uv_project(project, (), torch_sources(vendor, cpu=1), cpu=["torch"], cuda=["torch"])

    for extra, place in [("cpu", vendor), ("cuda", index)]:
        target = Target("t", "cpu", Platform.parse("linux", PYTHON), (), "uv.lock", extras=(extra,))
        [pin] = parse_lock(project.read("uv.lock"), project.root, target).pins
        assert pin.index.rstrip("/") == place.url.rstrip("/")


def test_a_parent_is_one_that_needs_the_package_on_this_platform(project):
    uv_project(project, ["web", "colorama"])

    for system, parents in [("linux", ()), ("windows", ("web",))]:
        target = Target("t", "cpu", Platform.parse(system, PYTHON), (), "uv.lock")
        lock = parse_lock(project.read("uv.lock"), project.root, target)
        assert lock.by_name["colorama"].parents == parents


def test_a_group_that_needs_a_newer_python_is_refused_as_by_uv(project):
    groups = '[dependency-groups]\nnew = ["lint"]\ndev = [{ include-group = "new" }]\nold = ["ffi"]'
    uv_project(project, [], f'dependency-groups.new.requires-python = ">=3.14"\n{groups}')
    assert read(project.check()) == {"main": 1}

    project.configure('[targets.cpu]\noutput = "uv.lock"\ngroups = ["dev"]')

    for verb in ("check", "sync", "verify"):
        assert "the group `dev` needs Python >=3.14" in project.run(verb, expect=2).err


def test_conflicting_extras_are_held_to_one_xgrammar_with_no_request(project, index):
    uv_project(project, ["web"], cpu=["xgrammar<0.2.3"], cuda=["xgrammar>=0.2.3"])
    index.requests.clear()
    before = project.snapshot()

    run = project.check()

    [finding] = run.findings("version-skew")
    assert (run.status, finding["file"], finding["target"]) == (1, "uv.lock", "cpu")
    lines = project.read("uv.lock").splitlines()[finding["line"] - 1 :]
    assert lines[:2] == ['name = "xgrammar"', 'version = "0.2.1"']
    assert read(run) == {"cpu": 3, "cuda": 3}
    assert index.requests == []
    assert project.snapshot() == before


def test_a_bad_combination_is_found_in_any_extra(project, index):
    index.add("apache-tvm-ffi 0.1.12")
    index.add("tilelang 0.1.11", "apache-tvm-ffi")
    uv_project(project, ["web"], conflict=False, kernels=["tilelang"], dev=["lint"])

    run = project.check()

    assert (run.status, run.codes) == (1, ["bad-combination"])
    assert line_at(project, run.json["findings"][0]) == 'name = "apache-tvm-ffi"'


def test_an_accelerator_comes_from_the_name_or_else_from_the_packages(project, index, vendor):
    publish(index, vendor)
    extras = {"amd": ["torch==2.13.0+cpu", "triton-rocm"], "serve": ["torch==2.13.0"]}
    extras |= {"train": ["torch==2.13.0+cpu"], "intel": ["torch==2.13.0"]}
    index.add("triton-rocm 3.8")
    uv_project(project, ["torch"], torch_sources(vendor, amd=1, train=1), **extras)

    run = project.check()

    found = {(f["code"], f["target"], f["severity"]) for f in run.json["findings"]}
    assert found == {("wrong-build", "intel", "error"), ("foreign-runtime", "amd", "error")}
    guessed = {g["target"]: g["value"] for g in run.json["guessed"] if g["key"] == "accelerator"}
    assert guessed == {"serve": "cuda", "train": "cpu"}
    assert "[tool.uv.sources]" in run.findings("wrong-build")[0]["hint"]


def test_extras_named_for_accelerators_stand_apart_even_if_they_do_not_conflict(project, index):
    index.add("cupy-cuda12x 1")
    index.add("cupy-rocm-5-0 1")
    extras = {"cuda": ["cupy-cuda12x"], "rocm": ["cupy-rocm-5-0"], "all": ["app[cuda,rocm]"]}
    uv_project(project, conflict=False, dev=["lint"], **extras)

    run = project.check()

    assert (run.codes, read(run)) == ([], {"cuda": 1, "rocm": 1, "main": 1})
    assert "no target has these extras and groups: all" in project.run("check").out


def test_the_python_is_one_that_the_environments_allow(project):
    uv_project(project, ["web"], "environments = [\"python_version >= '3.14'\"]")

    run = project.check()

    assert (run.status, run.json["guessed"][0]["value"]) == (0, "3.14")


def test_members_beside_conflicting_extras_are_read_too(project):
    project.write("tool/pyproject.toml", pyproject(["web"], name="tool"))
    uv_project(project, (), 'workspace.members = ["tool"]', cpu=["lint"], cuda=[])

    assert read(project.check()) == {"cpu": 1, "cuda": 0, "tool": 2}


def test_an_extra_about_the_cpu_is_not_one_for_it(project, index, vendor):
    publish(index, vendor)
    uv_project(project, ["torch"], **{"cpu-offload": ["lint"]})

    run = project.check()

    assert (run.codes, list(read(run))) == ([], ["main"])


def test_a_workspace_is_read_with_all_its_members(project):
    project.write("packages/a/pyproject.toml", pyproject(["web"], name="a"))
    project.write("packages/b/pyproject.toml", pyproject(["a", "xgrammar"], name="b", x=["lint"]))
    top = '[tool.uv]\nworkspace.members = ["packages/*"]\nsources.a.workspace = true\n'
    project.write("pyproject.toml", f'{top}[dependency-groups]\ndev = ["socks"]')
    uv(project, "lock")
    assert (project.check().codes, read(project.check())) == ([], {"main": 5})

    project.write(
        "lockmatrix.toml", f'python = "{PYTHON}"\noutput = "uv.lock"\ntargets.cpu.extras = ["x"]'
    )
    assert (project.check().codes, read(project.check())) == ([], {"cpu": 4})

    project.edit("packages/a/pyproject.toml", '"web"', '"web>1"')

    assert "packages/a/pyproject.toml:5" in project.check().findings("stale-lock")[0]["message"]


def test_a_members_group_is_not_mixed_with_the_roots_of_that_name(project):
    project.write("a/pyproject.toml", pyproject(name="a") + '[dependency-groups]\ndev = ["lint"]')
    top = '[tool.uv]\nworkspace.members = ["a"]\n[dependency-groups]\ndev = ["socks"]'
    project.write("pyproject.toml", top)
    uv(project, "lock")
    view = '[targets.cpu]\noutput = "uv.lock"\ninputs = ["a/pyproject.toml"]\ngroups = ["dev"]'
    project.write("lockmatrix.toml", f'python = "{PYTHON}"\n{view}')

    run = project.check()

    assert (run.codes, read(run)) == ([], {"cpu": 1})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1\n", "version = 2\n", "version 2 of uv's format"),
        ("[[package]]", "[[package]", "not valid TOML"),
        ('\nname = "ffi"', '\nname = "gone"', "`ffi` is needed"),
        ("requires-python", "other", "lacks the key 'requires-python'"),
        ("[[package]]", "<<<<<<< ours\n[[package]]", "conflict marker"),
    ],
)
def test_a_damaged_lock_is_named_and_never_green(project, old, new, words):
    uv_project(project, ["web"])
    project.write("requirements.txt", "web")
    project.edit("uv.lock", old, new)

    run = project.check()

    [skipped] = run.json["skipped"]
    assert (run.status, skipped["file"]) == (2, "uv.lock")
    assert words in skipped["reason"]


def test_a_lock_as_windows_saves_it_is_the_same_lock(project):
    uv_project(project, cpu=["xgrammar<0.2.3"], cuda=["xgrammar>=0.2.3"])
    clean = project.check().json

    for file in ("uv.lock", "pyproject.toml"):
        project.write(file, project.read(file).replace("\n", "\r\n").encode("utf-8-sig"))

    assert project.check().json == clean


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["cpu"]', '["cpu", "cuda"]', "`cpu` and `cuda`, which conflict"),
        ('["cpu"]', '["cup"]', "has no extra `cup`"),
        (f'"{PYTHON}"', '"3.9"', "pyproject.toml:4: `requires-python` leaves out target `cpu`"),
        ('["cpu"]', '["cpu"]\ntorch.index = "cpu"', "torch: does not apply to a uv.lock"),
        ('["cpu"]', '["cpu"]\ninputs = ["cpu.in"]', "made from pyproject.toml files alone"),
        ('["cpu"]', '["cpu"]\nresolver = "pip-tools"', "only uv writes"),
        ('["cpu"]', '["cpu"]\nresolver = "none"', "differ in `resolver`"),
    ],
)
def test_a_view_that_cannot_be_is_refused(project, old, new, words):
    uv_project(project, cpu=["web"], cuda=["lint"])
    configure_views(project)

    project.edit("lockmatrix.toml", old, new)

    assert words in project.run("check", expect=2).err
