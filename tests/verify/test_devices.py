"""The first run on a machine that has a GPU. The machines are described, and torch is tiny."""

import json
import os
import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.native import add_native, add_native_torch, bundle, fatbin, library, needs_gcc
from support.probing import write_files
from support.torches import keep_only

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state
from lockmatrix.model.origins import Strategy
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.probes import device
from lockmatrix.system.files import Files
from lockmatrix.verify.hardware import gpu_architectures, hiding_variables
from lockmatrix.verify.options import VerifyOptions
from lockmatrix.verify.verifier import Verifier

pytestmark = needs_gcc
#: Like a GPU in exclusive-process mode, it refuses a second process.
TORCH = """
import fcntl, os, time, types
from . import version
__version__, float32, int32 = "2.13.0", 0, 0
if os.environ.get("CUDA_VISIBLE_DEVICES") != "-1":
    context = open(__file__)
    fcntl.flock(context, fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(0.1)
class Matrix(list):
    T = property(lambda self: self)
    def reshape(self, rows, width):
        return Matrix(self[start : start + width] for start in range(0, len(self), width))
    def __matmul__(self, other):
        return Matrix([sum(map(int.__mul__, a, b)) for b in other] for a in self)
    def tolist(self):
        return list(self)
arange = lambda count, **options: Matrix(range(count))
zeros = lambda count, **options: [0] * count
cuda = types.SimpleNamespace(is_available=lambda: True, get_device_name=lambda device: "H100")
"""
TRITON = """
import os
def launch(out, count):
    if fault := os.environ.get("TRITON_FAULT"):
        raise PermissionError(13, fault) if "cache" in fault else RuntimeError(fault)
    out[:] = range(count)
def jit(kernel):
    return {(1,): launch}
"""
SEES = "import os; print(os.environ['LOCKMATRIX_DEVICE'], os.environ.get('CUDA_VISIBLE_DEVICES'))"
CONFIG = f"""
[optional-imports]
six = {{ modules = ["torch"], lazy = true }}
[commands]
sees = {json.dumps(["python", "-c", SEES])}
"""


def add_gpu_torch(index, version, code):
    files = {
        "__init__.py": TORCH,
        "version.py": "cuda = '13.0'\nhip = None\n",
        "lib/libtorch_cuda.so": library(nvidia=fatbin(code)),
    }
    add_native(index, f"torch {version}", files, "triton")


@pytest.fixture(autouse=True)
def published(index, vendor, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "CC"):
        monkeypatch.delenv(name, raising=False)
    index.add("triton 3.8", files={"triton/__init__.py": TRITON, "triton/language.py": ""})
    add_gpu_torch(index, "2.13.0", "sm80 sm90")
    add_native_torch(vendor, "2.13.0+cpu")


@pytest.fixture
def nvidia(tmp_path):
    def machine(*capabilities):
        smi = f"#!/bin/sh\nprintf '%s\\n' {' '.join(capabilities)}\n"
        files = {"usr/bin/nvidia-smi": smi, "dev/nvidiactl": "", "dev/nvidia0": ""}
        write_files(tmp_path / "machine", files)
        (tmp_path / "machine/usr/bin/nvidia-smi").chmod(0o755)
        return tmp_path / "machine"

    return machine


@pytest.fixture
def gfx1032(tmp_path):
    properties = "vendor_id 4098\nsimd_count 64\ngfx_target_version 100302\ndrm_render_minor 128"
    files = {"sys/class/kfd/kfd/topology/nodes/1/properties": properties}
    write_files(tmp_path / "machine", files | {"dev/kfd": "", "dev/dri/renderD128": ""})
    return tmp_path / "machine"


@pytest.fixture
def cuda(project):
    project.configure(CONFIG, cuda="torch")
    project.lock()
    return project


def verifier_on(machine, project, **options):
    loaded = load_project(project.root)
    session = Session(loaded.root, nullcontext)
    state = locked_state(Files(loaded.root), loaded.targets[0])
    return Verifier(session, loaded, VerifyOptions(**options), machine), state


def verify_on(machine, project, tried=(), **options):
    verifier, state = verifier_on(machine, project, **options)
    return verifier.attempt([state], tried)[0]


def probes(result):
    return {probe.name: probe for probe in result.probes}


def environments(project):
    return sorted(path.name for path in project.root.glob(".lockmatrix/envs/*"))


def test_the_probes_pass_on_a_gpu_that_admits_one_process(cuda, nvidia):
    result = verify_on(nvidia("9.0"), cuda)
    assert (result.status, result.evidence, result.device) == ("passed", "device", "H100"), result
    assert probes(result)["optional-import"].facts["device_name"] == "H100"
    assert probes(result)["sees"].detail == "cuda None"


@pytest.mark.parametrize("kind", ["cpu-torch", "real"])
def test_stand_in_ignores_the_gpu_and_hides_it(project, nvidia, kind):
    project.configure(f'stand-in = "{kind}"\n{CONFIG}', cuda="torch")
    project.lock()
    result = verify_on(nvidia("9.0"), project, stand_in=True)
    assert (result.status, result.evidence, result.device) == ("passed", "stand-in", None)
    assert probes(result)["sees"].detail == "cpu -1"


def test_stand_in_cannot_go_with_a_required_device(cuda):
    assert "not allowed with" in cuda.run("verify", "--stand-in", "--require-device", expect=2).err


@pytest.mark.parametrize("asked", [(), ("imports",)])
def test_a_gpu_that_torch_has_no_code_for_gets_a_stand_in(cuda, nvidia, asked):
    result = verify_on(nvidia("6.1"), cuda, probes=asked)
    assert (result.status, result.evidence) == ("passed", "stand-in")
    assert result.note == (
        "a stand-in ran: the lock's torch has no code for this machine's GPU, which is sm61; "
        "it has sm80, sm90"
    )
    assert environments(cuda) == ["cuda+stand-in"]


def test_such_a_gpu_is_no_required_device(cuda, nvidia):
    result = verify_on(nvidia("6.1"), cuda, require_device=True)
    assert (result.status, result.evidence) == ("incomplete", "resolved")
    assert result.note.startswith("nothing ran: the lock's torch has no code")
    assert environments(cuda) == []


def test_a_trial_that_loses_the_gpu_does_not_pass_as_a_stand_in(cuda, index, nvidia):
    add_gpu_torch(index, "2.14.0", "sm100")
    tried = [Demand.constraint("torch", "==2.14.0", Strategy.HOLD)]
    verify_on(nvidia("9.0"), cuda, tried, probes=("imports",))
    assert environments(cuda) == ["cuda+trial"]


def test_of_a_provided_torch_only_the_kernels_are_read(project, vendor, gfx1032, monkeypatch):
    files = {"lib/libtorch_hip.so": library(amd=bundle("gfx1030")), "lib/libbig.so": b"damaged"}
    add_native(vendor, "torch 2.13.0+rocm7.2", files)
    keep_only(vendor, "rocm7.2")
    project.configure('torch = { provided = "2.13.0", index = "rocm7.2" }', rocm="torch")
    project.lock()
    result = verify_on(gfx1032, project, require_device=True)
    assert result.note.endswith("which is gfx1032; it has gfx1030")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert gpu_architectures("rocm", gfx1032) == []
    assert hiding_variables(gfx1032) == {"HIP_VISIBLE_DEVICES": "-1"}


@pytest.mark.parametrize(
    ("said", "archs"),
    [(["9.0", "12.0", "9.0"], ["sm120", "sm90"]), (["9.0", "N/A"], []), (["No", "devices"], [])],
)
def test_nvidias_architectures_count_only_if_all_are_known(nvidia, said, archs):
    assert gpu_architectures("cuda", nvidia(*said)) == archs


def test_a_missing_compiler_is_the_machines_fault(cuda, nvidia, monkeypatch):
    monkeypatch.setenv("TRITON_FAULT", "Failed to find C compiler")
    monkeypatch.setenv("CC", "no-such-cc")
    result = verify_on(nvidia("9.0"), cuda)
    assert (result.status, result.unavailable, result.evidence) == ("incomplete", True, "resolved")
    assert result.note == (
        "could not tell: to use the GPU, Triton needs a C compiler\n"
        "hint: install no-such-cc, or set CC"
    )
    verifier, state = verifier_on(nvidia("9.0"), cuda)
    with pytest.raises(UnavailableError, match="a C compiler"):  # so `refresh` holds nothing
        verifier.verify(state, is_trial=True)


def test_so_is_a_cache_that_cannot_be_written(cuda, nvidia, monkeypatch):
    monkeypatch.setenv("TRITON_FAULT", "no cache")
    monkeypatch.setenv("CC", "true")
    assert "set TRITON_CACHE_DIR" in verify_on(nvidia("9.0"), cuda).note


def test_a_triton_that_does_not_import_is_the_locks_fault(project, index, nvidia, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    index.add("triton 3.9", files={"triton/__init__.py": "raise ImportError('undefined symbol')"})
    project.configure(cuda="torch")
    project.lock()
    result = verify_on(nvidia("9.0"), project)
    assert (result.status, result.unavailable) == ("failed", False)
    assert "`import triton` alone raised" in probes(result)["imports"].detail


def test_missing_headers_are_exit_3(cuda, nvidia, monkeypatch):
    monkeypatch.setenv("TRITON_FAULT", "gcc returned non-zero exit status 1")
    cuda.write("cc", f"#!/bin/sh\nexec {shutil.which('gcc')} -nostdinc -E -x c -\n")
    (cuda.root / "cc").chmod(0o755)
    monkeypatch.setenv("CC", str(cuda.root / "cc"))
    machine = nvidia("9.0")
    monkeypatch.setattr("lockmatrix.cli.verify.Verifier", lambda *each: Verifier(*each, machine))
    cuda.run("sync", "--env", "image", expect=0)
    for arguments in ((), ("--python", "image/bin/python")):
        assert "Triton needs `Python.h`" in cuda.run("verify", *arguments, expect=3).out


def test_any_other_fault_of_the_trivial_kernel_is_one_failure(cuda, nvidia, monkeypatch):
    monkeypatch.setenv("TRITON_FAULT", "device kernel image is invalid")
    monkeypatch.setenv("CC", "true")
    found = probes(verify_on(nvidia("9.0"), cuda))
    assert found["imports"].detail.startswith("a trivial Triton kernel fails on cuda: RuntimeError")
    assert (found["imports"].status, found["optional-import"].status) == ("failed", "skipped")


def test_a_command_is_found_in_the_environment_by_windows_suffixes(project, index, monkeypatch):
    index.add("six 1")
    project.configure('[commands]\ntool = ["tool"]', cpu="six")
    project.lock()
    project.run("sync", expect=0)
    for file, word in [(".lockmatrix/envs/cpu/bin/tool.EXE", "ours"), ("elsewhere/tool", "theirs")]:
        project.write(file, f"#!{sys.executable}\nprint({word!r})")
        (project.root / file).chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.root / 'elsewhere'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PATHEXT", ".COM;.EXE")
    assert "pass  tool  ours" in project.run("verify", "--probe=tool", expect=0).out


def test_bisect_blames_the_torch_that_has_lost_the_gpu(cuda, index, nvidia, monkeypatch):
    cuda.commit()
    broken = {"__init__.py": "raise OSError('no kernel image')", "version.py": "cuda = '13.0'"}
    kernels = {"lib/libtorch_cuda.so": library(nvidia=fatbin("sm100"))}
    add_native(index, "torch 2.14.0", broken | kernels, "triton")
    cuda.lock("--upgrade")
    machine = nvidia("9.0")
    monkeypatch.setattr(
        "lockmatrix.cli.search_options.Verifier", lambda *each: Verifier(*each, machine)
    )
    said = cuda.run("bisect", "--require-device", "--probe=imports", expect=1).out
    assert "torch 2.13.0 -> 2.14.0 breaks imports on cuda" in said


def test_on_windows_a_required_gpu_is_for_torch_to_prove(cuda, tmp_path, monkeypatch):
    monkeypatch.setattr(Platform, "runs_here", lambda self: True)
    for is_required, name in [(True, "GPU"), (False, None)]:
        verifier, state = verifier_on(tmp_path, cuda, require_device=is_required)
        target = replace(state.target, platform=Platform.parse("windows", "3.12"))
        assert verifier.device_for(target) == name


def test_intels_triton_needs_the_headers_of_level_zero(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "gcc")
    monkeypatch.setenv("ZE_PATH", str(tmp_path))
    monkeypatch.setattr(device, "prove", lambda name: "Arc")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: SimpleNamespace(origin=name))
    control = SimpleNamespace(launch_control=lambda name: 1 / 0)
    monkeypatch.setitem(sys.modules, "lockmatrix.stack.probes._control", control)
    request = SimpleNamespace(device="xpu")

    outcome = device.run(request)

    assert (outcome.status, "ze_api.h" in outcome.detail) == ("skipped", True)
    assert "libze-dev" in outcome.facts["hint"]
    write_files(tmp_path, {"include/level_zero/ze_api.h": ""})
    assert device.run(request).status == "failed"
