"""What a package's name or build label says about the hardware it is for."""

import re

from packaging.version import Version

ACCELERATORS = ("cpu", "cuda", "rocm", "xpu")

#: Built against one torch back end, and published beside it.
TORCH_FAMILY = frozenset({"torch", "torchvision", "torchaudio", "torchcodec", "torchtext"})

#: The constrained-decoding packages, which should be at one version everywhere.
KEY_PACKAGES = ("xgrammar", "apache-tvm-ffi")

_VENDOR_TRITON = re.compile(r"(pytorch-)?triton-(rocm|xpu|cpu)|pytorch-triton")
# Bindings that only ask whether a driver is there, and tools that need none.
_NOT_RUNTIMES = re.compile(r"nvidia-(ml-py3?|pyindex|sphinx-theme)|cuda-pathfinder")
_RUNTIMES = {
    "cuda": re.compile(r"nvidia-.+|cuda-(toolkit|bindings|python|core|tile)|cupy-cuda\d+x?"),
    "rocm": re.compile(r"rocm(-sdk-.+)?|amd-torch.*-device-.+|(pytorch-)?triton-rocm|cupy-rocm.*"),
    "xpu": re.compile(
        r"(pytorch-)?triton-xpu|intel-(sycl|opencl|cmplr-lib)-rt|dpcpp-cpp-rt|onemkl-sycl-.+"
        r"|oneccl(-devel)?|intel-pti"
    ),
}
_BUILD_LABELS = {
    "cpu": re.compile(r"cpu\b"),
    "cuda": re.compile(r"cu\d+"),
    "rocm": re.compile(r"rocm"),
    "xpu": re.compile(r"xpu"),
}


def vendor_of(name: str) -> str | None:
    """The accelerator whose runtime this package is part of, if any."""
    if _NOT_RUNTIMES.fullmatch(name):
        return None
    return next((vendor for vendor, names in _RUNTIMES.items() if names.fullmatch(name)), None)


def is_vendor_triton(name: str) -> bool:
    """Whether the package, under another name, installs the `triton` module."""
    return _VENDOR_TRITON.fullmatch(name) is not None


def is_triton(name: str) -> bool:
    return name == "triton" or is_vendor_triton(name)


def accelerator_of(label: str | None) -> str | None:
    """The accelerator behind a local version label or a PyTorch index's name: `cu130` is cuda."""
    return next((name for name, form in _BUILD_LABELS.items() if form.match(label or "")), None)


def public(version: Version) -> Version:
    return Version(version.public) if version.local else version
