"""Requirements, locks and findings, as plain frozen data."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, reduce
from typing import Literal, Self

from packaging.markers import Marker
from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.version import InvalidVersion, Version

ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")

Role = Literal["requirement", "constraint", "override", "package"]
Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Location:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Demand:
    """A requirement and who made it: a line, a rule, an option or a package's metadata."""

    name: str
    origin: Location
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    role: Role = "requirement"
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    #: A URL with its variables unexpanded, or a path relative to the project's root.
    url: str | None = None
    editable: bool = False
    #: The `-r` and `-c` lines that lead here, innermost first.
    included_at: tuple[Location, ...] = ()
    note: str = ""

    @classmethod
    def constraint(cls, name: str, specifier: str, origin: Location, note: str = "") -> Self:
        return cls(name, origin, SpecifierSet(specifier), "constraint", note=note)

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}" + (f" @ {self.url}" if self.url else str(self.specifier))

    @property
    def exact_version(self) -> Version | None:
        for each in self.specifier:
            if each.operator in ("==", "==="):
                with suppress(InvalidVersion):  # a wildcard, or an arbitrary string
                    return Version(each.version)
        return None

    @property
    def unlabelled(self) -> Self:
        """The same demand on any build: `==2.13.0+cpu` becomes `==2.13.0`."""
        kept = [str(each).partition("+")[0] for each in self.specifier if each.operator != "!="]
        kept += [
            str(each)
            for each in self.specifier
            if each.operator == "!=" and "+" not in each.version
        ]
        return replace(self, specifier=SpecifierSet(",".join(kept)))

    def allows(self, version: Version | None) -> bool:
        """A pin by URL has no version to hold against a specifier."""
        return version is None or self.specifier.contains(version, prereleases=True)


def window_of(demands: Iterable[Demand]) -> VersionRange:
    """The versions that all of the demands allow."""
    return reduce(lambda both, one: both & one.specifier, demands, SpecifierSet()).to_range()


@dataclass(frozen=True)
class Inputs:
    """All that a set of requirement files asks of one target."""

    demands: tuple[Demand, ...] = ()
    #: Lines whose marker excludes the target.
    dropped: tuple[Demand, ...] = ()
    #: Options such as `--extra-index-url`, with their values.
    options: tuple[tuple[str, str], ...] = ()
    files: frozenset[str] = frozenset()

    @property
    def requirements(self) -> list[Demand]:
        return [demand for demand in self.demands if demand.role == "requirement"]

    @cached_property
    def by_name(self) -> Mapping[str, list[Demand]]:
        """The demands that bind each package: its overrides, where it has any."""
        groups = defaultdict(list)
        for demand in self.demands:
            groups[demand.name].append(demand)
        return {
            name: [demand for demand in group if demand.role == "override"] or group
            for name, group in groups.items()
        }

    def values_of(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]


@dataclass(frozen=True)
class Artifact:
    """A wheel or an sdist on an index."""

    filename: str
    url: str
    version: Version
    #: Empty for an sdist.
    tags: frozenset[Tag] = frozenset()
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    uploaded: datetime | None = None
    has_metadata: bool = False


@dataclass(frozen=True)
class Pin:
    name: str
    #: None for a pin by URL or path.
    version: Version | None
    url: str | None = None
    editable: bool = False
    hashes: tuple[str, ...] = ()
    #: The packages that need this one.
    parents: tuple[str, ...] = ()
    #: The inputs that name it: `-r FILE` or `-c FILE`.
    sources: tuple[str, ...] = ()
    from_torch_index: bool = False
    artifacts: tuple[Artifact, ...] = field(default=(), compare=False)
    location: Location | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"

    @property
    def release(self) -> str:
        """The version, or what stands for it."""
        return self.url or str(self.version)

    @property
    def is_unhashable(self) -> bool:
        """A repository or a folder."""
        path = (self.url or "").partition("#")[0]
        return bool(path) and not (path.startswith("http") or path.endswith(ARCHIVES))

    def same_release(self, other: "Pin | None") -> bool:
        return other is not None and (self.version, self.url) == (other.version, other.url)

    def as_demand(self, role: Role = "requirement") -> Demand:
        specifier = SpecifierSet("" if self.url else f"=={self.version}")
        origin = self.location or Location("the lock")
        return Demand(self.name, origin, specifier, role, url=self.url, editable=self.editable)


@dataclass(frozen=True)
class Lock:
    pins: tuple[Pin, ...] = ()
    #: The torch family, where the environment supplies it.
    provided: tuple[Pin, ...] = ()
    #: Other packages that something needs, and that are left out on purpose.
    omitted: tuple[str, ...] = ()
    options: tuple[tuple[str, str], ...] = ()
    #: The header's `key: value` lines. Empty in another tool's lock.
    header: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def by_name(self) -> Mapping[str, Pin]:
        """Pinned and provided packages alike."""
        return {pin.name: pin for pin in (*self.pins, *self.provided)}

    @cached_property
    def unhashable(self) -> list[Pin]:
        """One is enough to leave a lock unhashed: pip takes hashes on every line or on none."""
        return [pin for pin in self.pins if pin.is_unhashable]

    def version_of(self, name: str) -> Version | None:
        return self.by_name[name].version if name in self.by_name else None

    def chain_to(self, name: str) -> list[str]:
        """A shortest path of dependencies from an input down to the package."""
        paths, seen = deque([[name]]), {name}
        while paths:
            path = paths.popleft()
            pin = self.by_name.get(path[0])
            if pin is None or not pin.parents or any(s[:2] != "-c" for s in pin.sources):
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
        new = [c for c in children[parent] if c not in found and follows(parent, c)]
        found.update(new)
        pending.extend(new)
    return found


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    #: The first line stands alone; later ones are evidence.
    message: str
    hint: str
    targets: tuple[str, ...] = ()
    package: str | None = None
    location: Location | None = None
