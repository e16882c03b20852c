"""Whose a shared library is, by its file name. The tool and the probes both use it."""

from __future__ import annotations

import re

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


def owner_of(library: str) -> str | None:
    """`torch`, `tvm-ffi`, or the accelerator whose runtime has the library. None for any other."""
    return next((owner for owner, names in _OWNERS.items() if names.fullmatch(library)), None)


def driver_of(library: str) -> str | None:
    """The accelerator whose driver has the library, which no package supplies."""
    return next((vendor for vendor, names in _DRIVERS.items() if names.fullmatch(library)), None)
