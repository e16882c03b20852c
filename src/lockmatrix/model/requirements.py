"""Demands on packages, and all that a target's input files ask for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

from packaging.markers import Marker
from packaging.ranges import VersionRange
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from lockmatrix.model.origins import (
    CommandLine,
    InputLine,
    Location,
    Origin,
    PackageMetadata,
    RuntimeLine,
    Strategy,
)
from lockmatrix.model.sources import Source

Role = Literal["requirement", "constraint", "override", "package"]
#: Options of a requirements file by long name, with their values. A flag's is empty.
Options = tuple[tuple[str, str], ...]

# Targets share most of their pins.
_version = lru_cache(maxsize=20_000)(Version)


@dataclass(frozen=True)
class Demand:
    """A requirement and who made it: a line, a rule, an option or a package's metadata."""

    name: str
    origin: Origin
    specifier: SpecifierSet = field(default_factory=SpecifierSet)
    role: Role = "requirement"
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    source: Source | None = None
    editable: bool = False
    #: As `sha256:DIGEST`. If there are any, only those files may be installed.
    hashes: tuple[str, ...] = ()
    #: The URL or path of the only index that may serve it, from `[tool.uv.sources]`.
    index: str | None = None

    @classmethod
    def constraint(cls, name: str, specifier: str, origin: Origin) -> Self:
        """A demand that bounds a package's version, and does not ask for the package."""
        return cls(name, origin, SpecifierSet(specifier), "constraint")

    def __str__(self) -> str:
        if self.source:
            return f"{self.name_and_extras} @ {self.source}"
        return f"{self.name_and_extras}{self.specifier}"

    @property
    def name_and_extras(self) -> str:
        """For example `ray[default,serve]`."""
        return f"{self.name}[{','.join(sorted(self.extras))}]" if self.extras else self.name

    @property
    def location(self) -> Location | None:
        """Where in the project's files the demand stands, if it stands in one."""
        if isinstance(self.origin, PackageMetadata | CommandLine | Strategy):
            return None
        return self.origin.location

    @property
    def file(self) -> str | None:
        """The file of its location."""
        return self.location.file if self.location else None

    @property
    def has_other_hashes(self) -> bool:
        """Whether any of its hashes is no SHA-256, which is all that indexes and locks give."""
        return not all(each.startswith("sha256:") for each in self.hashes)

    @property
    def exact_version(self) -> Version | None:
        """The one version that `==` or `===` names."""
        for each in self.specifier:
            if each.operator in ("==", "==="):
                with suppress(InvalidVersion):  # a wildcard, or an arbitrary string
                    return _version(each.version)
        return None

    @property
    def unlabelled(self) -> Self:
        """The same demand on any build: `==2.13.0+cpu` becomes `==2.13.0`."""
        kept = []
        for clause in self.specifier:
            excludes_one_build = clause.operator == "!=" and "+" in clause.version
            if not excludes_one_build:
                kept.append(str(clause).partition("+")[0])
        return replace(self, specifier=SpecifierSet(",".join(kept)))

    def allows(self, version: Version | None) -> bool:
        """Whether the version fits. None always does: a pin by URL has no version."""
        return version is None or self.specifier.contains(version, prereleases=True)


def merged_options(first: Options, second: Options) -> Options:
    """The options of both, in their order, with no repeats."""
    return tuple(dict.fromkeys((*first, *second)))


def window_of(demands: Iterable[Demand]) -> VersionRange:
    """The versions that all of the demands allow."""
    allowed = SpecifierSet()
    for demand in demands:
        allowed &= demand.specifier
    return allowed.to_range()


def binding(demands: list[Demand]) -> list[Demand]:
    """Those of the demands on one package that count: its overrides, or else all."""
    return [demand for demand in demands if demand.role == "override"] or demands


def first_line_of(demands: Iterable[Demand]) -> Location | None:
    """The location of the first demand that has a line to point at."""
    for demand in demands:
        if demand.location and demand.location.line:
            return demand.location
    return None


def from_runtime(demand: Demand) -> Demand:
    """Mark a line, or a package's own requirement, as coming with the `runtime` files."""
    origin = demand.origin
    if isinstance(origin, PackageMetadata):
        return replace(demand, origin=replace(origin, in_runtime=True))
    assert isinstance(origin, InputLine)
    return replace(demand, origin=RuntimeLine(origin.location, origin.included_at))


@dataclass(frozen=True)
class Inputs:
    """All that a set of requirement files asks of one target."""

    demands: tuple[Demand, ...] = ()
    #: Lines whose marker excludes the target.
    dropped: tuple[Demand, ...] = ()
    #: Options such as `--extra-index-url`, with their values.
    options: Options = ()
    files: frozenset[str] = frozenset()
    #: The options that no lock obeys, each with its line.
    unused: tuple[tuple[str, Location], ...] = field(default=(), compare=False)
    #: The `requires-python` of each pyproject.toml.
    pythons: tuple[tuple[SpecifierSet, Location], ...] = field(default=(), compare=False)

    @property
    def requirements(self) -> list[Demand]:
        """The demands that ask for a package, and do not merely bound it."""
        return [demand for demand in self.demands if demand.role == "requirement"]

    @cached_property
    def all_by_name(self) -> Mapping[str, list[Demand]]:
        """The demands on each package, overridden or not."""
        groups = defaultdict(list)
        for demand in self.demands:
            groups[demand.name].append(demand)
        return dict(groups)

    @cached_property
    def by_name(self) -> Mapping[str, list[Demand]]:
        """The demands that bind each package: its overrides, where it has any."""
        return {name: binding(group) for name, group in self.all_by_name.items()}

    def values_of(self, option: str) -> list[str]:
        """Each value that the files give an option, in their order."""
        return [value for name, value in self.options if name == option]
