"""Gather the native code of a lock: no more of it than the verdict depends on.

Of a vendor's wheels, usually only `libcudart` is read. Short of `Need.LARGE`, a large library of
torch is read only in these cases:

- `libtorch_cpu.so`, about 120 MB: a package with no other error needs a symbol that the small
  libraries lack.
- `libtorch_cuda.so`, 350 to 670 MB: the target sets `archs`; or a package needs a GPU symbol, and
  is not known to be built for this torch.
- All of them: the target's glibc is older than the toolkits', or it excludes or overrides a part of
  the toolkit.
"""

from collections.abc import Collection
from dataclasses import replace

from packaging.version import Version

from lockmatrix.audit.bounds import on_target
from lockmatrix.audit.table import Need
from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.checks.binaries import find_link_errors
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import PACKAGES, Lack
from lockmatrix.checks.torch_pairs import find_other_torches, is_built_for_its_torch
from lockmatrix.model.binaries import (
    CUDA_RUNTIME,
    KERNELS_OF_TORCH,
    Listing,
    is_for_gpu,
    libraries_in,
    owner_of_symbol,
)
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import is_toolkit_part, is_triton, vendor_of
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.libraries import owner_of

#: Vendors' wheels are built for this glibc or an older one, though their tags may claim less.
_GLIBC_OF_TOOLKITS = 28
#: A library of torch or triton is large from this size on, as it is packed.
_LARGE_BYTES = 4 * 2**20


def from_wheels(session: Session, facts: Facts, depth: Need) -> Facts:
    """The facts, with what the target's wheels hold, as far as they can be fetched."""
    wheels = TargetWheels(session, facts, facts.releases)
    if Need.LISTINGS in depth:
        wheels.list_files(pin.name for pin in facts.lock.pins)
        facts = replace(facts, listings=wheels.listings)
    if Need.LIBRARIES in depth and facts.target.platform.system == "linux":
        return _CodeGatherer(session, wheels, facts, is_whole=Need.LARGE in depth).gathered()
    return replace(facts, unread=wheels.unread)


def from_environment(facts: Facts) -> Facts:
    """The facts, with what the installed packages hold."""
    installed = facts.lock.installed
    return replace(
        facts,
        listings={name: each.listing for name, each in installed.items()},
        code={name: each.code for name, each in installed.items()},
        torch_needs={name: each.requires for name, each in installed.items() if name == "torch"},
    )


class _CodeGatherer:
    """Reads the packages that are judged, then those that they link, then torch's large files."""

    def __init__(
        self, session: Session, wheels: TargetWheels, facts: Facts, *, is_whole: bool
    ) -> None:
        self._catalog = session.catalog_of(facts)
        self._wheels = wheels
        # These two are filled in place, as new facts would have to be linked anew.
        self._torch_needs: dict[str, list[Demand]] = {}
        self._torch_at_upload: dict[str, Version | None] = {}
        self._facts = replace(
            facts, torch_needs=self._torch_needs, torch_at_upload=self._torch_at_upload
        )
        self._pins = [pin.name for pin in facts.lock.pins]
        self._judged = [name for name in self._pins if facts.judges(name)]
        self._has_old_glibc = (facts.target.platform.glibc or 0) < _GLIBC_OF_TOOLKITS
        self._is_whole = is_whole

    def gathered(self) -> Facts:
        """The facts with the code."""
        self._read(self._judged)
        if lacks := self._lacks():
            owners = {owner_of(lack.name) or owner_of_symbol(lack.name) for lack in lacks}
            names = {PACKAGES.get(owner, "torch") for owner in owners}
            if owners - PACKAGES.keys():
                names.update(n for n in self._pins if is_toolkit_part(n) or vendor_of(n))
            is_provided = self._facts.target.torch.provided and "torch" in owners
            self._read(
                [name for name in names if name in self._pins] + ["torch"] * bool(is_provided)
            )
        if any(lack.is_certain for lack in self._lacks()):  # any wheel at all may supply it
            self._read(self._pins)
        self._ask_what_they_were_built_for()
        while more := self._large_libraries_needed():
            torch = self._wheels.code["torch"]
            self._wheels.read({"torch": sorted({*torch.paths} - {*torch.skipped} | more)})
            self._update()
        return self._facts

    def _lacks(self) -> list[Lack]:
        """The libraries and symbols that those read so far need, and do not have among them."""
        lacks = (lack for outcome in self._facts.linked.values() for lack in outcome.lacks)
        return [lack for lack in lacks if lack.code != "glibc-too-new"]

    def _read(self, names: Collection[str]) -> None:
        self._wheels.list_files(names)
        wheels = self._wheels
        new = wheels.listings.keys() - wheels.code.keys() - wheels.unread.keys()
        wheels.read({name: self._paths(name, wheels.listings[name]) for name in new & {*names}})
        self._update()

    def _update(self) -> None:
        wheels = self._wheels
        if (wheels.code, wheels.unread) != (self._facts.code, self._facts.unread):  # or link anew
            self._facts = replace(self._facts, code={**wheels.code}, unread={**wheels.unread})

    def _paths(self, name: str, listing: Listing) -> list[str]:
        """The libraries to read of a package, before it is known what others need of them."""
        paths, is_judged = list(libraries_in(listing)), name in self._judged
        torch = self._facts.lock.by_name.get("torch")
        if is_judged and self._has_old_glibc:
            return paths
        if is_toolkit_part(name) and not (torch and name in torch.parents):  # it has gigabytes
            return [path for path in paths if CUDA_RUNTIME in path]
        if not is_judged and name not in PACKAGES.values():
            return []
        if self._is_whole or not (name == "torch" or is_triton(name)):
            return paths
        if is_judged and name == "torch" and self._has_changed_toolkit():
            return paths
        kernels = KERNELS_OF_TORCH if is_judged and self._facts.target.archs else ()
        return [p for p in paths if listing[p].packed_size < _LARGE_BYTES or p.endswith(kernels)]

    def _has_changed_toolkit(self) -> bool:
        """Whether torch may have another toolkit than it asks for, and so fail to load itself."""
        overridden = [each.name for each in self._facts.inputs.demands if each.role == "override"]
        return any(map(vendor_of, [*self._facts.target.left_out, *overridden]))

    def _ask_what_they_were_built_for(self) -> None:
        facts, wheels, platform = self._facts, self._wheels, self._facts.target.platform
        torch = facts.target.torch_version(facts.lock)
        needs, dated = self._torch_needs, self._torch_at_upload
        if "torch" in facts.linked and facts.target.accelerator == "rocm":
            needs["torch"] = wheels.requirements("torch")
        for name, outcome in facts.linked.items():
            if name == "torch" or not (torch and outcome.torch_interface):
                continue
            own = (each for each in wheels.requirements(name) if platform.matches(each.marker))
            needs[name] = [each for each in own if each.name == "torch"]
            parents = facts.lock.by_name[name].parents if facts.lock.has_graph else self._pins
            wheels.list_files(parent for parent in parents if parent in self._pins)
            for theirs in map(wheels.requirements, parents):
                if on_it := on_target(self._catalog, theirs, name):
                    needs[name] += [*on_it, *on_target(self._catalog, theirs, "torch")]
            dated[name] = wheels.torch_at_upload(name, torch)
        self._update()

    def _large_libraries_needed(self) -> set[str]:
        """The unread libraries of torch that some package's verdict depends on; the GPU's last."""
        facts, failed = self._facts, set()
        if "torch" in facts.unread or not any(each.open_lacks for each in facts.linked.values()):
            return set()
        for found in (*find_link_errors(facts), *find_other_torches(facts)):
            if found.severity == "error" and not facts.project.accepts(found, facts.target.name):
                failed.add(found.package)
        wanted: set[str] = set()
        for name in facts.linked.keys() - failed:
            is_trusted = is_built_for_its_torch(facts, name)
            for lack in facts.linked[name].open_lacks:
                # The GPU's library is far the largest, and has what was built against it.
                if not (is_trusted and any(map(is_for_gpu, lack.may_be_in))):
                    wanted.update(lack.may_be_in)
        return {path for path in wanted if not is_for_gpu(path)} or wanted
