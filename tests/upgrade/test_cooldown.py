"""Under a cooldown, no code of a young release runs: not its build, and not a build's tools."""

from datetime import UTC, datetime

import pytest
from support.building import BACKEND, add_sdist, leaving_mark, write_package
from support.compiling import uv
from support.uv_projects import assert_uv_is_content, locked, pyproject
from support.workspace import PYTHON

TODAY = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
AGES = pytest.mark.parametrize("uploaded", [TODAY, None], ids=["young", "undated"])


class Cooled:
    """A project with a cooldown, in one of the kinds of lock."""

    def __init__(self, project, kind):
        self.project, self.kind = project, kind

    def lock(self, *names, uv_settings=""):
        self.project.write("pyproject.toml", pyproject(names, uv_settings))
        config = f'python = "{PYTHON}"\ncooldown = "7 days"\ninputs = ["pyproject.toml"]\n'
        key = 'output = "uv.lock"' if self.kind == "uv.lock" else f'resolver = "{self.kind}"'
        self.project.write("lockmatrix.toml", f"{config}{key}\n[targets.cpu]")
        uv(self.project, "lock") if self.kind == "uv.lock" else self.project.lock()

    def refresh(self, *arguments):
        run = self.project.run("refresh", "--probe=imports", "--format=json", *arguments, expect=0)
        if self.kind == "uv.lock":
            assert_uv_is_content(self.project)
        return run.json

    def version(self, name):
        if self.kind == "uv.lock":
            return next(iter(locked(self.project, name)), None)
        return self.project.pins("cpu").get(name)


@pytest.fixture(params=["uv", "pip-tools", "uv.lock"])
def cooled(project, request):
    return Cooled(project, request.param)


@pytest.fixture
def mark(tmp_path):
    """Code that must not have run by the end of the test."""
    yield leaving_mark(tmp_path / "ran")
    assert not (tmp_path / "ran").exists()


@AGES
@pytest.mark.sampled
def test_a_young_sdist_is_never_built(cooled, index, mark, uploaded):
    index.add("a 1")
    cooled.lock("a")
    index.add("a 2")
    add_sdist(index, "a", mark, version="3", uploaded=uploaded)

    [waiting] = cooled.refresh()["waiting"]

    assert (cooled.version("a"), waiting["new"]) == ("2", "3")
    assert (TODAY[:10] if uploaded else "no upload date") in waiting["reason"]


@AGES
@pytest.mark.sampled
def test_nor_is_one_that_an_upgrade_would_bring(cooled, index, mark, uploaded):
    index.add_versions("a", "1")
    index.add("b 1")
    cooled.lock("a", "b")
    index.add("a 2", "new")
    index.add("b 2", "other")
    index.add("other 1")
    for name in ("new", "other"):
        add_sdist(index, name, mark, version="2", uploaded=uploaded)

    waiting = {each["package"]: each["reason"] for each in cooled.refresh()["waiting"]}

    assert waiting["a"] == "it needs new, which waits"
    assert [cooled.version(name) for name in ("a", "b", "new", "other")] == ["1", "2", None, "1"]


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.sampled
def test_a_build_gets_no_young_tool(cooled, index, mark, has_metadata):
    index.add("a 1")
    cooled.lock("a")
    index.add("tool 1")
    index.add("tool 2", files={"tool.py": mark}, uploaded=TODAY)
    add_sdist(index, "a", "import tool\n", ["tool"], version="2", has_metadata=has_metadata)
    cooled.refresh()
    assert cooled.version("a") == "2"


@pytest.mark.sampled
def test_a_locked_sdist_still_builds_on_an_index_with_no_dates(cooled, index):
    index.add("tool 1", uploaded=None)
    add_sdist(index, "a", "import tool\n", ["tool"], uploaded=None)
    index.add("b 1", uploaded=None)
    cooled.lock("a", "b")
    index.add("b 2", uploaded=None)
    report = cooled.refresh("-P", "b")
    assert (cooled.version("b"), report["known"]) == ("2", [])


@pytest.mark.sampled
def test_an_input_may_ask_for_a_young_release_and_what_it_needs(cooled, project, index, mark):
    for name in "abc":
        index.add(f"{name} 1")
    cooled.lock("a", "c")
    index.add("a 2", "b>=2", uploaded=TODAY)
    index.add("b 2", uploaded=TODAY)
    add_sdist(index, "c", mark, version="2", uploaded=TODAY)
    project.edit("pyproject.toml", '"a"', '"a>=2"')

    cooled.refresh()

    assert [cooled.version(name) for name in "abc"] == ["2", "2", "1"]


@pytest.mark.parametrize("key", ["exclude-newer", "exclude-newer-package.A"])
@pytest.mark.sampled
def test_the_projects_own_date_limit_holds_too(cooled, index, key):
    index.add("a 1")
    cooled.lock("a", uv_settings=f'{key} = "2021-01-01T00:00:00Z"')
    index.add("a 2")
    index.add("a 3", uploaded="2022-01-01T00:00:00Z")
    cooled.refresh()
    assert cooled.version("a") == "2"


def test_a_file_that_is_added_to_a_locked_release_waits(cooled, project, index, mark):
    old = index.add("a 1", tag="py2.py3-none-any")
    index.add("b 1")
    cooled.lock("a", "b")
    index.add("b 2")
    index.add(
        "a 1", tag=f"py{PYTHON.replace('.', '')}-none-any", files={"a.py": mark}, uploaded=TODAY
    )
    assert cooled.refresh()["known"] == []
    text = project.read("uv.lock" if cooled.kind == "uv.lock" else "requirements/cpu.txt")
    assert [file for file in index.release("a 1") if file.sha256 in text] == [old]
    assert cooled.version("b") == "2"


@pytest.mark.parametrize(
    ("uploaded", "version"),
    [(TODAY, "2.13.0"), ("2020-01-01T00:00:00Z", "2.14.0")],
    ids=["today", "long ago"],  # xdist's workers must agree on ids, but may differ in `TODAY`
)
def test_a_labelled_build_has_the_date_of_its_version(project, index, vendor, uploaded, version):
    vendor.add("torch 2.13.0+rocm7.2", "triton-rocm==3.8")
    vendor.add("triton-rocm 3.8")
    project.configure('cooldown = "7 days"\ntorch.index = "rocm7.2"', rocm="torch")
    project.lock()
    vendor.add("torch 2.14.0+rocm7.2", "triton-rocm==3.9")
    vendor.add("triton-rocm 3.9")
    index.add("torch 2.14.0", uploaded=uploaded)

    project.run("refresh", "--no-probes", expect=0)

    assert project.pins("rocm")["torch"] == f"{version}+rocm7.2"


def test_nor_does_the_build_of_a_uv_projects_own_metadata(project, index, mark):
    index.add("tool 1")
    write_package(project, ".", "app", backend=f"import tool{BACKEND}build_editable = build_wheel")
    text = project.read("pyproject.toml").replace("[]", '["tool"]')
    project.write("pyproject.toml", f'{text}dynamic = ["dependencies"]')
    uv(project, "lock")
    project.write("lockmatrix.toml", 'cooldown = "7d"\noutput = "uv.lock"\n[targets.cpu]')
    index.add("tool 2", files={"tool.py": mark}, uploaded=TODAY)
    project.run("refresh", "--no-probes", expect=0)


def test_a_uv_project_keeps_the_settings_of_a_folder_above(project, index, new_index, mark):
    private = new_index()
    private.add("corp 1")
    add_sdist(index, "corp", mark, version="99")
    project.write("uv.toml", f'extra-index-url = ["{private.url}"]')
    project.write("app/pyproject.toml", pyproject(["corp"]).replace("[tool.uv]", ""))
    uv(project, "lock", "app")
    project.write("lockmatrix.toml", 'cooldown = "7d"\noutput = "app/uv.lock"\n[targets.cpu]')
    private.add("corp 2")
    project.run("refresh", "--no-probes", expect=0)
    assert locked(project, "corp", "app/uv.lock") == ["2"]


@pytest.mark.parametrize(("cache", "status"), [("UV_NO_CACHE", 0), ("no-store", 3)])
def test_no_young_tool_runs_for_want_of_a_cache(project, index, monkeypatch, mark, cache, status):
    index.add("tool 1")
    add_sdist(index, "a", "import tool\n", ["tool"])
    if cache == "no-store":
        index.headers["Cache-Control"] = cache
    else:
        monkeypatch.setenv(cache, "1")
    Cooled(project, "uv.lock").lock("a")
    index.add("tool 2", files={"tool.py": mark}, uploaded=TODAY)
    project.run("refresh", "--no-probes", expect=status)


def test_a_young_file_does_not_cost_a_uv_lock_its_builds(project, index, monkeypatch, tmp_path):
    index.add("a 1")
    index.add("tool 1")
    add_sdist(index, "built", "import tool\n", ["tool"])
    cooled = Cooled(project, "uv.lock")
    cooled.lock("a", "built")
    index.add("a 1", tag=f"cp{PYTHON.replace('.', '')}-none-any", uploaded=TODAY)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    before = project.read("uv.lock")

    project.run("refresh", "--no-probes", expect=0)

    assert project.read("uv.lock") == before


def test_a_provided_torch_needs_no_date_from_its_index(project, index, vendor):
    index.add("torch 2.13.0", "six")
    index.add("six 1")
    config = 'cooldown = "7 days"\ntorch = { provided = "2.13.0", index = "cpu" }'
    project.configure(config, cpu="torch")
    project.lock()
    index.add("six 2")
    vendor.failure = 503

    project.run("refresh", "--no-probes", expect=0)

    assert project.pins("cpu") == {"six": "2"}
