"""Hashes are enforced whatever else a lock has, and of whatever kind an input gives them."""

import hashlib
import subprocess
import sys

import pytest
from support.building import add_sdist, write_package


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
