"""`verify --python` on environments that nobody has locked."""

import shutil
import sys

import pytest
from support.installing import UsersEnvironment, add_module, add_removed_name
from support.native import NEW, OLD, add_native, add_native_torch, library, needs_gcc
from support.probing import write_files
from support.torches import add_torch

from lockmatrix.formats.state import read_project_files
from lockmatrix.installed.diagnosis import Diagnosis
from lockmatrix.installed.lock_match import target_for
from lockmatrix.installed.surroundings import find_interpreter
from lockmatrix.model.project import Project
from lockmatrix.resolvers.session import Session
from lockmatrix.verify.verifier import Verifier

pytestmark = needs_gcc
LOADS = "import ctypes; ctypes.CDLL(__path__[0] + '/_C.so')"


def test_a_link_error_and_a_failing_import_are_both_named_first(project, index, env):
    add_native_torch(index, "2.13.0+cpu", defines=NEW)
    add_native(index, "text 1", {"_C.so": library(uses=OLD), "__init__.py": LOADS})
    add_removed_name(index)
    env.install("torch", "text", "web")
    index.close()
    first, link_error, failed_import, hint = env.causes().splitlines()
    assert first.startswith(f"{env.folder} is broken: Python {sys.version.split()[0]}, x86_64")
    assert first.endswith("4 packages, torch 2.13.0+cpu for cpu")
    assert "`text==1` needs c10::old, which `torch==2.13.0+cpu` lacks" in link_error
    assert failed_import.endswith("cannot import name 'quote' from 'toolkit'  (web 1, toolkit 3)")
    assert hint.startswith(f"hint: `lockmatrix fix --python {env.folder}`")
    assert project.snapshot() == {}


def test_a_sound_environment_passes_by_any_of_its_names(project, index, env, monkeypatch):
    add_module(index, "app 1", "import helper", "helper[fast]")
    add_module(index, "helper 1", "", "app", 'speed; extra == "fast"', 'gone; extra == "x"')
    add_module(index, "speed 1")
    env.install("app")
    for name in (env.python, env.folder, "../env"):
        assert f"{name} works" in project.run("verify", "--python", name, expect=0).out
    monkeypatch.setenv("PATH", str(env.python.parent))
    project.run("verify", "--python", "python", expect=0)
    env.uninstall("speed")
    assert "`helper==1` needs `speed`, and it is not installed" in env.causes()


def test_a_large_environment_gets_no_bytecode_either(index, env):
    add_module(index, "big 1", "from . import m1", files={f"big/m{n}.py": "" for n in range(600)})
    assert "big loads" in env.install("big").run("verify", expect=0).out


def test_a_folder_comes_before_a_program_of_its_name(project, index, env):
    UsersEnvironment(project, project.root / "env")
    assert "env works" in project.run("verify", "--python", "env", expect=0).out


def test_what_is_no_environment_is_refused_with_the_cause(project, env):
    assert "has no bin/python" in project.run("verify", "--python", ".", expect=2).err
    env.python.unlink()
    env.python.symlink_to("/gone/python")
    for each in env.python.parent.glob("python3*"):
        each.unlink()
    assert "links to /gone/python, which is gone" in env.run("verify", expect=2).err


def test_packages_that_need_only_each_other_are_imported(index, env):
    add_module(index, "egg 1", "raise ImportError('cracked')", "hen")
    add_module(index, "hen 1", "", "egg")
    assert "cracked" in env.install("egg").causes()


def test_what_pip_was_asked_for_is_imported_though_another_needs_it(index, env):
    add_module(index, "table 1", "raise ImportError('wobbly')")
    add_module(index, "plots 1", "", "table")
    assert "not shown: table" in env.install("plots", "table").run("verify", expect=0).out
    env.installed_by("pip")
    assert "wobbly" in env.causes()


def test_a_mere_dependency_fails_if_an_interface_has_changed(index, env):
    add_module(index, "table 1", "raise ValueError('numpy.dtype size changed')")
    add_module(index, "plots 1", "", "table")
    assert "`import table` raised ValueError" in env.install("plots").causes()


def test_a_library_that_is_cut_short_is_lost_and_one_that_is_stripped_is_not(index, env):
    whole = library()
    add_native(index, "fast 1", {"_C.so": whole})
    record = env.install("fast").site / "fast-1.dist-info/RECORD"
    record.write_text(record.read_text().replace("_C.so,,", f"_C.so,,{len(whole) + 99}"))
    assert env.failures() == []
    (env.site / "fast/_C.so").write_bytes(whole[:2000])
    assert "`fast==1` has lost fast/_C.so" in env.causes()


def test_an_absent_module_fails_where_it_is_sure_to_be_imported(project, env):
    project.write("src/app/__init__.py", "")
    project.write("src/app/export.py", "import absent")
    assert "warning: the project imports absent" in env.causes(expect=0)
    project.write("src/app/__init__.py", "import absent")
    assert "src/app/__init__.py:1: `absent` is imported, and nothing" in env.causes()


def test_an_unmet_requirement_fails_unless_the_project_or_conda_means_it(project, index, env):
    index.add_versions("six", "1", "2")
    add_module(index, "old 1", "", "six<2")
    env.install("--no-deps", "old", "six")
    assert "`old==1` needs `six<2`, and `six==2` is installed  [unmet-requirement]" in env.causes()
    env.installed_by("conda", "old")
    assert env.failures() == ["check: unmet-requirement"]
    env.installed_by("conda")
    assert env.failures() == []
    env.installed_by("uv")
    overrides = '[tool.uv]\noverride-dependencies = ["six==2"]'
    table = '[project]\nname = "x"\nversion = "1"\ndependencies = ["old"]'
    project.write("pyproject.toml", f"{table}\n{overrides}")
    env.uv("lock", "--directory", project.root)
    assert env.failures() == []


def test_a_variant_or_a_vendors_build_meets_a_requirement(index, env):
    add_module(index, "vision 1", "", "opencv-python", "torch>=2.13")
    add_module(index, "opencv-python-headless 4")
    add_torch(index, "2.13.0a0+8145d.nv26.6")
    env.install("--no-deps", "vision", "opencv-python-headless", "torch==2.13.0a0+8145d.nv26.6")
    assert env.failures() == []


def test_files_with_two_owners_and_files_that_are_lost_fail(index, env):
    for name in ("runtime", "runtime-gpu"):
        index.add(f"{name} 1", files={"runtime/__init__.py": "", "runtime/core.py": f"# {name}"})
    env.install("runtime-gpu").install("runtime")
    assert "`runtime==1` and `runtime-gpu==1` install different files" in env.causes()
    env.uninstall("runtime")
    assert "`runtime-gpu==1` has lost runtime/__init__.py, runtime/core.py" in env.causes()


def test_an_image_may_be_trimmed_of_tests(index, env):
    add_module(index, "lib 1", files={"lib/tests/test_all.py": "pass", "lib/notes.txt": "x"})
    shutil.rmtree(env.install("lib").site / "lib/tests")
    (env.site / "lib/notes.txt").unlink()
    assert env.failures() == []


def test_mixed_builds_go_by_labels_and_by_what_is_linked(index, env):
    add_native_torch(index, "2.13.0+cpu")
    add_native(index, "torchvision 1", {"_C.so": library("libc10.so")})
    add_native(index, "torchvision 2", {"_C.so": library("libc10.so libcudart.so.99")})
    assert env.install("torch", "torchvision==1").failures() == []
    assert "`torchvision==2` is a cuda build" in env.install("torchvision==2").causes()


def test_the_systems_libraries_count_where_the_loader_finds_them(index, env, tmp_path, monkeypatch):
    add_native(index, "kernels 1", {"_C.so": library("libcudart.so.99", "cudaNew")})
    assert "neither the environment nor the system supplies" in env.install("kernels").causes()
    runtime = tmp_path / "cuda/libcudart.so.99"
    runtime.parent.mkdir()
    runtime.write_bytes(library(defines="cudaOld"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(runtime.parent))
    assert f"needs cudaNew, which {runtime} lacks" in env.causes()
    runtime.write_bytes(library(defines="cudaOld cudaNew"))
    assert env.failures() == []


def test_conda_keeps_torchs_libraries_beside_its_packages(index, env):
    above = "$ORIGIN/../../.."
    add_native(index, "torch 2.13.0", {"_C.so": library("libtorch_cpu.so", rpath=above)})
    add_native(index, "text 1", {"_C.so": library("libtorch_cpu.so", OLD, rpath=above)})
    env.install("torch", "text").installed_by("conda")
    (env.folder / "lib/libtorch_cpu.so").write_bytes(library(defines=OLD))
    assert env.failures() == []
    (env.folder / "lib/libtorch_cpu.so").write_bytes(library(defines=f"{NEW} longer"))
    assert env.failures() == ["binaries"]


def test_a_system_library_that_is_absent_fails_and_is_named(index, env):
    add_native(index, "camera 1", {"_C.so": library("libGone.so.1"), "__init__.py": LOADS})
    assert "libGone.so.1: cannot open shared object file" in env.install("camera").causes()


def test_the_library_path_is_blamed_only_if_it_is_the_cause(index, env, tmp_path, monkeypatch):
    files = {"_C.so": library("libjit.so.1", "jit_link", rpath="$ORIGIN"), "__init__.py": LOADS}
    add_native(index, "sparse 1", files | {"libjit.so.1": library(defines="jit_link")})
    add_removed_name(index)
    (tmp_path / "libjit.so.1").write_bytes(library(defines="jit_link"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert env.install("sparse", "web").failures() == ["imports"]
    (tmp_path / "libjit.so.1").write_bytes(library())
    causes = env.causes()
    assert f"LD_LIBRARY_PATH puts libjit.so.1 in {tmp_path} before what `sparse`" in causes
    assert "lockmatrix fix" not in causes
    assert f"take {tmp_path} out of LD_LIBRARY_PATH" in env.run("fix", expect=1).out


def test_python_sees_what_it_sees_for_its_user(project, index, env, tmp_path, monkeypatch):
    add_removed_name(index)
    env.install("web", "toolkit==2")
    write_files(tmp_path / "stray", {"toolkit.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "stray"))
    assert f"PYTHONPATH puts {tmp_path / 'stray'} before" in env.causes()


def test_an_editable_install_is_read_in_its_source(project, index, env, tmp_path):
    add_native_torch(index, "2.13.0+cpu", defines=NEW)
    source, info = tmp_path / "source", "engine-1.dist-info"
    write_files(source, {"engine/__init__.py": ""})
    notes = {
        "engine.pth": str(source),
        f"{info}/METADATA": "Name: engine\nVersion: 1\n",
        f"{info}/RECORD": "engine.pth,,\n",
        f"{info}/direct_url.json": f'{{"url": "{source.as_uri()}", "dir_info": {{"editable": 1}}}}',
    }
    write_files(env.install("torch").site, notes)
    assert "engine loads" in env.run("verify", expect=0).out
    assert [path.name for path in source.rglob("*.*")] == ["__init__.py"]
    (source / "engine/_C.so").write_bytes(library(uses=OLD))
    assert "`engine==1` needs c10::old" in env.causes()
    shutil.rmtree(source)
    assert f"`engine==1` has lost its source, {source}" in env.causes()


def test_the_project_in_the_current_folder_is_read_if_there_is_one(project, index, env):
    add_removed_name(index)
    project.write("scrap.py", "from toolkit import quote\nimport absent")
    assert env.install("toolkit").failures() == []
    project.write("requirements.txt", "toolkit")
    run = env.run("verify", expect=1)
    assert "  - scrap.py:1: `from toolkit import quote` raised" in run.out
    assert "warning: the project imports absent, which nothing here provides" in run.out


def test_strangers_that_fail_only_together_are_a_warning(project, index, env):
    add_module(index, "qt5 1")
    add_module(index, "qt6 1", "import sys; assert 'qt5' not in sys.modules, 'one Qt only'")
    assert "one Qt only" in env.install("qt5", "qt6").run("verify", expect=0).out
    project.write("main.py", "import qt5, qt6")
    assert env.failures() == ["imports"]


def diagnosis_on(machine, project, env, tmp_path):
    whole = Project(project.root, ())
    verifier = Verifier(Session(project.root), whole, machine=machine)
    interpreter = find_interpreter(str(env.folder), project.root)
    files = read_project_files(whole, verifier.session.progress)
    return Diagnosis(verifier, files, target_for(interpreter, whole), interpreter, tmp_path)


@pytest.mark.parametrize(
    ("driver", "gpus", "error"),
    [
        ("580.1", "9.0", None),
        ("580.1", "3.5 8.6", None),
        ("550.1", "9.0", "which needs driver 580, and this machine has 550"),
        ("580.1", "12.0", "`torch==2.13.0` has no code for sm120"),
    ],
)
def test_the_driver_and_gpu_are_held_against_torch(
    project, index, env, tmp_path, driver, gpus, error
):
    add_native_torch(index, "2.13.0")
    env.install("torch")
    files = {"sys/module/nvidia/version": driver, "dev/nvidiactl": "", "dev/nvidia0": ""}
    smi = f"#!/bin/sh\nprintf '%s\\n' {gpus}"
    write_files(tmp_path / "machine", files | {"usr/bin/nvidia-smi": smi})
    (tmp_path / "machine/usr/bin/nvidia-smi").chmod(0o755)
    result = diagnosis_on(tmp_path / "machine", project, env, tmp_path).probed(("binaries",))
    assert (error in result.failures[0].detail) if error else not result.failures


SEEING = """
import types
from . import version
gpu = types.SimpleNamespace(name="Brand New", major=12, minor=0)
cuda = types.SimpleNamespace(
    is_available=lambda: True, device_count=lambda: 1, get_device_properties=lambda number: gpu
)
"""


def test_an_installed_torch_is_asked_for_its_gpus(project, index, env, tmp_path):
    add_native_torch(index, "2.13.0")
    env.install("torch")
    [package] = env.folder.glob("lib/*/site-packages/torch")
    write_files(package, {"__init__.py": SEEING, "version.py": "cuda = '13.0'\nhip = None"})
    write_files(tmp_path / "machine", {"dev/nvidiactl": ""})  # in which we would see none

    diagnosis = diagnosis_on(tmp_path / "machine", project, env, tmp_path)

    assert diagnosis.state.target.archs == ("sm120",)
    assert diagnosis.probed(("binaries",)).failures[0].detail.count("has no code for sm120")


def test_a_package_whose_metadata_is_lost_is_still_seen(index, env):
    add_module(index, "lib 1")
    (env.install("lib").site / "lib-1.dist-info/METADATA").write_text("")
    assert "`lib==1` has lost lib-1.dist-info/METADATA" in env.causes()


def test_a_package_that_waits_for_settings_or_an_extra_is_not_shown(index, env):
    add_module(index, "plugin 1", "raise RuntimeError('settings are not configured')")
    index.add(
        "cloud-store 1",
        files={"cloud/store/__init__.py": "", "cloud/rpc/__init__.py": "import grpc"},
    )
    assert "not shown: " in env.install("plugin", "cloud-store").run("verify", expect=0).out


def test_the_program_that_bears_a_packages_name_has_to_load(index, env):
    files = {"server-1.dist-info/entry_points.txt": "[console_scripts]\nserver = server.cli:main\n"}
    add_module(index, "server 1", files=files | {"server/cli.py": "import pkg_resources"})
    assert "No module named 'pkg_resources'" in env.install("server").causes()


def test_a_torch_that_cannot_use_the_installed_numpy_fails(index, env):
    add_module(index, "numpy 2")
    code = "class empty:\n    def __init__(self, n): pass\n    def numpy(self):\n"
    add_module(index, "torch 2.2.2", f"{code}        raise RuntimeError('Numpy is not available')")
    assert "Numpy is not available" in env.install("torch", "numpy").causes()
