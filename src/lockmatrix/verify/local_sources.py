"""Digests of the packages that are on disk, which tell when one must be built again."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from lockmatrix.errors import InputError
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.config import CONFIG_FILE
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.sources import is_on_disk
from lockmatrix.system.addresses import as_url, local_path
from lockmatrix.system.files import relative_to
from lockmatrix.system.git import listed_files

#: What building, testing or lockmatrix itself leaves in a folder.
_BY_PRODUCTS = re.compile(r"\..*|__pycache__|.*\.egg-info|lockmatrix-results")
_BUILD_FOLDERS = ("build", "dist")
_FOR_TESTS = re.compile(r"(^|/)test(s|ing|data)?/|\.(ini|sh)$")
_SOURCE_FILES = re.compile(
    r".*\.(py[ix]?|pxd|[ch](pp|c|xx)?|cuh?|hip|rs|toml|cfg|cmake|in|build)"
    r"|CMakeLists\.txt|Makefile|Cargo\.lock"
)


def local_digest(pin: Pin, project: Project) -> str | None:
    """The digest of a local pin's folder or archive as it is now. None if that is missing.

    It is the same in every checkout of the same commit.
    """
    path = _path_of(pin, project.root)
    if path and path.is_dir():
        return files_digest(path, source_files(path, project))
    if path and path.is_file():
        with path.open("rb") as archive:
            return f"sha256:{hashlib.file_digest(archive, 'sha256').hexdigest()}"
    # An archive that only another machine has is the one that the lock has the hash of.
    return pin.hashes[0] if pin.hashes else None


def source_digest(project: Project) -> str:
    """The digest of the project's own code and tests, with or without git. Some probes run them."""
    root, files = project.root, []
    for file in source_files(root, project, takes_tests=True):
        is_built = any(
            parent.name in _BUILD_FOLDERS and not (root / parent / "__init__.py").exists()
            for parent in PurePosixPath(file).parents
        )
        if not is_built and (_FOR_TESTS.search(file) or _is_source(root, file)):
            files.append(file)
    return files_digest(root, files)


def local_folders(pins: Iterable[Pin], root: Path) -> dict[str, Path]:
    """By package, the folder that it is built from."""
    paths = {pin.name: _path_of(pin, root) for pin in pins}
    return {name: path for name, path in paths.items() if path and path.is_dir()}


def ignored_digests(pins: Iterable[Pin], root: Path) -> dict[str, str]:
    """By package, a digest of the source files in its folder that git ignores.

    Generated code is such a file. Another checkout lacks it, so it is no part of `local_digest`.

    So a change to one has the package built again, and leaves saved results valid.
    """
    digests = {}
    for name, folder in local_folders(pins, root).items():
        files: set[str] = set()
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        for entry in listed_files(folder, *options):
            if _is_by_product(folder, entry) or not _is_source(folder, entry):
                continue
            if entry.endswith("/"):
                files.update(entry + file for file in _walk(folder / entry))
            else:
                files.add(entry)
        digests[name] = files_digest(folder, files)
    return digests


def _path_of(pin: Pin, root: Path) -> Path | None:
    if not is_on_disk(pin.source):
        return None
    try:
        return local_path(as_url(pin.source, root).partition("#")[0].partition("%23")[0])
    except InputError:  # a variable is unset
        return None


def files_digest(folder: Path, files: Iterable[str]) -> str:
    """The digest of some of a folder's files, with their names."""
    return digest([(file, _content_digest(folder / file)) for file in sorted(files)])


def source_files(
    folder: Path, project: Project, above: tuple[Path, ...] = (), *, takes_tests: bool = False
) -> set[str]:
    """The files that git tracks, and the others that it does not ignore and that may be source."""
    tracked = listed_files(folder)
    others = listed_files(folder, "--others", "--exclude-standard")
    if not tracked and not others:
        others = list(_walk(folder))
    # The project's own folder also collects its locks, results and reports.
    holds_project = project.root.is_relative_to(folder)
    files = set(tracked)
    for file in others:
        is_wanted = not holds_project or (takes_tests and _FOR_TESTS.search(file))
        if not _is_by_product(folder, file) and (is_wanted or _is_source(folder, file)):
            files.add(file)
    for file in [file for file in files if (folder / file).is_dir()]:  # submodules and symlinks
        files.remove(file)
        real = (folder / file).resolve()
        if not any(each.is_relative_to(real) for each in (folder, *above)):  # a loop
            inner = source_files(real, project, (folder, *above))
            files.update(posixpath.join(file, name) for name in inner)
    ours = [*project.lock_files, CONFIG_FILE]
    return files - {relative_to(folder, project.root / file) for file in ours}


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if not _BY_PRODUCTS.fullmatch(name)]
        for name in (*files, *links):
            yield relative_to(folder, Path(parent, name))


def _is_by_product(folder: Path, file: str) -> bool:
    parts = PurePosixPath(file).parts
    if any(map(_BY_PRODUCTS.fullmatch, parts)):
        return True
    is_build = parts[0] in _BUILD_FOLDERS and not (folder / parts[0] / "__init__.py").exists()
    return is_build or (folder / parts[0] / "pyvenv.cfg").exists()


def _is_source(folder: Path, file: str) -> bool:
    """Whether a file is source code or a build file by its name, or is part of a package."""
    path = PurePosixPath(file)
    packages = (folder / parent / "__init__.py" for parent in (path, *path.parents))
    return bool(_SOURCE_FILES.fullmatch(path.name)) or any(each.exists() for each in packages)


def _content_digest(path: Path) -> str | None:
    try:
        data = path.read_bytes() if path.is_file() else None
    except OSError:
        return None
    # git may check text out with either line ending.
    return None if data is None else hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
