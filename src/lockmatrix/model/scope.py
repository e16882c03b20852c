"""What a uv project is locked for, in words by which its lock and pyproject.toml compare."""

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


def scope_of(
    pythons: SpecifierSet, extras: Iterable[str], groups: Iterable[str], excluded: Iterable[object]
) -> frozenset[str]:
    """Each minor version of Python, extra, group and package that is excluded by name, in words."""
    minors = [n for n in range(7, 20) if not pythons.is_disjoint(SpecifierSet(f"==3.{n}.*"))]
    words = [f"Python 3.{minor}" for minor in minors]
    words += [f"the extra `{name}`" for name in extras]
    for entry in excluded:
        if isinstance(entry, str):
            words.append(f"the exclusion of `{canonicalize_name(entry)}`")
    return frozenset([*words, *(f"the group `{name}`" for name in groups)])
