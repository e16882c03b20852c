"""What a target is asked to hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Literal, Self

from packaging.markers import Marker
from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from lockmatrix.model.origins import Location

ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")

Role = Literal["requirement", "constraint", "override", "package"]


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
