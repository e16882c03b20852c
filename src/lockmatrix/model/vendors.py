"""What a package's name or build label says about the hardware it is for."""

import re
from collections.abc import Iterable, Mapping

from packaging.version import Version

from lockmatrix.stack.builds import TRITON_NAMES, accelerator_in_version_file, competing_tritons

ACCELERATORS = ("cpu", "cuda", "rocm", "xpu")

#: Built against one torch back end, and published beside it.
TORCH_FAMILY = frozenset({"torch", "torchvision", "torchaudio", "torchcodec", "torchtext"})

#: The constrained-decoding packages, which should be at one version everywhere.
KEY_PACKAGES = ("xgrammar", "apache-tvm-ffi")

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
#: What a PyTorch index may be called, in `torch.index`.
TORCH_INDEX_NAME = r"((nightly|test)/)?(cpu|cu\d+|rocm[\d.]+|xpu)"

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


def accelerator_of(label: str | None) -> str | None:
    """The accelerator behind a local version label or a PyTorch index's name: `cu130` is cuda."""
    return next((name for name, form in _BUILD_LABELS.items() if form.match(label or "")), None)


def toolkit_of(label: str | None) -> str | None:
    """The toolkit that a label or a PyTorch index's name states: `cu130` or `rocm7.2`."""
    match = re.match(r"cu\d+|rocm\d+\.\d+", label or "")
    return match[0] if match else None


def torch_build(
    version: Version, needs: Iterable[str], version_file: Mapping[str, object] | None = None
) -> str | None:
    """The accelerator that a member of the torch family was built for. None if nothing tells.

    `needs` names its requirements on the platform. An installed torch has a `version.py` too,
    which comes first because an image's label may be a commit, as in `2.9.1+git8907517`.
    """
    stated = None if version_file is None else accelerator_in_version_file(version_file)
    if stated not in (None, "cpu"):
        return stated
    runtimes = sorted(filter(None, map(vendor_of, needs)))
    if labelled := accelerator_of(version.local):
        return labelled
    return runtimes[0] if runtimes else stated


def is_triton(name: str) -> bool:
    """Whether the package installs the `triton` folder."""
    return TRITON_NAMES.fullmatch(name) is not None


def is_vendor_triton(name: str) -> bool:
    """Whether the package installs the `triton` folder under another name than `triton`."""
    return name != "triton" and is_triton(name)


def clashing_tritons(versions: Mapping[str, Version | None]) -> list[str]:
    """Those of the packages that overwrite each other's `triton` folder; empty if none do."""
    claimants = {name: version for name, version in versions.items() if is_triton(name)}
    if claimants.get("triton") is None:  # by URL, it may well be a vendor's labelled one
        claimants.pop("triton", None)
    tritons = competing_tritons(claimants)
    return tritons if len(tritons) > 1 else []


def public(version: Version) -> Version:
    """The version without its build label."""
    return Version(version.public) if version.local else version
