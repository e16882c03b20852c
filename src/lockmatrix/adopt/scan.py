"""Find the locks, requirement files and Cargo locks in a tree."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand, command_in_header
from lockmatrix.formats.config import CONFIG_FILE
from lockmatrix.formats.freeze import is_condas_export, without_dead_lines
from lockmatrix.formats.includes import INCLUDES
from lockmatrix.formats.lock_format import format_named, module_for
from lockmatrix.formats.lock_header import has_header
from lockmatrix.formats.requirements import parse_lines
from lockmatrix.model.project import UV_LOCK, Skipped
from lockmatrix.system.files import Files, HalfMergedError, relative_to, to_text
from lockmatrix.system.git import listed_files

#: Where projects list what they need on every accelerator.
SHARED_FILES = (
    *("requirements.in", "requirements.txt"),
    *("requirements/common.in", "requirements/common.txt"),
    *("requirements/base.in", "requirements/base.txt"),
)
_ENVIRONMENTS = {"node_modules", "site-packages"}
_METADATA = re.compile(r"\.(egg|dist)-info/")
_NOT_THE_PROJECTS = {"third_party", "vendor", "target", "dist", "examples", "fixtures", "testdata"}
_NOT_FOR_PIP = re.compile(
    r"^(readme|license|notice|cmakelists|manifest)|\b(apt|bindep|brew|conda|system)\b", re.I
)
_OTHER_FORMATS = {
    "pdm.lock": "PDM",
    "Pipfile.lock": "Pipenv",
    "pixi.lock": "pixi",
    "conda-lock.yml": "conda-lock",
    "environment.yml": "conda",
}
_OPENS_WITH_A_PIN = re.compile(r"(?:[ \t]*(?:[#<-].*)?\n)*[\w.\[\],-]+ ?(===? ?\d|@ )")
_SIGN_OF_A_TOOL = re.compile(r"--hash[= ]|#\s*via\b|\A(#.*\n)*?#.*generated", re.I)
_ENDINGS = (".txt", ".in", ".lock", ".toml", ".yml", ".cfg")
_HEAD_BYTES = 8192


@dataclass(frozen=True)
class Scan:
    """The files found in a tree, by their paths from its root."""

    uv_locks: list[str] = field(default_factory=list)
    #: The other locks that a tool wrote, each with the command in its header if it has one.
    locks: dict[str, CompileCommand | None] = field(default_factory=dict)
    #: Requirement files in which every line is a pin, with no sign that a tool wrote them.
    pinned: list[str] = field(default_factory=list)
    #: Those near the root, pinned or not.
    requirement_files: list[str] = field(default_factory=list)
    cargo_locks: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def scan_tree(files: Files) -> Scan:
    """Sort the files that git knows of, or else all that are there."""
    found = Scan()
    paths = listed_files(files.root, "--cached", "--others", "--exclude-standard")
    paths = [path for path in set(paths) or _walk(files.root) if path.endswith(_ENDINGS)]
    paths.sort(key=lambda path: (path.count("/"), path))
    projects = (path for path in paths if posixpath.basename(path) == "pyproject.toml")
    for file in (posixpath.join(posixpath.dirname(path), UV_LOCK) for path in projects):
        if file not in paths and (files.root / file).is_file():
            found.skipped.append(Skipped(file, "git ignores it"))
    apart = {}
    for path in paths:
        if path.endswith((f"/{CONFIG_FILE}", "/pyvenv.cfg")):
            folder, name = path.rsplit("/", 1)
            apart[f"{folder}/"] = name
    for path in paths:
        marker = next((name for folder, name in apart.items() if path.startswith(folder)), "")
        is_installed = marker == "pyvenv.cfg" or _METADATA.search(path)
        if not is_installed and _ENVIRONMENTS.isdisjoint(path.split("/")):
            _sort_into(found, files, path, is_configured=bool(marker))
    return found


def _sort_into(found: Scan, files: Files, file: str, *, is_configured: bool) -> None:
    """Add a file to the list of its kind, or to those that are skipped."""
    *folders, name = file.split("/")
    foreign = [folder for folder in folders if folder in _NOT_THE_PROJECTS]
    if name == "Cargo.lock":
        found.cargo_locks.extend([] if foreign or is_configured else [file])
        return
    if name in _OTHER_FORMATS and not module_for(name):
        found.skipped.append(Skipped(file, f"{_OTHER_FORMATS[name]}'s format is not read"))
        return
    if name.endswith(".py.lock"):
        found.skipped.append(Skipped(file, "a script's lock is not read"))
        return
    head = _head(files.root, file)
    if head is None:
        return
    is_surely_a_lock = bool(module_for(file) or command_in_header(head))
    is_possible = _is_named_for_pip(file) or _OPENS_WITH_A_PIN.match(head) or is_condas_export(head)
    if not (is_surely_a_lock or is_possible):
        return
    if is_configured:
        found.skipped.append(Skipped(file, f"its folder has a {CONFIG_FILE} of its own"))
    elif foreign:
        found.skipped.append(Skipped(file, f"what is in `{foreign[0]}` is not the project's own"))
    elif has_header(head):
        found.skipped.append(Skipped(file, "lockmatrix wrote it, and its configuration is gone"))
    elif format_named(file).is_uv_project:
        found.uv_locks.append(file)
    elif is_surely_a_lock:
        found.locks[file] = command_in_header(head)
    else:
        _sort_requirements(found, files, file, head)


def _sort_requirements(found: Scan, files: Files, file: str, head: str) -> None:
    """Sort a file in pip's format that no header describes, by what it holds."""
    try:
        text = files.text(file) or ""
        reason = "it is an input" if file.endswith(".in") else _why_no_lock(text, file, files.root)
    except InputError as error:
        # A lock that is damaged, or any file that is half merged, is no mere oddity.
        is_lock = _OPENS_WITH_A_PIN.match(head) and _SIGN_OF_A_TOOL.search(head)
        is_fault = bool(is_lock) or isinstance(error, HalfMergedError)
        found.skipped.append(Skipped(file, str(error), is_fault))
        return
    if not reason and _SIGN_OF_A_TOOL.search(text):
        found.locks[file] = None
        return
    if not reason:
        found.pinned.append(file)
    # Deeper ones belong to examples and plug-ins, which install on their own.
    if any("requirements" in part.lower() for part in file.split("/")[:2]):
        found.requirement_files.append(file)
    elif reason:
        found.skipped.append(Skipped(file, f"it is no lock: {reason}"))


def _why_no_lock(text: str, file: str, root: Path) -> str:
    """What keeps a requirements file from being a lock. Empty if nothing does."""
    text, dead = without_dead_lines(text)
    has_versions = any(" @ " in each for each in dead.values())
    for line in parse_lines(text, file, root):
        if line.demand and not (line.demand.exact_version or line.demand.source):
            return f"line {line.location.line} is not a pin"
        if dict(line.options).keys() & INCLUDES:
            return f"line {line.location.line} includes another file"
        has_versions = has_versions or bool(line.demand and line.demand.exact_version)
    return "" if has_versions else "it pins no version"


def _is_named_for_pip(file: str) -> bool:
    *folders, name = file.lower().split("/")
    is_named = "constraints" in name or any("requirements" in p for p in (*folders[:2], name))
    is_named = is_named or "requirements" in folders
    return is_named and name.endswith((".txt", ".in", ".lock")) and not _NOT_FOR_PIP.search(name)


def _head(root: Path, file: str) -> str | None:
    """How a file begins. None if its name rules it out, or it is gone."""
    name = posixpath.basename(file)
    is_possible = module_for(name) or name.endswith((".txt", ".in", ".lock"))
    if not is_possible or not (root / file).is_file():
        return None
    try:
        with (root / file).open("rb") as stream:
            return to_text(stream.read(_HEAD_BYTES))
    except OSError:
        return ""  # if its name matters, reading it again will say why it cannot be


def _walk(root: Path) -> Iterator[str]:
    """The files of a tree that is no git checkout, without hidden folders and environments."""
    for folder, folders, names in os.walk(root):
        is_environment = "pyvenv.cfg" in names and Path(folder) != root
        wanted = (name for name in folders if name[0] != "." and name not in _ENVIRONMENTS)
        folders[:] = [] if is_environment else wanted
        yield from (relative_to(root, Path(folder, name)) for name in names)


def inside(root: Path, folder: str, path: str) -> str:
    """Make a path from a header or a hook, written in `folder`, relative to the root.

    Raises InputError if it leads out of the project.
    """
    relative = relative_to(root, root / folder / path)
    if relative.split("/")[0] == "..":
        raise InputError(f"{path} is outside the project")
    return relative


def folders_above(file: str) -> list[str]:
    """The folders that contain a file, the nearest first. The root is the empty string."""
    parts = file.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


def nearest(root: Path, file: str, *names: str) -> str | None:
    """The first file with one of these names, beside `file` or above it."""
    for folder in folders_above(file):
        for name in names:
            if (root / folder / name).is_file():
                return posixpath.join(folder, name)
    return None
