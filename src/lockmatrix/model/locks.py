"""Locks and their pins."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.model.artifacts import Artifact, artifact_named, filename_in
from lockmatrix.model.origins import Location, LockedPin
from lockmatrix.model.requirements import Demand, Options, Role
from lockmatrix.model.sources import Source, is_archive
from lockmatrix.model.vendors import public

if TYPE_CHECKING:  # an offline `check` need not load it
    from lockmatrix.model.installed import Distribution


@dataclass(frozen=True)
class InputFile:
    """An input that names a pinned package, as a lock's `# via` comment records it."""

    file: str
    role: Role = "requirement"
    #: The branch or tag that it asked for, if the package comes from a repository.
    revision: str | None = None


@dataclass(frozen=True)
class Pin:
    """One package of a lock: a release on an index, or a source."""

    name: str
    #: None if it has a source.
    version: Version | None
    source: Source | None = None
    editable: bool = False
    hashes: tuple[str, ...] = ()
    #: The packages that need this one.
    parents: tuple[str, ...] = ()
    named_in: frozenset[InputFile] = frozenset()
    from_torch_index: bool = False
    #: The URL or path of the index that it is from: in a uv.lock, or where a source names one.
    index: str | None = field(default=None, compare=False)
    artifacts: tuple[Artifact, ...] = field(default=(), compare=False)
    #: The files that a uv.lock lists with no hash, beside others that have one.
    unhashed: tuple[str, ...] = field(default=(), compare=False)
    location: Location | None = field(default=None, compare=False)
    #: What it requires of the lock's other packages, such as `numpy>=2`. Only our own locks have
    #: this and the two digests.
    needs: tuple[str, ...] = field(default=(), compare=False)
    checksum: str = field(default="", compare=False)
    #: Of what the inputs and other pins asked of it when it was locked.
    asked_digest: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.name} @ {self.source}" if self.source else f"{self.name}=={self.version}"

    @property
    def release(self) -> str:
        """The version, or the source that stands for it."""
        return str(self.source or self.version)

    @cached_property
    def label(self) -> str:
        """Its build label, which a wheel given by URL has in its file's name. Empty if none."""
        file = artifact_named(filename_in(self.release), "") if self.source else self
        return (file and file.version and file.version.local) or ""

    @property
    def sha256_hashes(self) -> set[str]:
        """Its hashes of the kind that indexes give. Another tool's lock may have others."""
        return {each for each in self.hashes if each.startswith("sha256:")}

    def lists(self, file: Artifact) -> bool:
        """Whether the lock has this file of the release, by a hash or as one that has none."""
        return not file.hashes.isdisjoint(self.hashes) or file.filename in self.unhashed

    def hashes_not_among(self, files: Iterable[Artifact]) -> list[str]:
        """Its hashes that none of the files is known to have."""
        return sorted(set(self.hashes).difference(*(file.hashes for file in files)))

    @property
    def is_unhashable(self) -> bool:
        """Whether it comes from a repository or a folder."""
        return self.source is not None and not is_archive(self.source)

    @property
    def required_by_files(self) -> list[str]:
        """The inputs that ask for the package, and do not merely constrain it."""
        return sorted(each.file for each in self.named_in if each.role != "constraint")

    @cached_property
    def is_root(self) -> bool:
        """Whether it is in the lock for its own sake: an input asks for it, or no package does."""
        return not self.parents or bool(self.required_by_files)

    def same_release(self, other: "Pin | None") -> bool:
        """Whether both have one version or source, whatever their hashes and parents."""
        return other is not None and (self.version, self.source) == (other.version, other.source)

    def as_demand(self, role: Role = "requirement") -> Demand:
        """A demand that only this release meets."""
        specifier = SpecifierSet("" if self.source else f"=={self.version}")
        origin = LockedPin(self.location)
        return Demand(
            self.name, origin, specifier, role, source=self.source, editable=self.editable
        )


@dataclass(frozen=True)
class Freshness:
    """What uv says of a uv.lock. `unknown` if it cannot tell on the terms that it was given."""

    status: Literal["current", "stale", "unknown"]
    reason: str = ""
    location: Location | None = None
    package: str | None = None


@dataclass(frozen=True)
class Lock:
    """The packages of one target, and what its file says about them."""

    pins: tuple[Pin, ...] = ()
    #: The torch family, where the environment supplies it.
    provided: tuple[Pin, ...] = ()
    #: Other packages that something needs, and that are left out on purpose.
    omitted: tuple[str, ...] = ()
    options: Options = ()
    #: The header's `key: value` lines. Empty in another tool's lock.
    header: Mapping[str, str] = field(default_factory=dict, compare=False)
    #: The projects that a uv.lock is the lock of, if they are installed along with its pins.
    projects: tuple[Pin, ...] = ()
    #: By package, the extras that those projects ask of it.
    direct_extras: Mapping[str, Collection[str]] = field(default_factory=dict, compare=False)
    #: Why an installer would refuse a pylock file on the target. Empty if it would not.
    misfit: str = field(default="", compare=False)
    #: By number, the lines of a `pip freeze` that no other machine can install. They are no pins.
    dead_lines: Mapping[int, str] = field(default_factory=dict, compare=False)
    #: The text of the uv.lock that this is a view of.
    whole_text: str | None = field(default=None, compare=False, repr=False)
    #: If it was read from an environment, the packages there.
    installed: Mapping[str, "Distribution"] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def by_name(self) -> Mapping[str, Pin]:
        """Every package by its name, pinned and provided alike."""
        return {pin.name: pin for pin in (*self.pins, *self.provided)}

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        """For each package that needs others, their names in order."""
        children = defaultdict(list)
        for name in sorted(self.by_name):
            for parent in self.by_name[name].parents:
                children[parent].append(name)
        return dict(children)

    @cached_property
    def unhashable(self) -> list[Pin]:
        """The pins that come from a repository or a folder."""
        return [pin for pin in self.pins if pin.is_unhashable]

    @property
    def has_graph(self) -> bool:
        """Whether the lock says who needs its pins. A bare list of pins does not."""
        return any(pin.parents or pin.named_in for pin in self.pins)

    def version_of(self, name: str) -> Version | None:
        """A package's version. None if it is not here, or has a source in place of a version."""
        return self.by_name[name].version if name in self.by_name else None

    def as_installed(self, name: str) -> "Distribution | None":
        """A package in the environment that this was read from, unless its pin has moved since."""
        found = self.installed.get(name) if name in self.by_name else None
        return found if found and found.version == self.version_of(name) else None

    def is_wanted(self, name: str) -> bool:
        """Whether an installed package is there for its own sake, as far as anything tells."""
        if name not in self.installed or name not in self.by_name:
            return False
        return self.by_name[name].is_root or self.installed[name].is_requested

    def satisfies(self, *demands: Demand) -> bool:
        """Whether its versions meet all of the demands. A package that it lacks meets any."""
        return all(demand.allows(self.version_of(demand.name)) for demand in demands)

    def chain_to(self, name: str) -> list[str]:
        """A shortest path of dependencies from an input down to the package."""
        paths, seen = deque([[name]]), {name}
        while paths:
            path = paths.popleft()
            pin = self.by_name.get(path[0])
            if pin is None or pin.is_root:
                return path
            paths.extend([parent, *path] for parent in pin.parents if parent not in seen)
            seen.update(pin.parents)
        return [name]


def reachable(
    pins: Iterable[Pin],
    roots: Iterable[str],
    follows: Callable[[str, str], bool] = lambda parent, child: True,
) -> set[str]:
    """The roots and all that they need, along the edges that `follows` accepts."""
    children = defaultdict(list)
    for pin in pins:
        for parent in pin.parents:
            children[parent].append(pin.name)
    found = set(roots)
    pending = list(found)
    while pending:
        parent = pending.pop()
        new = [child for child in children[parent] if child not in found and follows(parent, child)]
        found.update(new)
        pending.extend(new)
    return found


def versions_of(name: str, locks: Mapping[str, Lock]) -> dict[str, Version]:
    """Each target's version of a package. Builds of one release count as one version."""
    versions = {target: lock.version_of(name) for target, lock in locks.items()}
    return {target: public(version) for target, version in versions.items() if version}


def differing(locks: Mapping[str, Lock]) -> list[str]:
    """The packages that are at different versions on different targets."""
    first: dict[str, Pin] = {}
    pins = (pin for lock in locks.values() for pin in lock.by_name.values())
    names = {pin.name for pin in pins if first.setdefault(pin.name, pin) is not pin}
    return sorted(name for name in names if len(set(versions_of(name, locks).values())) > 1)
