"""What a uv.lock is made for, apart from the requirements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Scope:
    """What a uv.lock was made for, or what its project would be locked for now."""

    requires_python: SpecifierSet
    #: Those of a view's projects. None if their files do not tell.
    extras: frozenset[str] | None
    groups: frozenset[str] | None
    #: The packages in `exclude-dependencies`.
    excluded: frozenset[str]
    #: The name of each of the workspace's projects, by its pyproject.toml.
    members: Mapping[str, str]

    @property
    def pythons(self) -> set[str]:
        """The minor versions of Python that it allows."""
        minors = (f"3.{number}" for number in range(7, 20))
        return {m for m in minors if not self.requires_python.is_disjoint(SpecifierSet(f"=={m}.*"))}


def excluded_names(entries: Iterable[object]) -> frozenset[str]:
    """The packages that `exclude-dependencies` takes out everywhere, and not below one package."""
    return frozenset(canonicalize_name(entry) for entry in entries if isinstance(entry, str))
