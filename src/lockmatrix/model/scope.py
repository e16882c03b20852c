"""What a uv project is locked for, in words by which its lock and pyproject.toml compare."""

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet


def scope_of(pythons: SpecifierSet, extras: Iterable[str], groups: Iterable[str]) -> frozenset[str]:
    """Each minor version of Python, each extra and each group, in words."""
    minors = [n for n in range(7, 20) if not pythons.is_disjoint(SpecifierSet(f"==3.{n}.*"))]
    words = [f"Python 3.{minor}" for minor in minors]
    words += [f"the extra `{name}`" for name in extras]
    return frozenset([*words, *(f"the group `{name}`" for name in groups)])
