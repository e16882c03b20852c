"""Which GPUs run which code, and what each major version of CUDA asks of GPU and driver."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

#: How code serves a GPU: as it is, once the driver has compiled it, or not at all.
Cover = Literal["native", "ptx", "none"]


class CudaNeeds(NamedTuple):
    """The oldest driver and architecture that a major version of CUDA runs on."""

    driver: int
    arch: int


_CUDA_NEEDS = {11: CudaNeeds(450, 35), 12: CudaNeeds(525, 50), 13: CudaNeeds(580, 75)}
_NVIDIA = re.compile(r"(sm|ptx)(\d+)([af]?)")
#: Jetson Orin shares no machine code with the other GPUs of its major version.
_ORIN = 87
_AMD_FAMILIES = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9[45].",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11..",
    "gfx12-generic": r"gfx120.",
}
#: AMD's counterpart of PTX.
_SPIRV = "amdgcnspirv"


def needs_of_cuda(major: int) -> CudaNeeds:
    """What a major version needs. A later one than we know needs at least what the last did."""
    known = [each for each in _CUDA_NEEDS if each <= major]
    return _CUDA_NEEDS[max(known)] if known else CudaNeeds(0, 0)


def capability_of(arch: str) -> int | None:
    """The number of an NVIDIA architecture: 90 for `sm90a`. None for AMD's."""
    match = _NVIDIA.fullmatch(arch)
    return int(match[2]) if match else None


def cover_of(arch: str, gpu_code: Iterable[str]) -> Cover:
    """The best way in which any of the code serves a GPU of this architecture."""
    serving = [code for code in gpu_code if _runs_on(code, arch)]
    if any(code.startswith(("sm", "gfx")) for code in serving):
        return "native"
    return "ptx" if serving else "none"


def _runs_on(code: str, arch: str) -> bool:
    gpu, match = capability_of(arch), _NVIDIA.fullmatch(code)
    if gpu is None:
        is_of_family = code in _AMD_FAMILIES and re.fullmatch(_AMD_FAMILIES[code], arch)
        return code in (arch, _SPIRV) or bool(is_of_family)
    if match is None:
        return False
    kind, built_for, suffix = match[1], int(match[2]), match[3]
    if kind == "ptx" and not suffix:
        return built_for <= gpu
    if suffix == "a" or _ORIN in (built_for, gpu):
        return built_for == gpu
    return built_for // 10 == gpu // 10 and built_for <= gpu


def in_order(gpu_code: Iterable[str]) -> list[str]:
    """Each kind of code once: machine code first, from the oldest architecture on."""

    def place(code: str) -> tuple[bool, int, str]:
        return code.startswith("ptx"), capability_of(code) or len(code), code

    return sorted(set(gpu_code), key=place)
