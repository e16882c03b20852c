"""`imports` imports what the project uses, and a stand-in may be the lock's own torch."""

import sys

import pytest
from support.building import write_package
from support.native import add_native, add_native_torch, library, needs_gcc
from support.torches import add_torch, installed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")

LOADS_RUNTIME = """
import ctypes, glob, os
for path in glob.glob(os.path.dirname(__file__) + "/../nvidia_*/libcudart.so.13"):
    ctypes.CDLL(path)
ctypes.CDLL(os.path.dirname(__file__) + "/_C.so")
"""
LAZY_MODELS = """
def __dir__():
    return ["LlamaForCausalLM"]
def __getattr__(name):
    from kernels import LayerRepository
    return LayerRepository
"""


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


def verify(project, config="", *, expect, **inputs):
    project.configure(config, **inputs)
    project.lock()
    [result] = project.run("verify", "--format=json", expect=expect).json["targets"]
    return {probe["name"]: probe["detail"] for probe in result["probes"]} | result


def test_what_an_input_names_is_imported_and_its_dependencies_are_not(project, index):
    index.add("pillow 1", "unused", files={"PIL/__init__.py": "import gone"})
    index.add("unused 1", files={"unused/__init__.py": "1 / 0"})
    detail = verify(project, cpu="pillow", expect=1)["imports"]
    assert detail.startswith(
        "`import PIL` alone raised ModuleNotFoundError: No module named 'gone'\n"
    )

    skip = '[engine]\nskip-imports = { Pillow = "needs a display" }'
    detail = verify(project, skip, cpu="pillow", expect=0)["imports"]
    assert detail.splitlines()[0].endswith("not shown: Pillow")
    assert "needs a display" in detail


@pytest.mark.parametrize("folder", ["myengine", "src/myengine"])
def test_the_projects_own_modules_are_imported_from_its_tree(project, index, folder):
    index.add("six 1")
    project.write(f"{folder}/__init__.py", "")
    project.write(f"{folder}/server.py", "from six import moves")
    result = verify(project, '[engine]\nimports = ["myengine.server"]', cpu="six", expect=1)
    assert result["imports"].startswith("`import myengine.server` alone raised ImportError")


def test_a_local_package_is_imported(project):
    write_package(project, "plugin", "plugin", "raise RuntimeError('broken')")
    assert "`import plugin` alone raised" in verify(project, cpu="./plugin", expect=1)["imports"]


def test_a_model_class_is_loaded_with_no_xgrammar_in_the_lock(project, index, vendor):
    add_torch(vendor, "2.13.0+cpu")
    index.add(
        "transformers 5.6.0", "kernels", "torch", files={"transformers/__init__.py": LAZY_MODELS}
    )
    index.add("kernels 0.12", files={"kernels/__init__.py": "class LayerRepository: pass"})
    index.add("kernels 0.15.2")
    config = 'torch.index = "cpu"'

    detail = verify(project, config, cpu="transformers", expect=1)["imports"]
    assert detail.startswith("`from transformers import LlamaForCausalLM` alone raised ImportError")

    detail = verify(project, config, cpu="transformers\nkernels<0.15", expect=0)["imports"]
    assert detail.endswith("so does a transformers model")


def test_refresh_holds_a_release_that_no_longer_imports_beside_one_that_never_did(project, index):
    index.add("broken 1", files={"broken/__init__.py": "1 / 0"})
    index.add("six 1")
    project.configure(cpu="broken\nsix")
    project.lock()
    index.add("six 2", files={"six/__init__.py": "import gone"})
    [held] = project.run("refresh", "--format=json", expect=1).json["held"]
    assert (held["packages"], held["probe"]) == (["six"], "imports")


@needs_gcc
def test_a_command_that_needs_the_runtime_passes_on_the_real_torch(project, index, vendor):
    # No machine has this release, so that none can hide that it is missing.
    runtime = {
        "libcudart.so.13": library(soname="libcudart.so.13.99"),
        "libcudart.so.13.99": library(),
    }
    add_native_torch(index, "2.13.0")
    add_native_torch(vendor, "2.13.0+cpu")
    add_native(index, "nvidia-cuda-runtime 13.1", runtime)
    files = {"__init__.py": LOADS_RUNTIME, "_C.so": library("libcudart.so.13.99")}
    add_native(index, "engine 1", files, "torch")
    config = '[commands]\nsmoke = ["python", "-c", "import engine"]'

    swapped = verify(project, config, cuda="engine", expect=1)
    assert 'hint: it needs the GPU\'s libcudart.so.13.99; `stand-in = "real"`' in swapped["smoke"]
    assert swapped["imports"].splitlines()[0].endswith("not shown: engine")

    real = verify(project, f'stand-in = "real"\n{config}', cuda="engine", expect=0)
    assert (real["status"], real["evidence"]) == ("passed", "stand-in")
    assert real["imports"].endswith("torch is a cuda build; torch loads; engine loads")
    assert "nvidia-cuda-runtime" in installed(project.root / ".lockmatrix/envs/cuda")


def test_a_package_that_the_stand_in_leaves_out_is_not_shown(project, index):
    index.add("nvidia-cutlass-dsl 1", files={"cutlass/__init__.py": ""})
    index.add("quack 1", "nvidia-cutlass-dsl", files={"quack/__init__.py": "import cutlass"})
    detail = verify(project, cuda="quack\nnvidia-cutlass-dsl", expect=0)["imports"]
    assert detail.splitlines()[0].endswith("not shown: nvidia-cutlass-dsl, quack")


def test_the_source_is_read_with_no_configuration_and_its_tests_are_not(project, index):
    index.add("six 1")
    for file in (
        "tests/fixtures/a.py",
        "docs/conf.py",
        "examples/b.py",
        "app/test_c.py",
        "other/d.py",
    ):
        project.write(file, "import six.gone")
    project.write("other/pyproject.toml", "")
    project.write("app/__init__.py", "import six")
    result = verify(project, cpu="six", expect=0)
    assert "warning: other/d.py:1: " in result["imports"]
    assert result["imports"].count("warning: ") == 1

    project.write("app/docs/__init__.py", "import six.gone")
    assert "app/docs/__init__.py:1: " in verify(project, cpu="six", expect=1)["imports"]
    project.write("app/docs/__init__.py", "")

    project.write("app/__init__.py", "\nfrom six.moves import urllib")
    run = project.run("verify", "--format=github", expect=1)
    assert "::error file=app/__init__.py,line=2," in run.out
    assert verify(project, cpu="six", expect=1)["lock"] != result["lock"]


def test_a_slow_import_shows_progress(project, index):
    index.add("slow 1", files={"slow/__init__.py": "import time; time.monotonic = lambda: 1e12"})
    index.add("then 1")
    project.configure(cpu="slow\nthen")
    project.lock()
    assert "cpu: imports: loading then (2 of " in project.run("verify", expect=0).err
