"""The crates in a Cargo.lock that mirror a Python package."""

from functools import lru_cache

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.toml import parse_toml
from lockmatrix.formats.validation import ANY_STRING, list_of, matching, open_table_of
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Crate, LockedCrate, Project
from lockmatrix.system.files import line_of, read_text

_PACKAGE = {"name": ANY_STRING, "version": matching(r"\d+\.\d+\.\d+([-+].*)?", "0.2.7")}
_CARGO_LOCK = open_table_of({"package": list_of(open_table_of(_PACKAGE, tuple(_PACKAGE)))})


@lru_cache(maxsize=8)
def crates_in(text: str, file: str) -> tuple[tuple[str, str], ...]:
    """The name and version of each crate in the text of a Cargo.lock."""
    problems: list[str] = []
    document = _CARGO_LOCK.read(parse_toml(text, file), "", problems)
    if problems:
        raise InputError(f"{file} is not a Cargo.lock: {problems[0]}")
    return tuple((each["name"], each["version"]) for each in document.get("package", ()))


def read_crates(project: Project) -> list[LockedCrate]:
    """The locked versions of the project's `[[cargo]]` crates."""
    found = []
    for crate in project.crates:
        found += _versions_of(crate, read_text(project.root, crate.lockfile))
    return found


def _versions_of(crate: Crate, text: str) -> list[LockedCrate]:
    """Each version at which Cargo holds the crate."""
    crates = crates_in(text, crate.lockfile)
    found = []
    for name, version in crates:
        if name == crate.name:
            line = line_of(text, f'name = "{name}"', f'version = "{version}"')
            found.append(LockedCrate(name, version, crate.tracks, Location(crate.lockfile, line)))
    if not found:
        advice = did_you_mean(crate.name, (name for name, _ in crates))
        raise InputError(f"{crate.lockfile} has no crate `{crate.name}`{advice}")
    return found
