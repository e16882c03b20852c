from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import Specifier
from support.probing import Environment, summary, write_files

from lockmatrix.stack.probes._installed import satisfies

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


@pytest.mark.needs("xgrammar")
def test_the_real_stack_passes(tmp_path):
    pins = {name: metadata.version(name) for name in ("torch", "xgrammar", "transformers")}
    outcome = Environment(tmp_path, stack=True).probe(
        "imports", pins=pins, accelerator=_own_accelerator()
    )
    assert outcome.status == "passed", outcome.detail
    assert "load alone and together" in outcome.detail
    assert pins.items() <= outcome.facts["versions"].items()


def _own_accelerator():
    from torch import version

    return "rocm" if version.hip else "cuda" if version.cuda else "xpu" if version.xpu else "cpu"


@pytest.mark.needs("xgrammar")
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
    outcome = env.probe("imports", pins={"zope-interface": "7.0.0"})
    assert outcome.status == "passed"
    assert outcome.detail == "1 pin matches; no native package to load"
    assert outcome.facts["versions"] == {}


def test_every_unmet_pin_is_listed(env):
    env.add("labelled", "2.0+cpu")
    env.add("other-build", "2.0+cpu")
    env.add("stale", "1.0")
    pins = {"absent": "1.0", "labelled": "2.0", "other-build": "2.0+xpu", "stale": "1.1"}
    outcome = env.probe("imports", pins=pins)
    assert outcome.status == "failed"
    assert outcome.detail.splitlines() == [
        "absent==1.0 is pinned but not installed (and 2 more)",
        "other-build==2.0+xpu is pinned but 2.0+cpu is installed",
        "stale==1.1 is pinned but 1.0 is installed",
    ]


SEGMENTS = [
    ["", "v", "0!", "1!"],
    ["1", "1.0", "01.0.0", "1.10", "1.1"],
    ["", "a", "a0", ".alpha1", "A1", "rc1", "-c1", "pre.1", "b1"],
    ["", ".post0", "post", "-1", ".rev1", "_r1"],
    ["", ".dev", "dev0", "-dev1"],
    ["", "+cpu", "+CPU", "+rocm7.2", "+rocm7-02"],
]


@given(st.tuples(*map(st.sampled_from, SEGMENTS)), st.data())
def test_versions_compare_as_packaging_does(segments, data):
    # Versions that differ in one segment are the ones that could be confused.
    index = data.draw(st.integers(0, len(SEGMENTS) - 1))
    other = data.draw(st.sampled_from(SEGMENTS[index]))
    version, pin = "".join(segments), "".join([*segments[:index], other, *segments[index + 1 :]])
    assert satisfies(version, pin) == Specifier(f"=={pin}").contains(version, prereleases=True)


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
