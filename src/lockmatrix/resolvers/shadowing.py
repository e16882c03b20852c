"""Stop before taking a name from one index, when another that this machine is set to ask has it.

A lock follows the project's own files, so that index is not searched. But if it has a private
package, what the default index has under the same name is a stranger's.

A mere copy stops nothing, nor does torch in find-links. On one of PyTorch's indexes only torch and
its vendor's packages count, and only if the target has no `torch` key. An index that does not
answer leaves the command incomplete.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.uv_config import DeclaredIndex
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.errors import UnreachableError
from lockmatrix.index.indexes import Index
from lockmatrix.index.settings import Settings
from lockmatrix.model.artifacts import Artifact, filename_in
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import comes_with_torch
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.resolvers.protocol import Request, ResolutionError, Resolver
from lockmatrix.resolvers.uv_runner import packages_named
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.redaction import MASK, public_url, without_credentials
from lockmatrix.system.threads import in_parallel


def unsearched(settings: Settings, catalog: Catalog) -> list[DeclaredIndex]:
    """The indexes that this machine's uv or pip would search, and the catalog does not."""
    searched = {without_credentials(index.url) for index in catalog.indexes}
    default, names, found = settings.declared_default, set(), []
    for each in settings.indexes:
        name = each.entry.get("name")
        is_replaced = name in names  # uv keeps the first index of a name
        names |= {name} - {None}
        if each.layer.is_committed or is_replaced or not each.option:
            continue
        # Of the default indexes that lost, only pip's may be the one that the user relies on.
        has_lost = each.layer.tool == "pip" and default not in (None, each)
        if each.is_default and not (has_lost and default and not default.layer.is_committed):
            continue
        is_asked = each.is_flat or catalog.default is not None
        if is_asked and without_credentials(settings.index_of(each).url) not in searched:
            found.append(each)
    return found


def declaration_of(index: Index, target: Target) -> str:
    """The line that makes an index the project's own, and where it goes."""
    url = public_url(index.url, index.secrets).replace(MASK, "${TOKEN}")
    return format_of(target).how_to_declare(target, url, is_flat=index.flat)


@dataclass(frozen=True)
class Shadows:
    """Compares what a target would take with what this machine's other indexes have."""

    settings: Settings
    catalog: Catalog
    target: Target
    others: Sequence[DeclaredIndex]
    demands: Sequence[Demand] = ()
    #: If it is set, the gate lets no other package be built.
    buildable: Collection[str] | None = None

    @property
    def is_needed(self) -> bool:
        """Whether there is anything to compare, or any build to hold."""
        return bool(self.others or self._private) or self.buildable is not None

    @cached_property
    def _private(self) -> set[str]:
        """The names that a source takes from an index which no build is given."""
        names = set()
        for demand in self.demands:
            if demand.index and not comes_with_torch(demand.name):
                index = self.catalog.index_at(demand.index)
                if not (index.is_torch_index or index in self.catalog.indexes):
                    names.add(demand.name)
        return names

    def refuse(self, pins: Iterable[Pin]) -> None:
        """Raise InputError for a package of theirs. A pin with no version stands for its name."""
        for pin, declared in self.find(pins):
            index = self.settings.index_of(declared)
            raise InputError(
                f"`{pin.name}` is on {public_url(index.url, index.secrets)}, which only "
                f"{declared.layer.name_of(declared.key)} names, and target `{self.target.name}` "
                "would look for it elsewhere",
                hint=f"to take it from there, put {declaration_of(index, self.target)}; "
                "or else unset that setting",
            )

    def gate(self, allowed: Iterable[str]) -> BuildGate | None:
        """Holds each build until its names have been compared. None if there is nothing to do."""
        gate = BuildGate(self.refuse_to_run, set(allowed), self.buildable)
        return gate if self.is_needed else None

    def refuse_to_run(self, names: Collection[str]) -> None:
        """`refuse` what a build has in hand. A name that our indexes lack came by a source."""
        for name in sorted(self._private.intersection(names)):
            if self.catalog.all_artifacts(name):
                raise InputError(
                    f"a build needs `{name}`, and would not take it from the index that its "
                    "source names, as sources do not apply to other packages' builds",
                    hint="remove `explicit = true` from that index",
                )
        held = [pin for pin, _ in self.find(Pin(name, None) for name in names)]
        self.refuse(pin for pin in held if self.catalog.all_artifacts(pin.name))

    def find(self, pins: Iterable[Pin]) -> Iterator[tuple[Pin, DeclaredIndex]]:
        """Each package that one of them has, other than as a copy."""
        unrouted = [pin for pin in pins if not (pin.source or pin.index or pin.from_torch_index)]
        others = [(each, self.settings.index_of(each)) for each in self.others]

        def holders(pin: Pin) -> list[tuple[Pin, DeclaredIndex]]:
            return [(pin, each) for each, index in others if self._differs(pin, each, index)]

        for pairs in in_parallel(holders, unrouted if others else ()):
            yield from pairs

    def _differs(self, pin: Pin, declared: DeclaredIndex, index: Index) -> bool:
        # Find-links are where an environment gets its torch, whichever build is locked.
        has_own_torch = index.flat or self.target.torch.index or self.target.torch.provided
        if has_own_torch if comes_with_torch(pin.name) else index.is_torch_index:
            return False  # PyTorch's other packages are public ones, though it rebuilds some
        try:
            files = self.catalog.client.artifacts(index, pin.name)
        except UnreachableError as error:
            raise UnavailableError(
                f"cannot tell whether the index of {declared.layer.name_of(declared.key)} has "
                f"`{pin.name}`: {error}",
                hint="make it answer, or unset that setting",
            ) from error
        return bool(files) and not self._are_copies(pin, files, declared)

    def _are_copies(self, pin: Pin, files: Sequence[Artifact], declared: DeclaredIndex) -> bool:
        """Whether its newest release and the pinned one are the very files that we would take."""
        files = self.catalog.installable(files) or files
        pinned = [file for file in files if file.version == pin.version]
        # Where pip looks on, uv stops at the first index that has a name.
        if pin.version and not pinned and declared.layer.tool == "uv" and not declared.is_flat:
            return False
        newest = max(file.version for file in files)
        witnesses = {*pinned, *(file for file in files if file.version == newest)}
        # Comparing may take a download, so the answer is kept for as long as the files stay.
        facts = [sorted((f.url, f.hash) for f in witnesses), [i.url for i in self.catalog.indexes]]
        compared = self.settings.cache / "copies" / digest(facts)
        if compared.exists():
            return True
        client = self.catalog.client
        ours = {file.filename: file for file in reversed(self.catalog.all_artifacts(pin.name))}
        for file in witnesses:
            if file.filename not in ours:
                return False
            pair = file, ours[file.filename]
            if len({each.sha256 or client.sha256(each.url) for each in pair}) > 1:
                return False
        write_to_cache(compared, b"")
        return True


def resolve_without_shadows(
    resolver: Resolver, uv: Resolver, shadows: Shadows, request: Request
) -> list[Pin]:
    """Resolve. Raises InputError for a name that this machine has elsewhere, before it can run."""
    own = {demand.name for demand in request.demands if demand.source or demand.index}
    own |= request.routed | request.excluded
    request = replace(request, gate=shadows.gate(own))
    try:
        pins = uv(request)
        # pip's builds cannot be held, so it is asked only if there is nothing to build.
        if resolver is not uv and all(_has_wheel(request, pin) for pin in pins):
            pins = resolver(request)
    except ResolutionError as error:
        names = set(packages_named(str(error))) - own
        shadows.refuse(Pin(name, None) for name in sorted(names))
        raise
    shadows.refuse(pin for pin in pins if pin.name not in own)
    return pins


def _has_wheel(request: Request, pin: Pin) -> bool:
    if pin.source:
        return filename_in(str(pin.source)).endswith(".whl")
    catalog = request.catalog.only(request.routes.get(pin.name))
    return any(map(catalog.fits, catalog.artifacts_of(pin)))


def refuse_other_strategy(settings: Settings, request: Request, pins: Iterable[Pin]) -> None:
    """Raise InputError where this machine's `index-strategy` might choose another index."""
    catalog, target = request.catalog, request.target
    indexes = [index for index in catalog.indexes if not (index.flat or index.is_torch_index)]
    for layer, key in settings.unapplied:
        if key != "index-strategy" or layer.settings[key] == target.index_strategy:
            continue
        for pin in pins if indexes[1:] else ():
            is_free = not pin.source and pin.name not in request.routes
            if is_free and sum(bool(catalog.client.artifacts(i, pin.name)) for i in indexes) > 1:
                raise InputError(
                    f"{layer.name_of(key)} would change how `{pin.name}` is chosen, as several "
                    f"indexes have it, and target `{target.name}` has `{target.index_strategy}`",
                    hint="unset it, or give the target the same `index-strategy`",
                )
