"""`sync` makes an environment equal to a lock."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.torches import add_torch, evaluate, installed, keep_only, publish
from uv import find_uv_bin

PROVIDED = 'torch = { provided = "2.13.0", index = "xpu" }'
XPU = {"engine": "1", "sympy": "1", "torch": "2.13.0+xpu", "triton-xpu": "3.8"}


@pytest.fixture(autouse=True)
def published(index, vendor):
    publish(index, vendor)
    keep_only(vendor, "xpu")


def sync(project, *arguments):
    return Path(project.run("sync", "--format", "json", *arguments, expect=0).json["environment"])


def locked(project, config="", **inputs):
    project.configure(config, **inputs)
    project.lock()


def uv_pip(folder, *arguments):
    command = [find_uv_bin(), "pip", *arguments, "--python", folder]
    subprocess.run(command, check=True, capture_output=True)


def image(project, *wheels):
    """An environment that someone else has filled."""
    folder = project.root / "image"
    command = [find_uv_bin(), "venv", "--python", sys.executable, folder]
    subprocess.run(command, check=True, capture_output=True)
    uv_pip(folder, "install", "--no-deps", *save(project, "built", *wheels))
    return folder


def save(project, folder, *wheels):
    for wheel in wheels:
        project.write(f"{folder}/{wheel.filename}", wheel.data)
    return [project.root / folder / wheel.filename for wheel in wheels]


@pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])
def test_the_environment_follows_the_lock(project, output):
    locked(project, f'output = "{output}"', cpu="six==1\nsympy")
    folder = sync(project)
    assert folder == project.root / ".lockmatrix/envs/cpu"
    assert installed(folder) == {"six": "1", "sympy": "1"}

    locked(project, f'output = "{output}"', cpu="six==2")
    assert installed(sync(project)) == {"six": "2"}


def test_an_unchanged_lock_reuses_its_environment(project, index):
    locked(project, cpu="six")
    assert project.run("sync", "--format", "json").json["reused"] is False
    index.failure = 503
    assert project.run("sync", "--format", "json").json["reused"] is True
    project.commit()
    assert ".lockmatrix" not in project.git("ls-files")


def test_an_environment_changed_by_hand_is_put_right(project):
    locked(project, cpu="six==1")
    uv_pip(sync(project), "install", "six==2", "sympy")
    assert installed(sync(project)) == {"six": "1"}


def test_a_half_built_environment_is_not_reused(project, index):
    locked(project, cpu="six==1")
    sync(project)
    first = project.read("requirements/cpu.txt")
    locked(project, cpu="sympy")
    index.failure = 503
    project.run("sync", expect=3)

    index.failure = None
    project.write("requirements/cpu.txt", first)
    assert installed(sync(project, "--frozen")) == {"six": "1"}


def test_a_file_with_the_wrong_hash_is_not_installed(project, index):
    locked(project, cpu="six==1")
    project.edit("requirements/cpu.txt", index.release("six 1")[0].sha256, "0" * 64)
    assert "mismatch" in project.run("sync", "--frozen", "--env", "env", expect=1).err
    assert installed(project.root / "env") == {}


def test_a_named_environment_keeps_strangers_only_if_inexact(project, index):
    locked(project, cpu="six==1")
    folder = image(project, *index.release("six 2"), *index.release("sympy 1"))
    assert installed(sync(project, "--env", "image", "--inexact")) == {"six": "1", "sympy": "1"}
    assert installed(sync(project, "--env", folder)) == {"six": "1"}


def test_what_cannot_be_synced_is_refused_and_left_alone(project):
    config = '[targets.xpu]\nplatform = "s390x-manylinux_2_28"'
    project.configure(config, cpu="six", xpu="six")
    assert "run `lockmatrix lock`" in project.run("sync", "-t", "cpu", expect=1).err
    project.lock()
    before = project.snapshot()
    assert "holds one target" in project.run("sync", "-t", "cpu", "-t", "xpu", expect=2).err
    assert "cannot be installed on this machine" in project.run("sync", "-t", "xpu", expect=2).err
    run = project.run("sync", "-t", "cpu", "--env", "requirements", expect=2)
    assert "is not an environment" in run.err
    assert project.snapshot() == before


@pytest.mark.parametrize("source", ['torch.index = "xpu"', PROVIDED])
def test_only_torchs_own_packages_come_from_its_index(project, vendor, source):
    vendor.add("sympy 1", files={"sympy/__init__.py": "__version__ = 'planted'\n"})
    vendor.add("sympy 99")
    locked(project, source, xpu="engine")

    folder = sync(project)

    assert installed(folder) == XPU
    code = "import sympy, triton; print(sympy.__version__, triton.maker)"
    assert evaluate(folder, code) == "1 triton-xpu"
    project.run("verify", "--python", folder / "bin/python", "--probe", "imports", expect=0)


def test_moving_to_a_vendors_triton_leaves_it_whole(project, index, vendor):
    locked(project, 'torch.index = "xpu"', xpu="engine")
    folder = image(project, *vendor.release("triton-xpu 3.8"))
    uv_pip(folder, "install", "triton")
    assert installed(sync(project, "--env", folder)) == XPU
    assert evaluate(folder, "import triton; print(triton.maker)") == "triton-xpu"


def test_an_images_torch_is_kept_with_what_it_needs(project, index, vendor, new_index):
    locked(project, PROVIDED, xpu="engine")
    builder = new_index()
    torch = add_torch(builder, "2.13.0+git1a2b3c", "sympy", "triton-xpu", "new-runtime")
    others = [builder.add("new-runtime 1"), *vendor.release("triton-xpu 3.8")]
    folder = image(project, torch, *others, *index.release("six 1"))
    vendor.failure = 503

    sync(project, "--env", folder)

    assert installed(folder) == XPU | {"torch": "2.13.0+git1a2b3c", "new-runtime": "1"}


@pytest.mark.parametrize(
    ("version", "words"),
    [("2.12.0+xpu", "torch 2.12.0+xpu, where torch==2.13.0"), ("2.13.0+cpu", "a cpu build")],
)
def test_an_images_wrong_torch_is_refused_untouched(project, new_index, version, words):
    locked(project, PROVIDED, xpu="engine")
    folder = image(project, add_torch(new_index(), version))
    assert words in project.run("sync", "--env", folder, expect=1).err
    assert installed(folder) == {"torch": version}


@pytest.mark.parametrize("variable", ["UV_FIND_LINKS", "PIP_FIND_LINKS"])
def test_find_links_come_before_the_index(project, vendor, new_index, monkeypatch, variable):
    locked(project, PROVIDED, xpu="engine")
    wrong = [add_torch(new_index(), version) for version in ("2.13.0+cpu", "2.14.0+xpu")]
    right = [*vendor.release("torch 2.13.0+xpu"), *vendor.release("triton-xpu 3.8")]
    save(project, "wheels", *wrong, *right)
    monkeypatch.setenv(variable, str(project.root / "wheels"))
    vendor.failure = 503
    assert installed(sync(project)) == XPU


def test_a_provided_torch_never_falls_back_to_the_default_index(project, vendor):
    locked(project, PROVIDED, xpu="engine")
    vendor.remove("torch 2.13.0+xpu")
    assert project.run("sync", "--env", "env").status in (1, 3)
    assert installed(project.root / "env") == {}

    locked(project, 'torch.provided = "2.13.0"', xpu="engine")
    assert "set `torch.index`" in project.run("sync", expect=2).err


def test_an_upstream_triton_in_an_image_gives_way_to_the_vendors(project, index, vendor):
    locked(project, PROVIDED, xpu="engine")
    folder = image(project, *vendor.release("torch 2.13.0+xpu"), *vendor.release("triton-xpu 3.8"))
    uv_pip(folder, "install", "triton")

    run = project.run("sync", "--env", folder)

    if run.status:
        assert "`triton` and `triton-xpu` overwrite each other" in run.err
    else:
        assert installed(folder) == XPU
        assert evaluate(folder, "import triton; print(triton.maker)") == "triton-xpu"


def test_a_vendors_package_that_left_the_lock_leaves_our_environment(project, index):
    index.add("oneccl-devel 1")
    locked(project, PROVIDED, xpu="engine\noneccl-devel")
    assert installed(sync(project)) == XPU | {"oneccl-devel": "1"}
    locked(project, PROVIDED, xpu="engine")
    assert installed(sync(project)) == XPU


def test_a_local_wheel_is_installed_from_a_folder_with_spaces(project, new_index):
    [wheel] = save(project, "my wheels", new_index().add("local 1", "six==1"))
    locked(project, cpu=f"./my wheels/{wheel.name}")
    assert installed(sync(project)) == {"local": "1", "six": "1"}
