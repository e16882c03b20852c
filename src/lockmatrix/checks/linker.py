"""Work out whether a lock's libraries would load, as the dynamic loader would, by reading alone.

Only torch's, tvm-ffi's and the GPU vendors' libraries and symbols are judged. All others, such as
MPI and FFmpeg, are the system's, and packages often link them from optional plug-ins.

Reading cannot reveal a library that is opened at run time, a kernel that is compiled then, a
changed layout of a struct, or what a vendor's libraries need of each other.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from lockmatrix.checks.variants import choices_in
from lockmatrix.model.binaries import CUDA_RUNTIME, Library, NativeCode, may_define
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import cuda_major_in, other_torch_in, vendor_of, without_cuda_major
from lockmatrix.stack.libraries import (
    NUMBERED_AS_CUDA,
    cuda_major_of_library,
    driver_of,
    owner_of,
    without_hash,
)

#: The package behind each owner that is not a GPU vendor.
PACKAGES = {"torch": "torch", "tvm-ffi": "apache-tvm-ffi"}

_CUDNN = re.compile(r"libcudnn(_\w+)?\.so\.(\d+)[.\d]*")


@dataclass(frozen=True)
class Lack:
    """Something that a library needs and that the target is not known to have."""

    code: Literal["missing-library", "missing-symbol", "glibc-too-new"]
    #: The library or symbol, or the version of glibc.
    name: str
    needed_by: str
    #: False if something that was not read may supply it.
    is_certain: bool = True
    #: The libraries of torch that would settle that, if they were read.
    may_be_in: tuple[str, ...] = ()


@dataclass
class Linked:
    """The outcome for one package."""

    #: Those that the target would load.
    libraries: list[Library] = field(default_factory=list)
    lacks: list[Lack] = field(default_factory=list)
    #: The paths of those that could not be read.
    damaged: tuple[str, ...] = ()

    @property
    def loads(self) -> bool:
        """Whether nothing is certainly missing."""
        return not any(lack.is_certain for lack in self.lacks)

    @property
    def open_lacks(self) -> list[Lack]:
        """Those that reading more of torch would settle."""
        return [lack for lack in self.lacks if lack.may_be_in]

    @property
    def needed(self) -> set[str]:
        """The names of all the libraries that it needs."""
        return {name for library in self.libraries for name in library.needed}

    @cached_property
    def torch_interface(self) -> Literal["C++", "C", ""]:
        """Which of torch's interfaces it calls: the C++ one, only the stable C one, or none."""
        wanted = {symbol for library in self.libraries for symbol in library.wants["torch"]}
        of_torch = _defined_by_none(wanted, self.libraries)
        if all(symbol.startswith(("aoti_torch_", "torch_")) for symbol in of_torch):
            return "C" if of_torch else ""
        return "C++"


class Linker:
    """Links the libraries of one lock. `code` has the packages whose wheels were read."""

    def __init__(
        self, state: TargetState, code: Mapping[str, NativeCode], out_of_reach: Collection[str]
    ) -> None:
        self._target = state.target
        self._lock = state.lock
        self._code = code
        self._unread = state.lock.by_name.keys() - code.keys()
        # An overlay that is seen with its base has all that torch brings.
        has_toolkit = any("torch" in pin.parents for pin in state.lock.pins)
        self._lacks_dependencies = state.target.no_deps and not has_toolkit
        self._out_of_reach = out_of_reach
        self._torch = code.get("torch", NativeCode())
        # Python code loads libraries from other packages ahead of time, so no path is followed.
        #: By file name, the package that has a library.
        self.suppliers: dict[str, str] = {}
        self._by_name: dict[str, dict[str, list[Library]]] = defaultdict(dict)
        for package, native in code.items():
            self.suppliers.update((posixpath.basename(path), package) for path in native.paths)
            for library in native.libraries:
                for name in {library.name, library.soname or library.name}:
                    self._by_name[name].setdefault(package, []).append(library)
        # What torch has loaded is found by its SONAME, as ROCm's `libamdhip64.so` is.
        for library in self._loaded_by_torch:
            self.suppliers.setdefault(library.soname or library.name, "torch")

    def link(self, packages: Iterable[str]) -> dict[str, Linked]:
        """The outcome for each of the packages that has libraries for the target."""
        linked = {}
        for package in sorted(packages):
            is_provided = package == "torch" and self._target.torch.provided
            if not is_provided and (outcome := self._link_package(package)).libraries:
                linked[package] = outcome
        # Of twins such as nixl-cu12 and nixl-cu13, the one that fits is the one that is used.
        twins = {name: stem for name in linked if (stem := without_cuda_major(name)) != name}
        served = {stem for name, stem in twins.items() if linked[name].loads}
        return {
            name: outcome
            for name, outcome in linked.items()
            if outcome.loads or twins.get(name) not in served
        }

    def borrowed_libraries(self, linked: Mapping[str, Linked]) -> dict[str, str]:
        """Each library that a package takes from one of its dependencies, as pyarrow's are.

        The value says what is there instead, if it has another number. The system may supply the
        one that is needed, so that is a loss only where an older lock had it.
        """
        numbered = {name.partition(".so.")[0]: name for name in self.suppliers if ".so." in name}
        found = {}
        for package, outcome in linked.items():
            for name in sorted(outcome.needed):
                other = name if self._is_supplied(name) else numbered.get(name.partition(".so.")[0])
                lender = self.suppliers.get(other or "")
                if lender in self._lock.children.get(package, ()) and not owner_of(name):
                    found[f"{name} for `{package}`"] = f"{lender} has {other}" * (other != name)
        return found

    def _is_supplied(self, name: str) -> bool:
        return name in self.suppliers or self.is_in_image(name)

    def is_in_image(self, name: str) -> bool:
        """Whether `system-libraries` covers a library."""
        return any(fnmatchcase(name, each) for each in self._target.system_libraries)

    def _link_package(self, package: str) -> Linked:
        libraries: dict[str, Library] = {}
        lacks: list[Lack] = []
        for variants in choices_in(package, self._code[package].libraries, self._target):
            attempts = self._try_variants(package, variants)
            # If none loads, one that comes nearest speaks for them all.
            nearest = sorted(attempts, key=lambda attempt: -len(attempt.lacks))[-1:]
            for attempt in [each for each in attempts if each.loads] or nearest:
                libraries.update((library.path, library) for library in attempt.libraries)
                lacks += attempt.lacks
        damaged = tuple(self._code[package].damaged)
        return Linked(list(libraries.values()), list(dict.fromkeys(lacks)), damaged)

    def _try_variants(self, package: str, variants: list[Library]) -> list[Linked]:
        """Link the variants that are named for the target's torch, or else all of them."""
        torch = self._target.torch_version(self._lock)
        named = [each for each in variants if not (torch and other_torch_in(each.path, torch))]
        return [self._load(package, variant) for variant in named or variants]

    def _load(self, package: str, root: Library) -> Linked:
        """Link one library, and those of its own package that it needs."""
        libraries = self._closure(package, [root], own_only=True)
        lacks: list[Lack] = []
        for library in libraries:
            missing = list(self._missing_libraries(package, library))
            lacks += [*missing, *self._missing_cudnn(library)]
            lacks += self._missing_cuda_functions(package, library)
            # A library that is missing would explain its symbols.
            if package != "torch" and not any(owner_of(lack.name) in PACKAGES for lack in missing):
                lacks += self._missing_symbols(package, library)
            if library.glibc > (self._target.platform.glibc or 0):
                lacks.append(Lack("glibc-too-new", f"2.{library.glibc}", library.path))
        return Linked(libraries, lacks)

    def _closure(self, package: str, roots: Iterable[Library], *, own_only: bool) -> list[Library]:
        """The roots and all that they need. A package's own library comes before another's."""
        found = {library.path: library for library in roots}
        pending = list(found.values())
        while pending:
            needer = pending.pop()
            for name in needer.needed:
                holders = self._by_name.get(name, {})
                candidates = holders.get(package, [])
                if not candidates and not own_only:
                    candidates = next(iter(holders.values()), [])
                library = max(candidates, key=lambda each: _nearness(each, needer), default=None)
                if library and library.path not in found:
                    found[library.path] = library
                    pending.append(library)
        return list(found.values())

    def _missing_libraries(self, package: str, library: Library) -> Iterator[Lack]:
        target = self._target
        for name in library.needed:
            # A package can load its own libraries ahead of time, and they answer to their SONAME.
            if self._is_supplied(name) or package in self._by_name.get(name, ()):
                continue
            if owner := owner_of(name):
                stem = f"/{name.partition('.so')[0]}.so"
                unread = tuple(path for path in self._torch.skipped if path.endswith(stem))
                is_certain = not unread and self._is_surely_absent(name, owner)
                yield Lack("missing-library", name, library.path, is_certain, unread)
            elif without_hash(name) != name:
                yield Lack("missing-library", name, library.path, self._is_in_no_wheel(name))
            elif driver_of(name) not in (None, target.accelerator):
                is_meant = package == "torch" or package in target.allow
                yield Lack("missing-library", name, library.path, not is_meant)

    def _is_in_no_wheel(self, name: str) -> bool:
        """Whether a name with a hash, which no system has, is in no unread wheel either."""
        if self._lacks_dependencies or self._out_of_reach:
            return False
        has_unread_torch = self._target.torch.provided or "torch" in self._lock.omitted
        return not has_unread_torch or "torch" in self._code or bool(owner_of(without_hash(name)))

    def _missing_cudnn(self, library: Library) -> Iterator[Lack]:
        """A wheel's copy of libcudnn is only a front, which opens cuDNN's other parts by name."""
        front = _CUDNN.fullmatch(without_hash(library.name))
        if not front or front[1] or self._target.accelerator != "cuda":
            return
        major = int(front[2])
        part = f"libcudnn_{'ops_infer' if major == 8 else 'graph'}.so.{major}"
        names = {*self.suppliers, *self._of_the_image("libcudnn")} - {library.name}
        majors = {int(match[2]) for match in map(_CUDNN.fullmatch, names) if match}
        is_in_image = self.is_in_image(part) or self.is_in_image(f"libcudnn.so.{major}")
        if major >= 8 and major not in majors and not is_in_image:
            yield Lack("missing-library", part, library.path, is_certain=bool(majors))

    def _missing_cuda_functions(self, package: str, library: Library) -> Iterator[Lack]:
        """What it calls, and the CUDA runtime that it would get from the lock does not have."""
        wanted = library.wants["cuda"]
        loaded = self._closure(package, [library], own_only=False) if wanted else []
        runtimes = [each for each in loaded if without_hash(each.name).startswith(CUDA_RUNTIME)]
        if any({each.name, each.soname} & {*library.needed} for each in runtimes):
            for symbol in _defined_by_none(wanted, [*loaded, *self._code[package].libraries]):
                yield Lack("missing-symbol", symbol, library.path)

    def _is_surely_absent(self, name: str, owner: str) -> bool:
        """Whether a library that no wheel has cannot come from something that was not read."""
        target = self._target
        if owner in PACKAGES:
            return PACKAGES[owner] in self._code
        if self._lacks_dependencies or any(vendor_of(package) == owner for package in self._unread):
            return False
        if owner != target.accelerator:
            return True
        if target.torch.provided:  # the image has the toolkit that its torch was built with
            known = self._of_the_image(name.partition(".so")[0])
            return bool(known) and name not in known and not name.endswith(".so")
        return "torch" not in self._unread

    def _of_the_image(self, stem: str) -> set[str]:
        """The names under which a provided torch is known to bring a library, such as libcudart."""
        needed = {name for library in self._loaded_by_torch for name in library.needed}
        major = cuda_major_in(self._target.torch.label)
        if major and any(cuda_major_of_library(name) not in (None, major) for name in needed):
            needed = set()  # the build that was read is for another CUDA than the image's
        names = {name for name in (*needed, *self.suppliers) if name.startswith(f"{stem}.so.")}
        if major and stem in NUMBERED_AS_CUDA:
            names.add(f"{stem}.so.{major}")
        return names

    def _missing_symbols(self, package: str, library: Library) -> Iterator[Lack]:
        for owner, name in PACKAGES.items():
            code = self._code.get(name, NativeCode())
            if not (missing := _defined_by_none(library.wants[owner], code.libraries)):
                continue
            # Some libraries leave out what they need, and rely on its having been loaded.
            loaded = self._closure(package, [library], own_only=False)
            is_damaged = any(owner_of(posixpath.basename(path)) for path in code.damaged)
            skipped = code.skipped if name == "torch" else ()
            for symbol in _defined_by_none(missing, [*self._code[package].libraries, *loaded]):
                unread = tuple(path for path in skipped if may_define(path, symbol))
                is_certain = name in self._code and not (is_damaged or unread)
                yield Lack("missing-symbol", symbol, library.path, is_certain, unread)

    @cached_property
    def _loaded_by_torch(self) -> list[Library]:
        roots = [group[0] for group in choices_in("torch", self._torch.libraries, self._target)]
        return self._closure("torch", roots, own_only=True)


def _defined_by_none(symbols: Iterable[str], libraries: Iterable[Library]) -> list[str]:
    missing = set(symbols)
    for library in libraries:
        missing = missing - library.defines
    return sorted(missing)


def _nearness(library: Library, needer: Library) -> tuple[bool, int]:
    """How likely a library is the one of its name that is meant: the nearest, of one processor."""
    shared = posixpath.commonprefix([library.path, needer.path])
    return library.processor == needer.processor, len(shared)
