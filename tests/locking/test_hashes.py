"""Hashes are enforced whatever else a lock has, and of whatever kind an input gives them."""

import hashlib
import subprocess
import sys

import pytest
from packaging.tags import platform_tags
from packaging.version import Version
from support.building import add_sdist, write_package
from support.index import build_wheel
from support.uv_projects import configure_views, uv_project
from support.workspace import PYTHON

from lockmatrix.model.artifacts import artifact_named
from lockmatrix.model.locks import Pin

PYLOCK = """lock-version = "1.0"
created-by = "another tool"
[[packages]]
name = "a"
version = "1"
{}
"""


def test_a_folder_does_not_cost_the_other_pins_their_hashes(project, index, monkeypatch, tmp_path):
    wheel = index.add("a 1")
    write_package(project, "lib", "lib")
    project.configure(cpu="a\n./lib")
    assert project.plan().codes == ["unhashable"]
    assert project.check("--online").codes == []
    pip = [sys.executable, "-m", "pip", "install", "--target", tmp_path / "site", "-i", index.url]
    subprocess.run([*pip, "-r", "requirements/cpu.txt"], cwd=project.root, check=True)
    assert (tmp_path / "site/a").is_dir()

    index.add("a 1", files={"swapped.py": ""})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))

    assert "Hash mismatch" in project.run("sync", expect=1).err
    assert project.check("--online").codes == ["wrong-hash"]
    project.edit("requirements/cpu.txt", f"    # hash sha256:{wheel.sha256}\n", "")
    assert project.check().codes == ["edited-lock"]


@pytest.mark.parametrize("config", ["", "hashes = false", 'output = "pylock.cpu.toml"'])
@pytest.mark.parametrize("form", ["a==1 --hash={}:{}", "a @ {url} --hash={}:{}", "a @ {url}#{}={}"])
def test_an_inputs_hash_of_any_kind_must_match(project, index, config, form):
    wheel = index.add("a 1")
    url = f"http://{index.host}/files/{wheel.filename}"
    project.configure(config, cpu=form.format("sha512", "0" * 128, url=url))
    run = project.refused(status=None)
    assert run.status != 0
    assert "hash" in run.text.lower()

    right = hashlib.sha512(wheel.data).hexdigest()
    project.configure(config, cpu=form.format("sha512", right, url=url))
    assert project.plan().codes == []
    project.run("sync", expect=0)

    project.edit("requirements/cpu.in", right, "1" * 128)
    assert project.check().status == 1


def test_an_inputs_hash_is_enforced_in_a_lock_without_any(project, index, monkeypatch, tmp_path):
    project.configure("hashes = false", cpu=f"a==1 --hash=sha256:{index.add('a 1').sha256}")
    project.lock()
    index.add("a 1", files={"swapped.py": ""})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    assert "Hash mismatch" in project.run("sync", expect=1).err
    assert project.check("--online").codes == ["wrong-hash"]


def test_so_is_that_of_a_build_constraint(project, index):
    index.add("tool 1")
    add_sdist(index, "a", requires=["tool"], has_metadata=True)
    project.write("build.txt", f"tool==1 --hash=sha256:{'0' * 64}")
    project.configure('build-constraints = ["build.txt"]', cpu="a")
    project.lock()
    assert "Hash mismatch" in project.run("sync", expect=1).err


def assert_a_swap_is_refused(project, index, monkeypatch, *, kinds=("sha256",)):
    assert project.check("--online").codes == []
    project.run("verify", expect=0)

    index.add("a 1", files={"swapped.py": ""}).hash_kinds = kinds
    monkeypatch.setenv("UV_CACHE_DIR", str(project.root.parent / "cold"))

    assert "Hash mismatch" in project.run("sync", "--env", "fresh", expect=1).err
    assert project.check("--online").codes == ["wrong-hash"]


@pytest.mark.parametrize("kind", ["sha512", "md5"])
def test_a_uv_lock_binds_by_a_hash_of_any_kind(project, index, monkeypatch, kind):
    index.add("a 1").hash_kinds = (kind,)
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    assert f'hash = "{kind}:' in project.read("uv.lock")
    assert_a_swap_is_refused(project, index, monkeypatch, kinds=(kind,))


def test_and_a_wheel_that_still_matches_hides_no_swapped_one(project, index):
    for tag in ("py3-none-any", "py30-none-any"):
        index.add("a 1", tag=tag).hash_kinds = ("sha512",)
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    index.add("a 1", files={"swapped.py": ""}).hash_kinds = ("sha512",)
    assert project.check("--online").codes == ["wrong-hash"]


def test_a_view_goes_by_the_wheel_that_this_machine_takes(project, index, monkeypatch, tmp_path):
    newest = next(iter(platform_tags()))
    index.add("a 1").hash_kinds = ()
    index.add("a 1", tag=f"py3-none-{newest}")
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    index.add("a 1", tag=f"py3-none-{newest}", files={"swapped.py": ""}).hash_kinds = ()
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    assert "Hash mismatch" in project.run("sync", expect=1).err


def test_and_by_the_highest_build_of_that_wheel(project, index, monkeypatch, tmp_path):
    for build in "12":
        file = index.files.pop(index.add("a 1", files={"a.py": build}).filename)
        file.filename = f"a-1-{build}-py3-none-any.whl"
        file.hash_kinds = ("sha256",) if build == "2" else ()
        index.files[file.filename] = file
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    file.data = build_wheel("a", "1", files={"swapped.py": ""})[1]
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    assert "Hash mismatch" in project.run("sync", expect=1).err


@pytest.mark.parametrize("unhashed", ["py3-none-win_amd64", "sdist"])
def test_a_file_with_no_hash_does_not_cost_a_view_the_others(project, index, monkeypatch, unhashed):
    index.add("a 1")
    index.add("a 1", tag=unhashed).hash_kinds = ()
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    assert_a_swap_is_refused(project, index, monkeypatch)


@pytest.mark.parametrize("hashed", ["py3-none-win_amd64", "py3-none-any", "sdist"])
def test_a_view_takes_its_own_wheel_although_only_another_has_a_hash(project, index, hashed):
    index.add("a 1", tag=hashed)
    own = f"py{PYTHON.replace('.', '')}-none-any"
    index.add("a 1", tag=own, files={"own.py": ""}).hash_kinds = ()
    uv_project(project, ["a"], cpu=[])
    configure_views(project, extras=["cpu"])
    assert project.check("--online").codes == []
    project.run("sync", "--env", "fresh", expect=0)
    assert list(project.root.glob("fresh/**/own.py"))


@pytest.mark.parametrize("unhashed", ["a-1-py3-none-any.whl", "a-1.tar.gz"])
def test_a_view_goes_by_the_sdists_hash_if_it_must_be_built(
    project, index, monkeypatch, tmp_path, unhashed
):
    index.add("a 1")
    add_sdist(index, "a", has_metadata=True)
    index.files[unhashed].hash_kinds = ()
    uv_project(project, ["a"], 'no-binary-package = ["a"]', cpu=[])
    configure_views(project, extras=["cpu"])
    project.run("sync", expect=0)
    if unhashed.endswith(".whl"):
        add_sdist(index, "a", "swapped = 1\n", has_metadata=True)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
        assert "Hash mismatch" in project.run("sync", "--env=fresh", expect=1).err


@pytest.mark.parametrize("form", ["wheels = [{}]", "archive = {}"])
def test_so_does_another_tools_pylock_file(project, index, monkeypatch, form):
    wheel = index.add("a 1")
    url, digest = f"http://{index.host}/files/{wheel.filename}", hashlib.sha512(wheel.data)
    file = f'{{ url = "{url}", hashes = {{ sha512 = "{digest.hexdigest()}" }} }}'
    project.configure('output = "pylock.toml"\nresolver = "none"', cpu="a")
    project.write("pylock.toml", PYLOCK.format(form.format(file)))
    assert_a_swap_is_refused(project, index, monkeypatch)


def test_and_its_requirements_file(project, index, monkeypatch):
    digest = hashlib.sha512(index.add("a 1").data).hexdigest()
    project.configure('resolver = "none"', cpu="a")
    project.write("requirements/cpu.txt", f"a==1 --hash=sha512:{digest}\n")
    assert_a_swap_is_refused(project, index, monkeypatch)


def test_a_pylock_file_whose_hashes_cannot_be_checked_is_refused(project):
    file = '{ url = "http://127.0.0.1:9/a-1-py3-none-any.whl", hashes = { sha3_256 = "00" } }'
    project.configure('output = "pylock.toml"\nresolver = "none"', cpu="a")
    project.write("pylock.toml", PYLOCK.format(f"wheels = [{file}]"))
    assert "sha3_256" in project.run("sync", expect=2).err


def test_a_pin_lists_a_file_by_any_kind_of_hash_or_by_name():
    pin = Pin("a", Version("1"), hashes=("md5:0a", "md5:0b"), unhashed=("a-1.tar.gz",))
    wheel = artifact_named("a-1-py3-none-any.whl", "", other_hashes=("md5:0a",))
    sdist, other = artifact_named("a-1.tar.gz", ""), artifact_named("a-1-py2-none-any.whl", "")
    assert list(map(pin.lists, [wheel, sdist, other])) == [True, True, False]
    assert pin.hashes_not_among([wheel, sdist, other]) == ["md5:0b"]
