"""Which GPUs run which code, and what each major version of CUDA asks of GPU and driver."""

import re
from collections.abc import Iterable
from typing import Literal

from lockmatrix.stack.gpu_facts import (
    AMD_FAMILIES,
    CUDA,
    JETSONS,
    JETSONS_UNIFIED_SINCE,
    RENAMED_CAPABILITIES,
    Cuda,
)

#: How code serves a GPU: as it is, once the driver has compiled it, or not at all.
Cover = Literal["native", "ptx", "none"]


_NVIDIA = re.compile(r"(sm|ptx)(\d+)([af]?)")
#: AMD's counterpart of PTX.
_SPIRV = "amdgcnspirv"


def needs_of_cuda(major: int) -> Cuda:
    """What a major version needs. A later one than we know needs at least what the last did."""
    known = [each for each in CUDA if each <= major]
    return CUDA[max(known)] if known else Cuda(0, 0)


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
        is_of_family = code in AMD_FAMILIES and re.fullmatch(AMD_FAMILIES[code], arch)
        return code in (arch, _SPIRV) or bool(is_of_family)
    if match is None:
        return False
    kind, suffix = match[1], match[3]
    built_for, gpu = (RENAMED_CAPABILITIES.get(each, each) for each in (int(match[2]), gpu))
    if kind == "ptx" and not suffix:
        return built_for <= gpu
    apart = JETSONS[:2] if cuda >= JETSONS_UNIFIED_SINCE else JETSONS
    if suffix == "a" or built_for in JETSONS or gpu in apart:
        return built_for == gpu
    return built_for // 10 == gpu // 10 and built_for <= gpu


def in_order(gpu_code: Iterable[str]) -> list[str]:
    """Each kind of code once: machine code first, from the oldest architecture on."""

    def place(code: str) -> tuple[bool, int, str]:
        return code.startswith("ptx"), capability_of(code) or len(code), code

    return sorted(set(gpu_code), key=place)
