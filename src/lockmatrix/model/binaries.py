"""What wheels hold: their files, and the facts about their native code that decide if it loads."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple

from lockmatrix.model.gpus import in_order

#: How the names of the symbols that are judged begin, by the package that should define them.
#: C++ names are mangled: `_ZN3c10` opens one in the namespace `c10`.
SYMBOL_PREFIXES = {
    "torch": (
        r"_Z(?:T[VISTHW])?N[KRO]*(?:3c10|4c10d|2at|5torch|6caffe2)|_ZN8pybind11\w{0,40}IN(?:2at|3c10)"
        r"|(?:_Z\d+)?THP[A-Z]|aoti_torch_|torch_"
    ),
    "tvm-ffi": r"TVMFFI|_Z(?:T[VIS])?NK?3tvm3ffi",
    "cuda": r"(?:__)?cuda[A-Z]",
}
#: torch's other libraries may be for one GPU, or for more GPUs than its kernels.
KERNELS_OF_TORCH = ("libtorch_cuda.so", "libtorch_cuda_cu.so", "libtorch_hip.so")

#: The one vendor's library whose symbols are judged. The others take hundreds of megabytes.
CUDA_RUNTIME = "libcudart.so"

_LIBRARY = re.compile(r"\.so(\.\d\w*)*$")
_ROCBLAS_TABLE = re.compile(r"rocblas/library/.*TensileLibrary(?:_lazy)?_(gfx\w+(?:.*generic)?)")
_IN_GPU_LIBRARIES = re.compile(r"(?i)cuda|cudnn|ccl|hip|xpu|2at6native|4c10d|Gather|Scatter")


class WheelFile(NamedTuple):
    """A file in a wheel's table of contents."""

    size: int
    crc: int
    #: The bytes that it takes in the wheel.
    packed_size: int


#: A wheel's files, by the path at which they are installed.
Listing = Mapping[str, WheelFile]


@dataclass(frozen=True)
class Library:
    """One shared library. Of its symbols, only those in `SYMBOL_PREFIXES` are kept."""

    path: str
    #: As `Platform.arch` spells it. Empty for a processor that no platform has.
    processor: str
    soname: str | None = None
    needed: tuple[str, ...] = ()
    #: Those that must be found for it to load, so no weak ones.
    undefined: tuple[str, ...] = ()
    exported: tuple[str, ...] = ()
    #: The highest N of the GLIBC_2.N that it needs, and of GLIBCXX_3.4.N.
    glibc: int = 0
    glibcxx: int = 0
    #: Such as `sm90`, `sm90a`, `ptx90` and `gfx942`.
    gpu_code: tuple[str, ...] = ()
    #: Why its GPU code could not be listed. Empty if it could.
    gpu_code_error: str = ""

    @property
    def name(self) -> str:
        """Its file name."""
        return posixpath.basename(self.path)

    @cached_property
    def defines(self) -> frozenset[str]:
        """`exported`, to look names up in."""
        return frozenset(self.exported)

    @cached_property
    def wants(self) -> Mapping[str, frozenset[str]]:
        """`undefined`, by the owner of each symbol."""
        by_owner = groupby(sorted(self.undefined, key=owner_of_symbol), owner_of_symbol)
        return defaultdict(frozenset, {owner: frozenset(names) for owner, names in by_owner})


@dataclass(frozen=True)
class NativeCode:
    """The shared libraries of one wheel."""

    #: Of all of them, read or not.
    paths: tuple[str, ...] = ()
    libraries: tuple[Library, ...] = ()
    #: By path, why a library could not be read.
    damaged: Mapping[str, str] = field(default_factory=dict)
    #: The paths of those that nobody has asked to read.
    skipped: tuple[str, ...] = ()
    #: The architectures that it has rocBLAS's kernels for.
    rocblas: tuple[str, ...] = ()


def libraries_in(listing: Iterable[str]) -> tuple[str, ...]:
    """The paths that are named as shared libraries are on Linux."""
    return tuple(sorted(path for path in listing if ".so" in path and _LIBRARY.search(path)))


def rocblas_archs_in(listing: Listing) -> tuple[str, ...]:
    """The architectures that have a table of rocBLAS's kernels among these files."""
    tables = (_ROCBLAS_TABLE.search(path) for path in listing if path.endswith(".dat"))
    return tuple(in_order(table[1] for table in tables if table))


def is_for_gpu(path: str) -> bool:
    """Whether this is the library that holds all of torch's code for one kind of GPU."""
    return path.endswith((*KERNELS_OF_TORCH, "libtorch_xpu.so"))


@cache
def may_define(path: str, symbol: str) -> bool:
    """Whether one of torch's own libraries could be the one that defines a symbol of torch."""
    if is_for_gpu(path):
        return _IN_GPU_LIBRARIES.search(symbol) is not None
    return posixpath.basename(path).startswith(("libtorch", "libc10")) and "linalg" not in path


def owner_of_symbol(symbol: str) -> str:
    """`torch`, `tvm-ffi` or `cuda`, if the symbol is in one of their namespaces. Else empty."""
    for owner, prefixes in SYMBOL_PREFIXES.items():
        if re.match(prefixes, symbol):
            return owner
    return ""
