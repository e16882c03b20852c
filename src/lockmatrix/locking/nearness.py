"""Which releases are nearest to a version that a pin has to leave."""

from collections.abc import Iterable

from packaging.version import Version


def by_nearness(versions: Iterable[Version], old: Version) -> list[Version]:
    """The versions, nearest first.

    Those that share more of the old one's leading numbers come first, and among them the newer
    ones before the older. So from 2.61.0 the order is 2.61.1, 2.62.0, 2.60.0, 3.0.0, 1.9.0.
    """
    ascending = sorted(set(versions))
    newer = [version for version in ascending if version >= old]
    older = [version for version in reversed(ascending) if version < old]
    return sorted([*newer, *older], key=lambda version: -_shared_numbers(version, old))


def _shared_numbers(one: Version, other: Version) -> int:
    """How many of the major, minor and micro numbers agree, from the left."""
    pairs = [(one.major, other.major), (one.minor, other.minor), (one.micro, other.micro)]
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))
