"""The vendors' GPUs and toolkits. A new one is an edit here, for the tool and the probes alike."""

from typing import NamedTuple


class Cuda(NamedTuple):
    """A major version of CUDA: the oldest driver and architecture, and PyTorch's indexes."""

    driver: int
    arch: int
    #: The newest first.
    indexes: tuple[str, ...] = ()


CUDA = {
    13: Cuda(580, 75, ("cu132", "cu130")),
    12: Cuda(525, 50, ("cu129", "cu128", "cu126", "cu124", "cu121")),
    11: Cuda(450, 35, ("cu118",)),
}
#: The index that a new project takes torch from. For CUDA that is the default one.
FIRST_INDEXES = {"cpu": "cpu", "rocm": "rocm7.2", "xpu": "xpu"}
#: The GPUs that are looked at where a target states no `archs`.
DEFAULT_ARCHS = {
    "cuda": ["sm80", "sm90", "sm100"],
    "rocm": ["gfx90a", "gfx942", "gfx950", "gfx1100"],
}
#: KiB of shared memory that one block can have: by architecture, or else by Triton's back end.
SHARED_KIB = {"sm70": 96, "sm75": 64, "sm80": 163, "sm90": 227, "sm100": 227, "gfx950": 160}
USUAL_SHARED_KIB = {"cuda": 99, "hip": 64}

#: Jetsons run only their own machine code. From CUDA 13.2, the last two also run their major's.
JETSONS, JETSONS_UNIFIED_SINCE = (53, 62, 72, 87), (13, 2)
RENAMED_CAPABILITIES = {101: 110}

#: LLVM's generic processors.
AMD_FAMILIES = {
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
#: Graphics built into Ryzen processors: those for which no index of PyTorch's has a build, and
#: those that have one only from some ROCm on.
AMD_WITHOUT_BUILDS = ("gfx801", "gfx810", "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1037")
AMD_BUILT_SINCE = dict.fromkeys(("gfx1033", "gfx1035", "gfx1036", "gfx1152", "gfx1153"), "7.14")

#: The families that PyTorch supports, by patterns of their PCI device IDs.
INTEL_FAMILIES = {
    "0b(69|6e|d.|e.)": "Data Center GPU Max",
    "56[9ab].": "Arc A-Series",
    "e2..": "Arc B-Series",
    "7d[5d]5": "Arc (Meteor Lake-H)",
    "7d[5d]1": "Arc (Arrow Lake-H)",
    "64a0": "Arc (Lunar Lake)",
    "b08.": "Arc (Panther Lake)",
}
#: Iris Xe MAX: discrete, but older than any of those.
INTEL_WITHOUT_BUILDS = "490."
