import pytest
from support.probing import Environment, summary

from lockmatrix.stack.probes._stand_in import Gpu


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path, stack=True)


@pytest.mark.needs("xgrammar")
@pytest.mark.needs("triton")
@pytest.mark.downloads
def test_the_old_launcher_asks_too_much_of_wide_waves(env, monkeypatch):
    # The interpreter applies no limits, so the probe must not be talked into it.
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    env.install("xgrammar==0.1.27")
    cuda = {"accelerator": "cuda", "archs": ["sm90"]}
    rocm = {"accelerator": "rocm", "archs": ["gfx1100", "gfx942"]}
    before, outcome, after = env.probe_each("kernel-launch", [cuda, rocm, cuda])
    assert outcome.status == "failed"
    assert summary(outcome).startswith("gfx942: ")
    assert "Required: 2048, Hardware limit: 1024" in summary(outcome)
    assert outcome.facts["archs"] == {"gfx1100": "passed", "gfx942": "failed"}
    assert (before.status, after.status) == ("passed", "passed")


@pytest.mark.slow
@pytest.mark.needs("xgrammar")
@pytest.mark.needs("triton")
@pytest.mark.downloads
def test_the_mended_launcher_fits_the_default_archs(env):
    env.install("xgrammar==0.1.29")
    outcome = env.probe("kernel-launch", accelerator="rocm")
    assert outcome.status == "passed", outcome.detail
    assert outcome.facts["archs"]["gfx942"] == "passed"


@pytest.mark.needs("xgrammar")
@pytest.mark.needs("triton")
def test_an_arch_that_triton_cannot_build_for_fails_alone(env):
    outcome = env.probe("kernel-launch", accelerator="cuda", archs=["sm80", "sm99"])
    assert outcome.status == "failed"
    assert outcome.facts["archs"] == {"sm80": "passed", "sm99": "failed"}


@pytest.mark.needs("xgrammar")
@pytest.mark.needs("triton")
def test_a_triton_that_builds_nothing_here_is_a_skip(env, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "file" / "cache"))
    outcome = env.probe("kernel-launch", accelerator="rocm", archs=["gfx942"])
    assert outcome.status == "skipped"
    assert "cannot build here: NotADirectoryError" in summary(outcome)


@pytest.mark.parametrize("accelerator", ["cpu", "xpu"])
def test_targets_without_the_kernel_skip_before_importing_it(tmp_path, accelerator):
    env = Environment(tmp_path)
    for name in ("torch", "triton", "xgrammar"):
        env.add(name, "1.0", {f"{name}/__init__.py": "raise SystemExit(1)"})
    outcome = env.probe("kernel-launch", accelerator=accelerator)
    assert outcome.status == "skipped"
    assert outcome.detail == f"xgrammar launches no Triton kernel on {accelerator}"


def test_no_triton_is_a_skip(tmp_path):
    env = Environment(tmp_path)
    env.add("xgrammar", "1.0", {"xgrammar/__init__.py": ""})
    outcome = env.probe("kernel-launch", accelerator="cuda")
    assert (outcome.status, outcome.detail) == ("skipped", "triton is not installed")


def test_another_vendors_arch_is_refused(tmp_path):
    outcome = Environment(tmp_path).probe("kernel-launch", accelerator="rocm", archs=["sm90"])
    assert outcome.status == "failed"
    assert "`sm90` is not a rocm architecture" in outcome.detail


@pytest.mark.parametrize(
    ("accelerator", "arch", "model", "warp_size"),
    [
        ("cuda", "sm_90a", 90, 32),
        ("cuda", "sm120", 120, 32),
        ("rocm", "gfx90a", "gfx90a", 64),
        ("rocm", "gfx1030", "gfx1030", 32),
    ],
)
def test_archs_are_read_as_triton_spells_them(accelerator, arch, model, warp_size):
    gpu = Gpu.parse(accelerator, arch)
    assert (gpu.model, gpu.warp_size) == (model, warp_size)
