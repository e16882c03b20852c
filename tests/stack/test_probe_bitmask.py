import os

import pytest
from support.probing import Environment, summary

from lockmatrix.stack.probes import bitmask
from lockmatrix.stack.protocol import Request

pytestmark = pytest.mark.needs("xgrammar")


@pytest.fixture
def env(tmp_path):
    """The real stack without llguidance, whose kernel takes seconds to compile."""
    env = Environment(tmp_path, stack=True)
    env.add("hides", "1", {"hides.pth": "import sys; sys.modules['llguidance'] = None"})
    return env


def break_kernel(env, kernel, old, new):
    env.edit("xgrammar", f"xgrammar/kernels/apply_token_bitmask_inplace_{kernel}.py", old, new)


def test_the_cpu_kernel_equals_the_reference():
    outcome = bitmask._try_xgrammar(Request("bitmask"))
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts == {"kernel": "cpu", "cases": 12}


def test_a_kernel_that_mistakes_one_type_fails_for_that_type(env):
    break_kernel(env, "cpu", '"float16",', '"bfloat16",')
    outcome = env.probe("bitmask")
    assert outcome.status == "failed"
    assert "fails 4 of 12 cases: float16 with every row" in summary(outcome)
    assert "is nan, not -inf" in summary(outcome)


@pytest.mark.downloads
def test_a_kernel_without_half_precision_is_a_skip(env):
    env.install("xgrammar==0.1.27")
    outcome = env.probe("bitmask")
    assert outcome.status == "skipped"
    assert "takes no float16 or bfloat16" in outcome.detail


@pytest.mark.needs("triton")
@pytest.mark.downloads
def test_the_triton_kernel_is_reached_in_releases_without_a_backend_option(env):
    env.install("xgrammar==0.1.29")
    outcome = env.probe("bitmask", accelerator="cuda", stand_in=True)
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts == {"kernel": "triton", "cases": 12}


@pytest.mark.needs("triton")
def test_a_triton_kernel_that_ignores_row_indices_fails_only_with_them(env):
    break_kernel(env, "triton", "tl.load(indices_ptr + row_id)", "row_id")
    outcome = env.probe("bitmask", accelerator="rocm", stand_in=True)
    assert outcome.status == "failed"
    assert "fails 6 of 12 cases" in summary(outcome)
    assert all("with row indices" in line for line in outcome.detail.splitlines())


@pytest.mark.needs("triton")
@pytest.mark.downloads
def test_a_broken_interpreter_is_not_held_against_the_lock(env):
    pytest.importorskip("numpy", minversion="2.4")
    env.install("triton==3.5.1")
    outcome = env.probe("bitmask", accelerator="cuda", stand_in=True)
    assert outcome.status == "skipped"
    assert summary(outcome).startswith("Triton's interpreter does not work here")


@pytest.mark.needs("llguidance")
def test_compiled_kernels_are_judged_on_xpu_and_llguidances_on_every_target(tmp_path):
    env = Environment(tmp_path, stack=True)
    break_kernel(env, "torch_compile", "bitmask[indices]", "bitmask[: len(indices)]")
    env.edit("llguidance", "llguidance/torch.py", 'cutoff:] = float("-inf")', "cutoff:] = 0")
    cpu, xpu = env.probe_each("bitmask", [{}, {"accelerator": "xpu", "stand_in": True}])
    if xpu.status == "skipped" and "InvalidCxxCompiler" in xpu.detail:
        pytest.skip("there is no C++ compiler")
    assert (cpu.facts["faults"], xpu.facts["faults"]) == (
        ["llguidance"],
        ["xgrammar", "llguidance"],
    )
    assert summary(cpu).startswith("llguidance's kernel, on cpu, fails 1 of 3 cases: bfloat16")
    assert "fails 1 of 3 cases: bfloat16 with row indices" in summary(xpu)


@pytest.mark.parametrize(
    ("fault", "status"), [("InvalidCxxCompiler: none", "passed"), ("ImportError: no", "failed")]
)
@pytest.mark.needs("llguidance")
def test_on_a_cpu_only_a_missing_compiler_excuses_llguidance(monkeypatch, fault, status):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    faults = dict.fromkeys(bitmask.LLGUIDANCE_CASES, fault)
    monkeypatch.setattr(bitmask, "_faults_of_llguidance", lambda device: faults)
    outcome = bitmask.run(Request("bitmask"))
    assert outcome.status == status
    assert ("llguidance's kernel was not tried" in summary(outcome)) == (status == "passed")
