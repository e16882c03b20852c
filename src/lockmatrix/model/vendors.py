"""What a package's name or build label says about the hardware it is for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache

from packaging.version import Version

from lockmatrix.stack.builds import TRITON_NAMES, accelerator_in_version_file, competing_tritons

ACCELERATORS = ("cpu", "cuda", "rocm", "xpu")

#: Built against one torch back end, and published beside it.
TORCH_FAMILY = frozenset({"torch", "torchvision", "torchaudio", "torchcodec", "torchtext"})

#: PyTorch builds each release of these on its newest torch, and supports no other pair.
PYTORCHS_OWN = TORCH_FAMILY | {"torchao"}

#: The constrained-decoding packages, which should be at one version everywhere.
KEY_PACKAGES = ("xgrammar", "apache-tvm-ffi")
#: What constrained decoding runs on. Reports single these out.
STACK_PACKAGES = ("torch", *KEY_PACKAGES, "triton", "transformers")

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
#: The wheels that hold a vendor's own libraries.
_TOOLKIT_PARTS = re.compile(
    r"nvidia-.+|rocm-sdk-.+|intel-.+-rt|intel-(pti|openmp)|dpcpp-cpp-rt|mkl|onemkl-.+|oneccl.*"
)
#: Their own version is CUDA's.
VERSIONED_AS_CUDA = ("cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cublas")
_CUDA_SUFFIX = re.compile(r"-cu(?:da)?(1\d)x?$")
_CUDA_IN_LABEL = re.compile(r"(?<![a-z])cu(?:da)?\.?(1\d)")
_TORCH_IN_LABEL = re.compile(r"(?:torch|(?<![a-z])pt)\.?(\d\.\d+|\d{2,4})(?:\.\d+)?(\.?andhigher)?")
_VENDORS_IN_LABEL = {"cuda": _CUDA_IN_LABEL.pattern, "rocm": "rocm", "xpu": "xpu"}
PYTORCH_INDEXES = "https://download.pytorch.org/whl"
#: What a PyTorch index may be called, in `torch.index`.
TORCH_INDEX_NAME = r"((nightly|test)/)?(cpu|cu\d+|rocm[\d.]+|xpu)"

#: The packages of each of these sets install the same modules, so any one serves for another.
_ALIKE = (
    TRITON_NAMES.pattern,
    r"opencv-(contrib-)?python(-headless)?",
    r"onnxruntime(-(gpu|rocm|migraphx|openvino|directml))?",
    r"tensorflow(-(cpu|rocm))?",
    r"faiss-(cpu|gpu)",
    r"pillow(-simd)?",
    r"psycopg2(-binary)?",
    r"xgboost(-cpu)?",
)

_BUILD_LABELS = {
    "cpu": re.compile(r"cpu\b"),
    "cuda": re.compile(r"cu\d+"),
    "rocm": re.compile(r"rocm"),
    "xpu": re.compile(r"xpu"),
}


def pytorch_index_in(url: str) -> str | None:
    """What follows the root of PyTorch's indexes in a URL, such as `nightly/cpu`; else None."""
    root = PYTORCH_INDEXES.partition(":")[2]
    match = re.fullmatch(rf"https?:{re.escape(root)}(/.*)?", url)
    return (match[1] or "").strip("/") if match else None


def index_name(index: str) -> str:
    """The last folder of an index's URL or name, such as `cu130`."""
    return index.partition("?")[0].rstrip("/").rpartition("/")[2]


def is_torch_index_for(name: str, accelerator: str) -> bool:
    """Whether this is the name of one of PyTorch's indexes for the accelerator."""
    return re.fullmatch(TORCH_INDEX_NAME, name) is not None and accelerator_of(name) == accelerator


def is_build_of(installed: Version, release: Version) -> bool:
    """Whether an image's torch stands for a provided release.

    Vendors build theirs from a commit on its way, and call it `2.13.0a0+8145d630e8.nv26.6`.
    """
    if release.local:
        return installed == release
    is_on_its_way = bool(installed.local) and Version(installed.base_version) == release
    return public(installed) == release or is_on_its_way


@cache  # every target asks of every pin
def vendor_of(name: str) -> str | None:
    """The accelerator whose runtime this package is part of, if any."""
    if _NOT_RUNTIMES.fullmatch(name):
        return None
    return next((vendor for vendor, names in _RUNTIMES.items() if names.fullmatch(name)), None)


def is_toolkit_part(name: str) -> bool:
    """Whether the package holds a GPU vendor's own libraries, and is not built against them."""
    return _TOOLKIT_PARTS.fullmatch(name) is not None


def cuda_major_of(name: str, version: Version | None) -> int | None:
    """The major version of CUDA that a package's name, version or build label states."""
    if name in VERSIONED_AS_CUDA and version and version.major:
        return version.major
    if match := _CUDA_SUFFIX.search(name):
        return int(match[1])
    return cuda_major_in(version.local if version else None)


def without_cuda_major(name: str) -> str:
    """The name that twins share: `nixl` for both `nixl-cu12` and `nixl-cu13`."""
    return _CUDA_SUFFIX.sub("", name)


def cuda_major_in(label: str | None) -> int | None:
    """The major version of CUDA named anywhere in a build label, as in `pt28cu126`."""
    match = _CUDA_IN_LABEL.search(label or "")
    return int(match[1]) if match else None


def names_torch(label: str) -> bool:
    """Whether a label or a file's name says which torch it is for."""
    return _TORCH_IN_LABEL.search(label) is not None


def minor_of(version: Version) -> Version:
    """The first two numbers of a version. torch keeps its C++ interface within them."""
    return Version(f"{version.major}.{version.minor}")


def other_torch_in(label: str, torch: Version) -> str | None:
    """The words of a label or a file's name that name another torch, as `torch2.8` or `pt28` may.

    Digits without a dot can be read in two ways, and either will do: `210` is 2.10 or 2.1.0.
    """
    named = _TORCH_IN_LABEL.search(label)
    if named is None:
        return None
    major, rest = int(named[1][0]), named[1][1:]
    minors = [rest[1:]] if "." in rest else [rest, rest[:-1] or rest]
    readings = [(major, int(minor)) for minor in minors]
    fits = (torch.major, torch.minor) in readings
    fits_as_newer = named[2] and min(readings) <= (torch.major, torch.minor)
    return None if fits or fits_as_newer else named[0]


def vendor_in(label: str) -> str | None:
    """The accelerator, other than the CPU, that is named anywhere in a build label."""
    return next((name for name, word in _VENDORS_IN_LABEL.items() if re.search(word, label)), None)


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


def stands_for(name: str, other: str) -> bool:
    """Whether a package installs the modules of another, as `onnxruntime-gpu` does."""
    return any(re.fullmatch(names, other) and re.fullmatch(names, name) for names in _ALIKE)


def accelerator_among(names: Iterable[str]) -> str | None:
    """The accelerator that most of the runtimes among these packages are for."""
    vendors = Counter(filter(None, map(vendor_of, names)))
    return vendors.most_common(1)[0][0] if vendors else None


def is_triton(name: str) -> bool:
    """Whether the package installs the `triton` folder."""
    return "triton" in name and TRITON_NAMES.fullmatch(name) is not None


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


def comes_with_torch(name: str) -> bool:
    """Whether a package is of the torch family, a triton or a vendor's runtime."""
    return name in TORCH_FAMILY or is_triton(name) or vendor_of(name) is not None
