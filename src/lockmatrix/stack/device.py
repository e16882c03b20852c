"""Prove a device by computing on it: a driver in sysfs shows only that one may be there."""

from __future__ import annotations

from typing import Any

from lockmatrix.stack.protocol import ProbeFailedError


def prove(device: str) -> str:
    """Return the name of torch's "cuda" (ROCm too) or "xpu" device once it has done a sum."""
    kind = device.partition(":")[0]
    if kind not in ("cuda", "xpu"):
        raise ProbeFailedError(f"cannot prove device `{device}`: expected `cuda` or `xpu`")
    try:
        import torch
    except (ImportError, OSError) as error:
        raise ProbeFailedError(f"cannot use {device}: torch does not import: {error}") from error

    backend = getattr(torch, kind, None)
    if backend is None or not backend.is_available():
        raise ProbeFailedError(f"cannot use {device}: {_why_unavailable(torch, kind)}")
    try:
        check_arithmetic(torch, device)
        return str(backend.get_device_name(device))
    except (RuntimeError, AssertionError) as error:
        raise ProbeFailedError(
            f"torch {torch.__version__} sees {device} but cannot compute on it: {error}"
        ) from error


def check_arithmetic(torch: Any, device: str) -> None:
    """Multiply two matrices on `device`, and raise ProbeFailedError if the product is wrong.

    This runs torch's own kernels and the vendor's BLAS, on integers that no precision rounds.
    """
    size = 8
    rows = [range(start, start + size) for start in range(0, size * size, size)]
    expected = []
    for left in rows:
        expected.append([_dot_product(left, right) for right in rows])

    matrix = torch.arange(size * size, dtype=torch.float32, device=device).reshape(size, size)
    if (matrix @ matrix.T).tolist() != expected:
        raise ProbeFailedError(f"a matrix product on {device} gave the wrong result")


def _dot_product(left: range, right: range) -> int:
    return sum(a * b for a, b in zip(left, right, strict=True))


def _why_unavailable(torch: Any, kind: str) -> str:
    runtimes = {"cuda": "CUDA", "hip": "ROCm"} if kind == "cuda" else {"xpu": "XPU"}
    for attribute, runtime in runtimes.items():
        if getattr(torch.version, attribute, None):
            return (
                f"torch {torch.__version__} is built for {runtime} but finds no device; check the "
                "driver's version, access to the device nodes and any *_VISIBLE_DEVICES variable"
            )
    return f"torch {torch.__version__} is not built for {' or '.join(runtimes.values())}"
