"""How packages that have no wheel are built, or that they may not be."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Source

#: True for every package, or the names of some.
Packages = bool | tuple[str, ...]


def is_among(name: str, packages: Packages) -> bool:
    """Whether a setting that is for all packages or for some covers this one."""
    return packages if isinstance(packages, bool) else name in packages


def joined(*settings: Packages | None) -> Packages:
    """All the packages that any of the settings covers."""
    names: set[str] = set()
    for packages in settings:
        if packages is True:
            return True
        names.update(packages or ())
    return tuple(sorted(names)) or False


@dataclass(frozen=True)
class BuildKeys:
    """A target's own keys for builds. Where one is unset, the project's `[tool.uv]` speaks."""

    constraints: tuple[str, ...] = ()
    #: By package, requirements as uv takes them: strings, or tables with `match-runtime`.
    extra_dependencies: Mapping[str, tuple[Any, ...]] | None = field(default=None, hash=False)
    no_isolation: Packages | None = None
    no_build: Packages | None = None

    def over(self, base: "BuildKeys") -> "BuildKeys":
        """The keys for an environment that holds another target's packages too."""
        extras = {**(base.extra_dependencies or {}), **(self.extra_dependencies or {})}
        return BuildKeys(
            tuple(dict.fromkeys((*base.constraints, *self.constraints))),
            extras or None,
            joined(base.no_isolation, self.no_isolation) or None,
            joined(base.no_build, self.no_build) or None,
        )


@dataclass(frozen=True)
class ExtraDependency:
    """A requirement that a package's build has and does not declare."""

    requirement: str
    #: The build must get the version that the lock has.
    matches_runtime: bool = False

    @property
    def name(self) -> str:
        """That of its package."""
        return canonicalize_name(Requirement(self.requirement).name)


@dataclass(frozen=True)
class Builds:
    """All that holds for one target's builds."""

    constraints: tuple[Demand, ...] = ()
    extra_dependencies: Mapping[str, tuple[ExtraDependency, ...]] = field(default_factory=dict)
    #: By package, variables for its build's environment.
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    no_isolation: Packages = False
    no_build: Packages = False
    #: The settings that back ends are given, and the packages whose wheels are passed over.
    choices: tuple[tuple[str, object], ...] = ()
    #: Constraints that give a build the target's own torch. None until a build has asked for torch.
    torch: tuple[Demand, ...] | None = None

    @property
    def facts(self) -> list[object]:
        """What decides how a build turns out, for a digest. Empty if nothing is set."""
        constraints = sorted(map(str, self.constraints))
        facts: list[object] = [constraints, self.extra_dependencies, self.variables]
        facts += [self.no_isolation, *self.choices]
        return facts if any(facts) else []

    @property
    def matching_runtime(self) -> list[str]:
        """The packages that some build must get at the lock's version."""
        extras = (each for listed in self.extra_dependencies.values() for each in listed)
        return [each.name for each in extras if each.matches_runtime]

    def constrained(self, more: tuple[Demand, ...]) -> "Builds":
        """The same with further constraints on what builds depend on."""
        return replace(self, constraints=(*self.constraints, *more))

    def forbids(self, name: str, source: Source | None) -> bool:
        """Whether a package comes from a source that must be built, and may not be."""
        is_wheel = str(source).partition("#")[0].partition("?")[0].endswith(".whl")
        return source is not None and not is_wheel and is_among(name, self.no_build)
