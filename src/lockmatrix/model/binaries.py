"""What wheels hold: their files, and the facts about their native code that decide if it loads."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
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
}
#: torch's other libraries may be for one GPU, or for more GPUs than its kernels.
KERNELS_OF_TORCH = ("libtorch_cuda.so", "libtorch_cuda_cu.so", "libtorch_hip.so")

_LIBRARY = re.compile(r"\.so(\.\d+)*$")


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


@dataclass(frozen=True)
class NativeCode:
    """The shared libraries of one wheel."""

    #: Of all of them, read or not.
    paths: tuple[str, ...] = ()
    libraries: tuple[Library, ...] = ()
    #: By path, why a library could not be read.
    damaged: Mapping[str, str] = field(default_factory=dict)


def libraries_in(listing: Listing) -> tuple[str, ...]:
    """The paths that are named as shared libraries are on Linux."""
    return tuple(sorted(path for path in listing if ".so" in path and _LIBRARY.search(path)))


def gpu_code_in(code: NativeCode, names: tuple[str, ...]) -> list[str]:
    """The GPU code in the libraries of these names. Empty if any of it could not be read."""
    libraries = [library for library in code.libraries if library.name in names]
    is_damaged = any(path.endswith(names) for path in code.damaged)
    if is_damaged or any(library.gpu_code_error for library in libraries):
        return []
    return in_order(each for library in libraries for each in library.gpu_code)


def owner_of_symbol(symbol: str) -> str | None:
    """`torch` or `tvm-ffi`, if the symbol is in one of their namespaces."""
    for owner, prefixes in SYMBOL_PREFIXES.items():
        if re.match(prefixes, symbol):
            return owner
    return None
