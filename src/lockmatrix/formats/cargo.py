"""The crates in a Cargo.lock that mirror a Python package."""

import re
from functools import lru_cache

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Crate, LockedCrate, Project
from lockmatrix.system.files import line_of, read_text


@lru_cache(maxsize=8)
def crates_in(text: str, file: str) -> tuple[tuple[str, str], ...]:
    """The name and version of each crate in the text of a Cargo.lock."""
    packages = parse_toml(text, file).get("package", ())
    try:
        return tuple((str(each["name"]), str(each["version"])) for each in packages)
    except (KeyError, TypeError) as error:
        raise InputError(f"{file}: a `[[package]]` lacks its name or version") from error


def read_crates(project: Project) -> list[LockedCrate]:
    """The locked versions of the project's `[[cargo]]` crates."""
    found = []
    for crate in project.crates:
        text = read_text(project.root, crate.lockfile)
        if not (versions := versions_of_crate(crate, text)):
            advice = did_you_mean(crate.name, dict(crates_in(text, crate.lockfile)))
            raise InputError(f"{crate.lockfile} has no crate `{crate.name}`{advice}")
        found += versions
    return found


def versions_of_crate(crate: Crate, text: str) -> list[LockedCrate]:
    """Each version at which Cargo holds the crate."""
    found = []
    for name, version in crates_in(text, crate.lockfile):
        if name == crate.name:
            line = line_of(text, f'name = "{name}"', f'version = "{version}"')
            if not re.fullmatch(r"\d+\.\d+\.\d+([-+].*)?", version):
                raise InputError(f"{crate.lockfile}: `{version}` is not a version of `{name}`")
            found.append(LockedCrate(name, version, crate.tracks, Location(crate.lockfile, line)))
    return found
