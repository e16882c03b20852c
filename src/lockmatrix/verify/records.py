"""What we last put in an environment, and whether its files are still as we left them."""

import csv
import filecmp
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from lockmatrix.system.files import to_text
from lockmatrix.system.redaction import redact
from lockmatrix.verify.interpreter import python_in

_RECORD = "lockmatrix.json"
_SITE_PACKAGES = ("lib/*/site-packages", "Lib/site-packages")
_SCRIPTS = ("../../../bin/", "../../Scripts/")
_INSTALLERS_NOTES = ("RECORD", "direct_url.json", "uv_build.json", "uv_cache.json")


@dataclass(frozen=True)
class Record:
    """Kept in an environment, and written only once it is whole."""

    #: The digest of the identity that it was built for.
    identity: str
    #: A digest of what, if it changes, calls for a new environment.
    base: str
    #: By package: the identity of its pin; its version; and a digest of its files on disk.
    pins: Mapping[str, str]
    versions: Mapping[str, str]
    files: Mapping[str, str]
    #: By package in a local folder, the digest of what git ignores there, as the build left it.
    ignored: Mapping[str, str]
    #: A digest of the pins and the settings that packages with no wheel were built with.
    built_with: str = ""


@dataclass(frozen=True)
class Installed:
    """An environment's packages, by what is on disk."""

    #: By package, a digest of the names, sizes and dates of its files.
    files: Mapping[str, str]
    #: The packages that lack one of their files.
    damaged: frozenset[str]
    #: Those that uv built from source.
    built: frozenset[str]


def read_record(folder: Path) -> Record | None:
    """None if the environment has none, or one from another version of lockmatrix."""
    try:
        return Record(**json.loads((folder / _RECORD).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return None


def write_record(folder: Path, record: Record) -> None:
    """Mark the environment as whole."""
    (folder / _RECORD).write_text(json.dumps(asdict(record)), encoding="utf-8")


def remove_record(folder: Path) -> None:
    """Mark the environment as half built."""
    (folder / _RECORD).unlink(missing_ok=True)


def redact_direct_urls(folder: Path) -> None:
    """Take the secrets out of the URLs that the installer has noted. It drops only their logins."""
    for place in _SITE_PACKAGES:
        for note in folder.glob(f"{place}/*.dist-info/direct_url.json"):
            text = note.read_text(encoding="utf-8")
            if redact(text) != text:
                note.write_text(redact(text), encoding="utf-8")


def scan_installed(folder: Path) -> Installed:
    """Look at each file that the packages' RECORD files list."""
    files: dict[str, str] = {}
    damaged, built = set(), set()
    for place in _SITE_PACKAGES:
        for info in folder.glob(f"{place}/*.dist-info"):
            name = canonicalize_name(info.name.partition("-")[0])
            if (info / "uv_build.json").exists():
                built.add(name)
            try:
                files[name] = _files_digest(info)
            except (OSError, csv.Error):
                files[name] = ""
                damaged.add(name)
    return Installed(files, frozenset(damaged), frozenset(built))


def hold_same_files(one: Path, other: Path) -> bool:
    """Whether two whole environments have the same Python, and packages with the same content.

    Scripts and an installer's notes may differ, since they name their environment.
    """
    if python_in(one).resolve() != python_in(other).resolve():
        return False
    try:
        if _top_level(one) != _top_level(other):
            return False
        for name in _top_level(one):
            if name.endswith(".dist-info") and not _is_same_package(one / name, other / name):
                return False
    except (OSError, csv.Error):
        return False
    return True


def _top_level(folder: Path) -> set[str]:
    """What site-packages holds, as paths from the environment's folder."""
    paths = (path for place in _SITE_PACKAGES for path in folder.glob(f"{place}/*"))
    return {str(path.relative_to(folder)) for path in paths if path.name != "__pycache__"}


def _is_same_package(info: Path, other: Path) -> bool:
    files = {row[0] for row in _recorded_rows(info)}
    if files != {row[0] for row in _recorded_rows(other)}:
        return False
    files -= {f"{info.name}/{note}" for note in _INSTALLERS_NOTES}
    our_folder, their_folder = str(info.parent), str(other.parent)
    for file in files:
        ours, theirs = f"{our_folder}/{file}", f"{their_folder}/{file}"
        # uv links its files from one cache where it can, so few have to be read.
        if file.startswith(_SCRIPTS) or os.path.samefile(ours, theirs):  # noqa: PTH121 - speed
            continue
        filecmp.clear_cache()  # it goes by size and date
        if not filecmp.cmp(ours, theirs, shallow=False):
            return False
    return True


def _recorded_rows(info: Path) -> list[list[str]]:
    """The rows of a package's RECORD, but for bytecode, which Python makes and remakes."""
    rows = csv.reader(to_text((info / "RECORD").read_bytes()).splitlines())
    return [row for row in rows if row and not row[0].endswith(".pyc")]


def _files_digest(info: Path) -> str:
    facts = []
    site_packages = str(info.parent)
    for row in _recorded_rows(info):
        status = os.stat(f"{site_packages}/{row[0]}")  # noqa: PTH116 - Path is 3 times slower
        facts.append(f"{row[0]} {status.st_size} {int(status.st_mtime)}")
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()
