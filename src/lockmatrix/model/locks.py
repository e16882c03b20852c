"""Locks and their pins."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.origins import Location
from lockmatrix.model.requirements import ARCHIVES, Demand, Role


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
