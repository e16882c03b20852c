"""Whose a shared library is, by its file name. The tool and the probes both use it."""

from __future__ import annotations

import re
from functools import cache

# Add-ons such as TensorRT and cuTENSOR are left out: packages link them from optional plug-ins.
_CUDA = (
    r"cudart|cublas(Lt)?|cufftw?|curand|cusolver(Mg)?|cusparse(Lt)?|cudnn\w*|cupti|cufile"
    r"|nccl|npp\w+|nvjpeg|nvrtc|nvJitLink|nvfatbin|nvToolsExt|nvshmem_host"
)
_ROCM = (
    r"amdhip64|hiprtc|amd_comgr|hsa-runtime64|MIOpen|rccl|roctx64|roctracer64"
    r"|(hip|roc)(blas|fft|rand|solver|sparse)(lt)?"
)
_STEMS = {
    "torch": r"c10(_\w+)?|torch(_(cpu|cuda\w*|hip|xpu|python|global_deps|nvshmem))?",
    "tvm-ffi": r"tvm_ffi",
    "cuda": _CUDA,
    "rocm": _ROCM,
    "xpu": r"sycl|ur_loader|mkl_sycl\w*",
}
_OWNERS = {owner: re.compile(rf"lib({stems})\.so(\.\d+)*") for owner, stems in _STEMS.items()}
_DRIVERS = {
    "cuda": re.compile(r"lib(cuda|nvcuvid|nvidia-[a-z]+)\.so(\.\d+)*"),
    "rocm": re.compile(r"libdrm_amdgpu\.so(\.\d+)*"),
    "xpu": re.compile(r"libze_loader\.so(\.\d+)*"),
}
#: The libraries whose own number is CUDA's major version.
NUMBERED_AS_CUDA = ("libcudart", "libcublas", "libcublasLt", "libnvrtc", "libnvJitLink")
#: auditwheel and PyTorch's own scripts put a hash into the name of a library that they copy in.
_HASH = re.compile(r"([-.][0-9a-f]{8})+(?=\.so(\.\d\w*)*$)")


@cache
def without_hash(library: str) -> str:
    """The name that a library had before a wheel took it in."""
    return _HASH.sub("", library)


def cuda_major_of_library(library: str) -> int | None:
    """The major version of CUDA that a library's name states, as `libcudart.so.12` does."""
    stem, _, numbers = without_hash(library).partition(".so.")
    major = re.match(r"\d\d", numbers)
    return int(major[0]) if major and stem in NUMBERED_AS_CUDA else None


@cache
def owner_of(library: str) -> str | None:
    """`torch`, `tvm-ffi`, or the accelerator whose runtime has the library. None for any other."""
    return next((owner for owner, names in _OWNERS.items() if names.fullmatch(library)), None)


@cache
def driver_of(library: str) -> str | None:
    """The accelerator whose driver has the library, which no package supplies."""
    return next((vendor for vendor, names in _DRIVERS.items() if names.fullmatch(library)), None)
