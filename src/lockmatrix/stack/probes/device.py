"""Prove a device by computing on it: a driver in sysfs shows only that one may be there."""

from __future__ import annotations

import errno
import importlib.util
import os
import shutil
import subprocess
import sysconfig
from typing import Any

from lockmatrix.stack.protocol import Outcome, ProbeFailedError, Request
from lockmatrix.stack.wording import error_text

_COMPILERS = {"cuda": ("CC", "gcc", "clang"), "xpu": ("CXX", "icpx", "g++", "clang++")}


def run(request: Request) -> Outcome:
    """Compute on the device with torch, and then with Triton if that is installed.

    It skips, with a `hint` among its facts, if Triton lacks something that no lock supplies.
    """
    facts = {"device_name": prove(request.device)}
    triton = importlib.util.find_spec("triton")
    # A folder that an uninstall left behind is found too, but has no origin.
    if triton is None or triton.origin is None:
        return Outcome("passed", "torch computes on it", facts)
    os.environ.pop("TRITON_INTERPRET", None)
    # No compiler is needed yet, so a Triton that does not import is the lock's fault.
    from lockmatrix.stack.probes._control import launch_control

    try:
        counted = launch_control(request.device)
    except Exception as error:
        if lack := _what_triton_lacks(request.device, error):
            what, hint = lack
            return Outcome("skipped", f"to use the GPU, Triton needs {what}", {"hint": hint})
        fault = error_text(error)
    else:
        if counted == [0, 1, 2]:
            return Outcome("passed", "torch and Triton compute on it", facts)
        fault = f"it counts {counted}"
    return Outcome("failed", f"a trivial Triton kernel fails on {request.device}: {fault}", facts)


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


def _what_triton_lacks(device: str, error: Exception) -> tuple[str, str] | None:
    """What this machine lacks for the driver that Triton builds at first use, and how to get it."""
    variable, *usual = _COMPILERS[device]
    names = [os.environ[variable]] if os.environ.get(variable) else usual
    compiler = next(filter(None, map(shutil.which, names)), None)
    if compiler is None:
        language = "C" if variable == "CC" else "C++"
        return f"a {language} compiler", f"install {' or '.join(names)}, or set {variable}"
    # The compiler finds no header if either Python's or the C library's are missing.
    if not _finds(compiler, "Python.h"):
        package = f"python{sysconfig.get_python_version()}-dev"
        return "`Python.h`", f"install this Python's headers, such as `{package}`, and libc's"
    if device == "xpu" and not _finds(compiler, "level_zero/ze_api.h"):
        return "`level_zero/ze_api.h`", "install `libze-dev` or `level-zero-devel`, or set ZE_PATH"
    if "libcuda.so cannot" in str(error) or "ldconfig" in str(error):
        return "the driver's libcuda.so.1", "run `ldconfig`, or set TRITON_LIBCUDA_PATH"
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.ENOSPC):
        return f"a folder that it can write to ({error})", "set TRITON_CACHE_DIR to one"
    return None


def _finds(compiler: str, header: str) -> bool:
    """Whether the compiler finds a header in the folders that Triton gives it."""
    folders = [sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY")]
    sdk = os.environ.get("LEVEL_ZERO_V1_SDK_PATH") or os.environ.get("ZE_PATH", "/usr/local")
    folders += [f"{sdk}/include", f"{sysconfig.get_path('data')}/include"]
    command = [compiler, "-E", "-x", "c", *(f"-I{folder}" for folder in folders), "-"]
    source = f"#include <{header}>\n".encode()
    return subprocess.run(command, input=source, capture_output=True).returncode == 0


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
