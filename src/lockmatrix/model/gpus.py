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
#: Jetsons run only their own machine code. From CUDA 13.2, the last two also run their major's.
_JETSONS = (53, 62, 72, 87)
_JETSONS_UNIFIED_SINCE = (13, 2)
_RENAMED = {101: 110}
#: LLVM's generic processors.
_AMD_FAMILIES = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx942|gfx950",
    "gfx10-1-generic": r"gfx101[0-3]",
    "gfx10-3-generic": r"gfx103[0-6]",
    "gfx11-generic": r"gfx110[0-3]|gfx115[0-4]",
    "gfx11-7-generic": r"gfx117[0-2]",
    "gfx12-generic": r"gfx120[01]",
    "gfx12-5-generic": r"gfx125[01]",
    "gfx13-generic": r"gfx1310",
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


def cover_of(arch: str, gpu_code: Iterable[str], cuda: tuple[int, ...] = ()) -> Cover:
    """The best way in which any of the code serves a GPU of this architecture.

    `cuda` is the version that the code was built with, if that is known.
    """
    serving = [code for code in gpu_code if _runs_on(code, arch, cuda)]
    if any(code.startswith(("sm", "gfx")) for code in serving):
        return "native"
    return "ptx" if serving else "none"


def _runs_on(code: str, arch: str, cuda: tuple[int, ...]) -> bool:
    gpu, match = capability_of(arch), _NVIDIA.fullmatch(code)
    if gpu is None:
        is_of_family = code in _AMD_FAMILIES and re.fullmatch(_AMD_FAMILIES[code], arch)
        return code in (arch, _SPIRV) or bool(is_of_family)
    if match is None:
        return False
    kind, suffix = match[1], match[3]
    built_for, gpu = (_RENAMED.get(each, each) for each in (int(match[2]), gpu))
    if kind == "ptx" and not suffix:
        return built_for <= gpu
    apart = _JETSONS[:2] if cuda >= _JETSONS_UNIFIED_SINCE else _JETSONS
    if suffix == "a" or built_for in _JETSONS or gpu in apart:
        return built_for == gpu
    return built_for // 10 == gpu // 10 and built_for <= gpu


def in_order(gpu_code: Iterable[str]) -> list[str]:
    """Each kind of code once: machine code first, from the oldest architecture on."""

    def place(code: str) -> tuple[bool, int, str]:
        return code.startswith("ptx"), capability_of(code) or len(code), code

    return sorted(set(gpu_code), key=place)
