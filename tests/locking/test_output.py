"""The locks themselves: their hashes, their two formats, and that installers accept them."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv

import pytest
from packaging.pylock import Pylock
from packaging.version import Version
from uv import find_uv_bin

from lockmatrix.formats.lock_header import render_header
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target, TorchSource

X86, ARM = "py3-none-manylinux_2_28_x86_64", "py3-none-manylinux_2_28_aarch64"
PYLOCK = 'output = "pylock.{target}.toml"\n'


@pytest.fixture(params=["pip", "uv"])
def install(request, project, index, tmp_path):
    """Run the command in a lock's header for an empty environment, and list what it then has."""

    def run(file):
        (line,) = re.findall(rf"^# install: ({request.param} .*)", project.read(file), re.MULTILINE)
        folder = tmp_path / "environment"
        venv.create(folder, symlinks=True)
        python, arguments = folder / "bin" / "python", shlex.split(line)[1:]
        command = {
            "pip": [sys.executable, "-m", "pip", "--python", python, *arguments],
            "uv": [find_uv_bin(), *arguments, "--python", python],
        }[request.param]
        env = {**os.environ, "PIP_INDEX_URL": index.url, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return {path.name.removesuffix(".dist-info") for path in folder.rglob("*.dist-info")}

    return run


@pytest.fixture
def stack(index, vendor):
    index.add("six 1")
    index.add("triton 3.7")
    index.add("torch 2.13.0", "six")
    index.add("xgrammar 1", "torch", "triton")
    vendor.add("torch 2.13.0+xpu", "six", "triton-xpu==3.7")
    vendor.add("triton-xpu 3.7")
    vendor.add("six 99")


@pytest.mark.usefixtures("stack")
def test_a_whole_lock_needs_only_the_plain_command(project, install):
    project.configure(cuda="xgrammar")
    project.lock()

    assert re.findall("# install: (.*)", project.read("requirements/cuda.txt")) == [
        "pip install -r requirements/cuda.txt",
        "uv pip sync requirements/cuda.txt",
    ]
    assert install("requirements/cuda.txt") == {"xgrammar-1", "torch-2.13.0", "triton-3.7", "six-1"}


@pytest.mark.usefixtures("stack")
def test_the_header_installs_around_a_provided_torch(project, install):
    project.configure('torch.provided = "2.13.0"', rocm="xgrammar")
    project.lock()

    assert install("requirements/rocm.txt") == {"xgrammar-1", "six-1"}


@pytest.mark.usefixtures("stack")
@pytest.mark.parametrize("output", ["requirements/xpu.txt", "pylock.xpu.toml"])
def test_the_header_installs_from_a_vendor_index(project, vendor, install, output):
    project.configure(f'output = "{output}"\ntorch.index = "{vendor.url}"', xpu="xgrammar")
    project.lock()

    assert install(output) == {"xgrammar-1", "torch-2.13.0+xpu", "triton_xpu-3.7", "six-1"}


@pytest.mark.usefixtures("stack")
def test_the_header_installs_although_the_vendor_has_its_own_copy(project, vendor, install):
    vendor.add("six 1", files={"repacked.py": ""})
    project.configure(f'torch.index = "{vendor.url}"', xpu="torch")
    project.lock()

    assert install("requirements/xpu.txt") == {"torch-2.13.0+xpu", "triton_xpu-3.7", "six-1"}


def test_the_header_installs_an_overridden_lock(project, index, install):
    index.add("app 1", "six<2")
    index.add_versions("six", "1", "2")
    project.configure('overrides = ["overrides.txt"]', cpu="app")
    project.write("overrides.txt", "six==2")
    project.lock()

    assert install("requirements/cpu.txt") == {"app-1", "six-2"}


def test_the_header_installs_from_a_folder_of_wheels(project, index, install):
    wheel = index.add("inhouse 1")
    index.remove("inhouse 1")
    project.write(f"wheels/{wheel.filename}", wheel.data)
    project.configure(cpu="--find-links ../wheels\ninhouse")
    project.lock()

    assert project.hashes("cpu", "inhouse") == {wheel.sha256}
    assert install("requirements/cpu.txt") == {"inhouse-1"}


def test_hashes_are_those_of_the_targets_own_files(project, index):
    x86, arm, sdist = (index.add("fast 1", tag=tag) for tag in (X86, ARM, "sdist"))
    config = '[targets.arm]\naccelerator = "cpu"\nplatform = "aarch64-manylinux_2_28"'
    project.configure(config, cpu="fast", arm="fast")

    project.lock()

    assert project.hashes("cpu", "fast") == {x86.sha256, sdist.sha256}
    assert project.hashes("arm", "fast") == {arm.sha256, sdist.sha256}


def test_a_change_of_platform_takes_the_new_platforms_hashes(project, index):
    _, arm = (index.add("fast 1", tag=tag) for tag in (X86, ARM))
    project.configure(cpu="fast")
    project.lock()
    project.configure('platform = "aarch64-manylinux_2_28"', cpu="fast")

    run = project.plan()

    assert project.hashes("cpu", "fast") == {arm.sha256}
    reason = "the files that fit the target have other hashes than the lock had"
    assert run.reasons == {("cpu", "fast"): reason}


def test_an_edited_hash_is_restored_and_reported(project, index, resolver):
    wheel = index.add("six 1")
    project.configure(resolver, cpu="six")
    project.lock()
    first = project.snapshot()
    project.edit("requirements/cpu.txt", wheel.sha256, "0" * 64)

    (change,) = project.plan().json["changes"]

    assert (change["package"], change["change"]) == ("six", "hashes-changed")
    assert project.snapshot() == first


def test_another_builds_hashes_are_not_copied(project, index, vendor):
    default, labelled = index.add("torch 2.13.0"), vendor.add("torch 2.13.0+cpu")
    project.configure('torch.index = "cpu"', cpu="torch")
    project.seed("requirements/cpu.txt", f"torch==2.13.0+cpu --hash=sha256:{default.sha256}")

    project.lock()

    assert project.hashes("cpu", "torch") == {labelled.sha256}


def test_a_change_of_torch_index_takes_the_new_indexs_hashes(project, vendor, new_index):
    other = new_index(vendor=True)
    vendor.add("torch 2.13.0+cpu")
    rebuilt = other.add("torch 2.13.0+cpu", files={"rebuilt.py": ""})
    project.configure('torch.index = "cpu"', cpu="torch")
    project.lock()
    project.configure(f'torch.index = "{other.url}"', cpu="torch")

    project.lock()

    assert project.hashes("cpu", "torch") == {rebuilt.sha256}


def test_a_change_of_index_in_an_input_takes_the_new_indexs_hashes(project, index, new_index):
    other = new_index()
    index.add("six 1")
    rebuilt = other.add("six 1", files={"rebuilt.py": ""})
    project.configure(cpu=f"--index-url {index.url}\nsix")
    project.lock()
    project.configure(cpu=f"--index-url {other.url}\nsix")

    project.lock()

    assert project.hashes("cpu", "six") == {rebuilt.sha256}


def test_files_are_hashed_where_the_index_gives_no_hash(project, index, vendor):
    six, torch = index.add("six 1"), vendor.add("torch 2.13.0+cpu", "six")
    index.hashes = vendor.hashes = False
    project.configure('torch.index = "cpu"', cpu="torch")

    project.lock()

    assert project.hashes("cpu", "six") == {six.sha256}
    assert project.hashes("cpu", "torch") == {torch.sha256}


def test_hashes_can_be_turned_off_and_on(project, index):
    wheel = index.add("six 1")
    project.configure("hashes = false", cpu="six")
    project.lock()
    assert project.hashes("cpu", "six") == set()

    project.configure(cpu="six")
    project.lock()
    assert project.hashes("cpu", "six") == {wheel.sha256}


def test_a_pylock_is_valid_and_lists_the_targets_files(project, index):
    x86, _, sdist = (index.add("fast 1", tag=tag) for tag in (X86, ARM, "sdist"))
    project.configure(PYLOCK, cpu="fast")

    project.lock()

    (package,) = Pylock.from_dict(tomllib.loads(project.read("pylock.cpu.toml"))).packages
    assert (package.name, str(package.version)) == ("fast", "1")
    assert [wheel.hashes["sha256"] for wheel in package.wheels] == [x86.sha256]
    assert package.sdist.hashes["sha256"] == sdist.sha256
    assert project.check().status == 0


def test_a_pylock_keeps_its_bytes_and_its_pins(project, index, new_index, monkeypatch, tmp_path):
    index.add("app 1", "six")
    index.add("six 1")
    project.configure(PYLOCK, cpu="app")
    project.lock()
    first = project.snapshot()
    index.add("six 2")
    mirror = new_index()
    mirror.files = index.files
    monkeypatch.setenv("UV_DEFAULT_INDEX", mirror.url)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))

    project.lock()

    assert project.snapshot() == first
    assert project.plan("-P", "six").moves == {("cpu", "six"): ("1", "2")}


def test_a_pylock_with_no_packages_can_be_read_back(project):
    project.configure(PYLOCK, cpu="")
    project.lock()

    assert "Nothing to change" in project.lock().out


def test_the_install_line_keeps_the_query_of_torchs_index_at_the_end():
    torch = TorchSource(index="https://example.invalid/cpu?token=${TOKEN}")
    target = Target("cpu", "cpu", Platform.parse("linux", "3.12"), (), "cpu.txt", torch)
    lock = Lock((Pin("torch", Version("2.13.0+cpu"), from_torch_index=True),))
    assert '-f "https://example.invalid/cpu/torch/?token=${TOKEN}"' in render_header(target, lock)
