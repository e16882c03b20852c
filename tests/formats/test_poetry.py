"""poetry.lock, in the formats that Poetry 1 and 2 write."""

import pytest
from packaging.specifiers import SpecifierSet
from support.installing import add_removed_name

from lockmatrix.formats.locks import parse_lock
from lockmatrix.formats.poetry_project import ranges_in
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target

PROJECT = """
[tool.poetry.dependencies]
python = "^3.10"
Web = { version = "^1", extras = ["fast"] }
array = [{ version = "~1.2", python = "<3.11" }, { version = "^2", python = ">=3.11" }]
kernels = { version = "*", optional = true }
[tool.poetry.extras]
gpu = ["kernels"]
[tool.poetry.group.dev.dependencies]
tester = "*"
"""
NEEDS = """[package.dependencies]
color = {version = "*", markers = "sys_platform == \\"win32\\""}
speed = {version = ">=1,<2 || >3", optional = true, markers = "extra == \\"fast\\""}
tester = {version = "*", optional = true}
[package.extras]
fast = ["speed (>=1)"]
test = ["tester"]
"""


def entry(release, more="", files="[]"):
    name, version = release.split()
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\nfiles = {files}\n{more}\n'


def locked(*entries, version="2.0"):
    return "".join(entries) + f'[metadata]\nlock-version = "{version}"\npython-versions = "^3.10"\n'


def pins(project, text, platform="linux", python="3.11", **keys):
    where = Platform.parse(platform, python)
    target = Target("t", "cpu", where, ("pyproject.toml",), "poetry.lock", **keys)
    return " ".join(map(str, parse_lock(text, project.root, target).pins))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "array==2.1 speed==1 web==1.5"),
        ({"python": "3.10"}, "array==1.2.9 speed==1 web==1.5"),
        ({"platform": "windows"}, "array==2.1 color==1 speed==1 web==1.5"),
        ({"extras": ("gpu",)}, "array==2.1 kernels==1 speed==1 web==1.5"),
        ({"groups": ("dev",)}, "array==2.1 speed==1 tester==1 web==1.5"),
    ],
)
def test_a_target_gets_what_poetry_would_install(project, keys, expected):
    project.write("pyproject.toml", PROJECT)
    plain = ["array 1.2.9", "array 2.1", "color 1", "kernels 1", "speed 1", "tester 1"]
    assert pins(project, locked(*map(entry, plain), entry("web 1.5", NEEDS)), **keys) == expected


def test_extras_for_accelerators_are_targets_with_their_own_index(project):
    extras = '[project.optional-dependencies]\ncpu = ["torch"]\ncuda = ["torch"]'
    project.write("pyproject.toml", f'[project]\nname = "x"\ndependencies = []\n{extras}')
    entries = []
    for extra, other, label in [("cpu", "cuda", "cpu"), ("cuda", "cpu", "cu128")]:
        where = f"groups = ['main']\nmarkers = 'extra == \"{extra}\" and extra != \"{other}\"'"
        source = f'[package.source]\ntype = "legacy"\nurl = "http://127.0.0.1:9/{label}"'
        entries.append(entry(f"torch 2.8.0+{label}", f"{where}\n{source}"))
    text = locked(*entries, version="2.1")
    project.write("poetry.lock", text)
    report = project.check()
    assert ([each["target"] for each in report.json["read"]], report.codes) == (["cpu", "cuda"], [])
    assert pins(project, text, extras=("cuda",)) == "torch==2.8.0+cu128"


def test_a_needed_package_with_no_entry_for_the_target_is_an_error(project):
    web = entry("web 1", '[package.dependencies]\nnew = "*"')
    project.write("poetry.lock", locked(web, entry("new 1", 'python-versions = ">=3.99"')))
    assert "it has no new for this Python" in project.run("check", expect=1).out
    project.configure('[targets.cpu]\noutput = "poetry.lock"\ninputs = []\nexclude = ["new"]')
    assert project.check().codes == []


def test_sources_are_read_and_a_lock_needs_no_project(project):
    git = '[package.source]\ntype = "git"\nurl = "git@host:a.git"\nresolved_reference = "abc"'
    folder = 'develop = true\n[package.source]\ntype = "directory"\nurl = "libs/b"'
    text = locked(entry("a 1", git), entry("b 1", folder), entry("c 1", "optional = true"))
    assert pins(project, text) == "a @ git+ssh://git@host/a.git@abc b @ ./libs/b"


@pytest.mark.parametrize(
    ("constraint", "ranges"),
    [
        ("^1.2.3", [">=1.2.3,<2"]),
        ("^0.2.3", [">=0.2.3,<0.3"]),
        ("^0.0", [">=0.0,<0.1"]),
        ("~1.2.3", [">=1.2.3,<1.3"]),
        ("~1", [">=1,<2"]),
        ("1.2.* || >= 2 <3", ["==1.2.*", ">=2,<3"]),
        ("*", [""]),
    ],
)
def test_poetrys_constraints(constraint, ranges):
    assert list(ranges_in(constraint)) == list(map(SpecifierSet, ranges))


def test_it_is_checked_verified_and_left_to_poetry(project, index):
    add_removed_name(index)
    project.write("pyproject.toml", '[tool.poetry.dependencies]\nweb = "^1"')

    def files(release):
        return f'[{{file = "x.whl", hash = "sha256:{index.release(release)[0].sha256}"}}]'

    web = entry("web 1", '[package.dependencies]\ntoolkit = "*"', files("web 1"))
    text = locked(entry("toolkit 3", files=files("toolkit 3")), web)
    project.write("poetry.lock", text)
    assert "cannot import name 'quote'" in project.run("verify", expect=1).out
    project.run("init", expect=0)
    project.lock()
    assert "run `poetry add toolkit==2`" in project.run("fix", expect=1).out
    assert project.read("poetry.lock") == text
    project.edit("pyproject.toml", "^1", "^2")
    assert project.check().codes == ["stale-lock"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "it lacks 'metadata'"), (locked(version="3.0"), "too new"), ("[[", "poetry.lock")],
)
def test_a_lock_that_cannot_be_read_is_refused(project, text, cause):
    project.write("poetry.lock", text)
    assert cause in project.run("check", expect=2).err
