import sys
from importlib.util import find_spec

import pytest

from lockmatrix.stack.probes.device import check_arithmetic, prove
from lockmatrix.stack.protocol import ProbeFailedError


@pytest.fixture
def torch():
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    import torch

    return torch


@pytest.fixture
def cpu_torch(torch):
    if torch.version.cuda or torch.version.hip or torch.version.xpu:
        pytest.skip("torch is built for an accelerator")
    return torch


@pytest.mark.parametrize(("device", "runtime"), [("cuda", "CUDA or ROCm"), ("xpu", "XPU")])
def test_a_cpu_build_proves_no_device(cpu_torch, device, runtime):
    with pytest.raises(ProbeFailedError, match=f"cannot use {device}: .* not built for {runtime}"):
        prove(device)


def test_the_right_build_without_a_device_points_at_the_driver(cpu_torch, monkeypatch):
    monkeypatch.setattr(cpu_torch.version, "hip", "7.2")
    with pytest.raises(ProbeFailedError, match="built for ROCm but finds no device"):
        prove("cuda")


def test_a_device_that_is_only_announced_is_not_proved(cpu_torch, monkeypatch):
    monkeypatch.setattr(cpu_torch.cuda, "is_available", lambda: True)
    with pytest.raises(ProbeFailedError, match="sees cuda but cannot compute on it"):
        prove("cuda")


def test_the_cpu_is_no_device():
    with pytest.raises(ProbeFailedError, match="expected `cuda` or `xpu`"):
        prove("cpu")


def test_missing_torch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ProbeFailedError, match="torch does not import"):
        prove("cuda")


def test_arithmetic_passes_only_when_right(torch, monkeypatch):
    check_arithmetic(torch, "cpu")
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda left, right: left * right)
    with pytest.raises(ProbeFailedError, match="wrong result"):
        check_arithmetic(torch, "cpu")
