"""The glibc that a lock is for, where only its pins' wheels can tell."""

import re
from collections.abc import Iterable, Sequence

from lockmatrix.model.artifacts import artifact_named
from lockmatrix.model.platforms import Platform

_MANYLINUX = re.compile(r"manylinux_2_(\d+)")
#: uv has no platform between glibc 2.28 and this one.
_NEXT_KNOWN = 31


def with_glibc_for(platform: Platform, releases: Iterable[Sequence[str]]) -> Platform:
    """The platform, with the oldest glibc on which each release has a wheel, if that is newer.

    Each release is the names of its files.
    """
    if platform.glibc is None:
        return platform
    needed = platform.glibc
    # Parsing a name is slow, and few are for this processor and this Python.
    ours = re.compile(rf"-(none|abi3|cp{platform.abi})-(any|.*{platform.arch})")
    for filenames in releases:
        wheels = [name for name in filenames if ours.search(name)]
        if any(int(minor) > needed for name in wheels for minor in _MANYLINUX.findall(name)):
            needed = max(needed, _oldest_glibc(platform, wheels))
    if needed == platform.glibc:
        return platform
    return Platform.parse(
        f"{platform.arch}-manylinux_2_{max(needed, _NEXT_KNOWN)}", platform.python
    )


def _oldest_glibc(platform: Platform, filenames: Sequence[str]) -> int:
    """The oldest glibc that has one of these wheels. Zero if none is for the platform at all."""
    minors = []
    for filename in filenames:
        wheel = artifact_named(filename, "")
        for tag in wheel.tags & platform.tags_of_newer_systems if wheel else ():
            named = _MANYLINUX.match(tag.platform)
            minors.append(int(named[1]) if named else 0)
    return min(minors, default=0)
