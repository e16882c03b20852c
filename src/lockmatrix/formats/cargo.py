"""The crates in a Cargo.lock that mirror a Python package."""

import re
from dataclasses import dataclass
from pathlib import Path

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Crate, Project
from lockmatrix.system.files import line_of, read_text

# Cargo always writes these two lines together, and a TOML parser would take longer than `check`.
_PACKAGE = re.compile(r'^name = "([^"]+)"\s*\nversion = "(\d+\.\d+\.\d+[^"]*)"', re.MULTILINE)


@dataclass(frozen=True)
class LockedCrate:
    name: str
    version: str
    tracks: str
    location: Location


def crates_in(root: Path, lockfile: str) -> list[tuple[str, str]]:
    return _PACKAGE.findall(read_text(root, lockfile))


def read_crates(project: Project) -> list[LockedCrate]:
    return [each for crate in project.crates for each in _versions_of(project.root, crate)]


def _versions_of(root: Path, crate: Crate) -> list[LockedCrate]:
    """Cargo may hold a crate at several versions."""
    text = read_text(root, crate.lockfile)
    packages = _PACKAGE.findall(text)
    found = [
        LockedCrate(name, version, crate.tracks, Location(crate.lockfile, line))
        for name, version in packages
        if name == crate.name
        for line in [line_of(text, f'name = "{name}"', f'version = "{version}"')]
    ]
    if not found:
        advice = did_you_mean(crate.name, (name for name, _ in packages))
        raise InputError(f"{crate.lockfile} has no crate `{crate.name}`{advice}")
    return found
