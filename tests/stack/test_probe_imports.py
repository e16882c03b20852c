from importlib import metadata

import pytest
from support.probing import Environment, summary, write_files

from lockmatrix.stack.lacks import what_is_lacking
from lockmatrix.stack.protocol import Request

SEGFAULT = "import ctypes; ctypes.string_at(0)"
BUILDS = {
    "cpu": "cuda = hip = xpu = None",
    "cuda": "cuda = '13.0'; hip = xpu = None",
    "rocm": "hip = '7.2'; cuda = xpu = None",
    "xpu": "xpu = '20250301'; cuda = hip = None",
}


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "env")


def add_natives(env, **sources):
    for module in ("torch", "tvm_ffi", "triton", "xgrammar"):
        name = "apache-tvm-ffi" if module == "tvm_ffi" else module
        env.add(name, "1.0", {f"{module}/__init__.py": sources.get(module, "")})


@pytest.mark.slow  # `.ci/run` shows the same, by verifying our own lock
@pytest.mark.needs("xgrammar")
def test_the_real_stack_passes(tmp_path):
    pins = {name: metadata.version(name) for name in ("torch", "xgrammar", "transformers")}
    outcome = Environment(tmp_path, stack=True).probe("imports", accelerator=_own_accelerator())
    assert outcome.status == "passed", outcome.detail
    assert "load alone and together" in outcome.detail
    assert pins.items() <= outcome.facts["versions"].items()


def _own_accelerator():
    from torch import version

    return "rocm" if version.hip else "cuda" if version.cuda else "xpu" if version.xpu else "cpu"


@pytest.mark.needs("xgrammar")
@pytest.mark.downloads
@pytest.mark.slow
def test_pydantic_1_breaks_xgrammar(tmp_path):
    env = Environment(tmp_path, stack=True)
    env.install("pydantic==1.10.22")
    outcome = env.probe("imports", accelerator=_own_accelerator())
    assert outcome.status == "failed"
    assert summary(outcome).startswith("`import xgrammar` alone raised")
    assert "pydantic" in outcome.detail


def test_a_project_without_the_stack_passes(env):
    env.add("Zope.Interface", "7.0")
    (env.site_packages / "half_installed-1.0.dist-info").mkdir()
    (env.site_packages / "triton").mkdir()
    outcome = env.probe("imports")
    assert outcome.status == "passed"
    assert outcome.detail == "no native package to load"
    assert outcome.facts["installed"]["zope-interface"] == "7.0"
    assert outcome.facts["versions"] == {}


@pytest.mark.parametrize(
    ("build", "accelerator", "stand_in", "status"),
    [
        ("cpu", "cpu", False, "passed"),
        ("cuda", "cuda", False, "passed"),
        ("rocm", "rocm", False, "passed"),
        ("xpu", "xpu", False, "passed"),
        ("cpu", "rocm", True, "passed"),
        ("rocm", "rocm", True, "passed"),
        ("cpu", "cuda", False, "failed"),
        ("cuda", "cpu", False, "failed"),
        ("cuda", "rocm", False, "failed"),
        ("cuda", "xpu", True, "failed"),
    ],
)
def test_torch_must_be_the_targets_build(env, build, accelerator, stand_in, status):
    env.add("torch", "2.13.0", {"torch/__init__.py": "", "torch/version.py": BUILDS[build]})
    outcome = env.probe("imports", accelerator=accelerator, stand_in=stand_in)
    assert outcome.status == status
    assert f"torch is a {build} build" in summary(outcome)


@pytest.mark.parametrize("shim", [False, True])
def test_a_vendors_triton_is_enough(env, shim):
    env.add("triton-xpu", "3.8.0", {"triton/__init__.py": ""})
    env.add("tritonclient", "2.60.0", {"tritonclient/__init__.py": ""})
    if shim:
        env.add("triton", "3.8.0+xpu")
    outcome = env.probe("imports")
    assert outcome.status == "passed"
    assert outcome.facts["triton_providers"] == ["triton-xpu"]
    assert outcome.facts["versions"] == {"triton": "3.8.0"}


@pytest.mark.parametrize("vendors", ["pytorch-triton-rocm", "triton-xpu", "triton-unheard-of"])
def test_two_tritons_fail(env, vendors):
    for name in (vendors, "triton"):
        env.add(name, "3.8.0", {"triton/__init__.py": ""})
    outcome = env.probe("imports")
    assert outcome.status == "failed"
    assert f"{vendors} 3.8.0" in summary(outcome)
    assert "overwrite each other" in summary(outcome)


def test_a_distribution_whose_files_are_gone_fails(env):
    env.add("triton-rocm", "3.8.0")
    assert "No module named 'triton'" in summary(env.probe("imports"))


def test_a_crash_is_blamed_on_the_package_before_its_dependants(env):
    add_natives(env, tvm_ffi=SEGFAULT, xgrammar="import tvm_ffi")
    outcome = env.probe("imports")
    assert outcome.status == "failed"
    assert summary(outcome) == "`import tvm_ffi` alone died with SIGSEGV (and 1 more)"


@pytest.mark.parametrize(("first", "second"), [("torch", "triton"), ("triton", "torch")])
def test_a_crash_only_after_another_names_both(env, first, second):
    add_natives(env, **{second: f"import sys\nif {first!r} in sys.modules: {SEGFAULT}"})
    outcome = env.probe("imports")
    assert outcome.status == "failed"
    assert summary(outcome) == f"`import {second}` after {first} died with SIGSEGV"


def test_a_crash_that_company_hides_is_found(env):
    add_natives(
        env,
        tvm_ffi=f"import sys\nif not {{'torch', 'triton'}} & set(sys.modules): {SEGFAULT}",
        xgrammar="import torch, tvm_ffi",
    )
    assert summary(env.probe("imports")) == "`import tvm_ffi` alone died with SIGSEGV"


def test_a_crash_at_exit_is_found(env):
    add_natives(env, tvm_ffi="import atexit, os; atexit.register(os.abort)")
    assert summary(env.probe("imports")) == (
        "`import tvm_ffi` alone succeeded, but at exit Python died with SIGABRT"
    )


def test_leaving_quietly_is_not_loading(env):
    add_natives(env, triton="import os; os._exit(0)")
    assert summary(env.probe("imports")) == "`import triton` alone exited with status 0"


def test_packages_that_begin_with_each_other_share_a_child(env, tmp_path):
    log = tmp_path / "starts"
    add_natives(env, xgrammar="import tvm_ffi", tvm_ffi="import torch")
    write_files(env.site_packages, {"torch/__init__.py": f"open({str(log)!r}, 'a').write('.')"})
    assert env.probe("imports").status == "passed"
    assert log.read_text() == ".."


def add_modules(env, **sources):
    for name, source in sources.items():
        env.add(name, "1.0", {f"{name}/__init__.py": source})
    return list(sources)


@pytest.mark.parametrize(
    ("name", "files", "modules"),
    [
        ("pyyaml", "yaml/__init__.py yaml/a/__init__.py _yaml/__init__.py", ["yaml"]),
        ("six", "six.py", ["six"]),
        ("a", "a/__init__.py b/__init__.py tests/__init__.py stray.py a.libs/b.so", ["a", "b"]),
        ("a", "a/__init__.py third_party/c/__init__.py ../../bin/tool.py", ["a"]),
        (
            "protobuf",
            "google/protobuf/__init__.py google/_upb/_message.abi3.so",
            ["google.protobuf"],
        ),
        ("ns-a", "ns/a/__init__.py ns/script.py", ["ns.a"]),
        ("plain", "plain/core.py plain/_C.so", ["plain.core"]),
        ("types-six", "six-stubs/__init__.pyi", []),
    ],
)
def test_a_packages_modules_are_found_in_its_record(env, name, files, modules):
    env.add(name, "1.0", dict.fromkeys(files.split(), ""))
    assert env.probe("imports", packages=[name]).facts["imported"] == modules


def test_modules_behind_a_pth_file_are_found(env, tmp_path):
    write_files(tmp_path, {"source/editable/__init__.py": ""})
    env.add("acme-server", "1.0", {"_acme.pth": str(tmp_path / "source")})
    env.add("dsl", "1.0", {"dsl.pth": "dsl/packages", "dsl/packages/cutlass/__init__.py": ""})
    outcome = env.probe("imports", packages=["acme-server", "dsl"])
    assert outcome.facts["imported"] == ["editable", "cutlass"]


def test_sound_modules_are_imported_once_and_together(env, tmp_path):
    source = f"import os; print(os.getpid(), file=open({str(tmp_path / 'log')!r}, 'a'), flush=True)"
    names = add_modules(env, **dict.fromkeys("abcde", source))
    assert env.probe("imports", packages=names).detail == "5 other modules load"
    starts = (tmp_path / "log").read_text().split()
    assert (len(starts), len(set(starts))) == (5, 1)


def test_a_crash_among_many_is_traced_and_hides_no_other_fault(env):
    crash = f"import sys\nif 'b' in sys.modules: {SEGFAULT}"
    names = add_modules(env, a="", b="", c="", d="", e=crash, f="raise SystemExit('no')", g="")
    outcome = env.probe("imports", packages=names)
    assert "`import e` after b died with SIGSEGV" in outcome.detail
    assert "`import f` alone raised SystemExit: no" in outcome.detail
    assert outcome.facts["imported"] == list("abcdg")


def test_a_crash_at_exit_among_many_is_traced(env):
    names = add_modules(env, a="", b="import atexit, os; atexit.register(os.abort)", c="", d="")
    assert summary(env.probe("imports", packages=names)).startswith(
        "`import b` alone succeeded, but"
    )


def test_the_remains_of_a_failed_import_are_not_held_against_another(env):
    half = "import sys; sys.spoilt = 1; raise OSError('libGL.so.1: cannot open shared object file')"
    names = add_modules(env, a="", b=half, c="import sys; assert not hasattr(sys, 'spoilt')")
    outcome = env.probe("imports", packages=names)
    assert (outcome.status, outcome.facts["imported"]) == ("incomplete", ["a", "c"])
    assert outcome.facts["not_shown"] == {"b": "it needs the system library libGL.so.1"}


def missing(library):
    return f"ImportError: {library}: cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    ("error", "excused_on"),
    [
        (missing("libGL.so.1"), "device real swapped"),
        (missing("libcublas.so.12"), "device real swapped"),  # the image's
        ("OSError: PortAudio library not found", "device real swapped"),
        ("ModuleNotFoundError: No module named 'tkinter'", "device real swapped"),
        (
            "ImportError: /lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found",
            "device real swapped",
        ),
        ("ImportError: The 'enchant' C library was not found", "device real swapped"),
        (missing("libcuda.so.1"), "real swapped"),
        ("RuntimeError: No CUDA GPUs are available", "real swapped"),
        ("AssertionError: CUDA is not available", "real swapped"),
        ("RuntimeError: Found no NVIDIA driver on your system", "real swapped"),
        ("RuntimeError: 0 active drivers ([]). There should only be one.", "real swapped"),
        (
            "AttributeError: 'NoneType' has no 'split'\n    torch.version.cuda.split()",
            "swapped",
        ),
        ("TypeError: unexpected keyword 'version'\n    'cuda': Layer(version=1)", ""),
        ("AttributeError: module 'numba.cuda' has no attribute 'old'", ""),
        (missing("libcudart.so.12"), "swapped"),
        (missing("libtorch_cuda.so"), "swapped"),
        ("ImportError: /a/_C.so: undefined symbol: _ZN3c104cuda4syncEv", "swapped"),
        ("RuntimeError: torch and torchaudio have different CUDA versions", "swapped"),
        ("AttributeError: module 'torch.cuda' has no attribute 'old'", ""),
        ("ModuleNotFoundError: No module named 'importlib.nothing'", ""),
        (missing("libmlx.so"), ""),
        (missing("libc10.so"), ""),
        (missing("libjpeg-1a2b3c4d.so.62"), ""),
        (missing("libGL.so.1") + "\nOSError: undefined symbol: _ZN3c103oldEv", ""),
        ("ImportError: cannot import name 'cuda' from 'six'", ""),
        ("ModuleNotFoundError: No module named 'gpu_tools'", ""),
        ("ValueError: /envs/cuda+stand-in/a.py is too old", ""),
    ],
)
def test_only_what_the_machine_lacks_is_excused(error, excused_on):
    places = {"device": (False, False), "real": (True, False), "swapped": (True, True)}
    excused = []
    for place, (stand_in, is_swapped) in places.items():
        request = Request(
            "", stand_in=stand_in, is_swapped=is_swapped, system_libraries=["libcublas*"]
        )
        if what_is_lacking(error, request, "mlx.core"):
            excused.append(place)
    assert excused == excused_on.split()


@pytest.mark.needs("xgrammar")
@pytest.mark.slow
def test_a_real_transformers_whose_models_do_not_import_fails(tmp_path):
    env = Environment(tmp_path, stack=True)
    env.edit(
        "transformers", "transformers/modeling_utils.py", "\nimport torch\n", "\nimport gone\n"
    )
    outcome = env.probe(
        "imports", accelerator=_own_accelerator(), skip_imports={"xgrammar": "slow"}
    )
    assert summary(outcome).startswith("`from transformers import LlamaForCausalLM` alone raised")
    assert "No module named 'gone'" in outcome.detail


def test_a_side_module_may_need_an_extra_but_may_not_be_broken(env):
    files = {"a/__init__.py": "", "a_http/__init__.py": "import gevent", "b/__init__.py": "1 / 0"}
    env.add("a", "1.0", files)
    facts = env.probe("imports", packages=["a"]).facts
    assert (facts["imported"], list(facts["not_shown"]), facts["faults"]) == (
        ["a"],
        ["a_http"],
        ["b"],
    )
