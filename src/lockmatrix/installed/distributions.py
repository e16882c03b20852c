"""Read an environment's packages from their metadata and their files, and import none of them."""

import csv
import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from lockmatrix.formats.elf import Elf
from lockmatrix.formats.requirements import demand_from
from lockmatrix.formats.spans import DamagedError
from lockmatrix.model.binaries import Listing, WheelFile, libraries_in
from lockmatrix.model.installed import Distribution
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand
from lockmatrix.stack.modules import STRAY_NAMES
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import relative_to, to_text
from lockmatrix.verify.interpreter import Interpreter, Metadata


def read_distributions(interpreter: Interpreter, platform: Platform) -> dict[str, Distribution]:
    """By name, the copy of each package that Python would import. Its libraries are not read."""
    copies = defaultdict(list)
    for metadata in interpreter.packages:
        copies[metadata.name].append(metadata)
    found = {
        name: _imported_copy(copies[name], interpreter.prefix.resolve()) for name in sorted(copies)
    }
    return _with_needs(found, platform)


def _imported_copy(copies: Sequence[Metadata], prefix: Path) -> Distribution:
    """The first on the path. Of several in one folder, the one whose files are there."""
    site = copies[0].info.parent
    here = [_read(each, prefix) for each in copies if each.info.parent == site]
    if here[1:]:
        here.sort(key=_changed_files)
    first, *others = here
    return replace(
        first,
        leftovers=tuple(str(each.version) for each in others if each.version != first.version),
        hidden=tuple(each.version for each in copies if each.info.parent != site),
    )


def _changed_files(distribution: Distribution) -> int:
    listing, site = distribution.listing, distribution.site
    return sum(_size_of(site / path) != file.size for path, file in listing.items())


def _read(metadata: Metadata, prefix: Path) -> Distribution:
    info, version = metadata.info, None
    with suppress(InvalidVersion):
        version = Version(metadata.version)
    installer = "".join(_text_of(info / "INSTALLER").lower().split()[:1])
    files = recorded_files(info)
    site = info.parent
    listing = {_path_in_wheel(path, site, prefix): file for path, file in files.items()}
    libraries = {_path_in_wheel(path, site, prefix): site / path for path in libraries_in(files)}
    for folder in metadata.folders:
        libraries |= _libraries_under(folder)
    found = Distribution(
        metadata.name,
        version,
        info,
        installer,
        is_requested=installer == "pip" and (info / "REQUESTED").exists(),
        requires=tuple(_requirements_in(metadata, version)),
        listing=listing,
        library_files={path: file for path, file in libraries.items() if file.is_file()},
    )
    if found.is_of_system:  # its URL is of the machine that built it, and so is its RECORD
        return found
    origin = metadata.direct_url.get("url", "")
    missing = list(_lost_code(files, site))
    if files and not (_size_of(info / "METADATA") or _size_of(info / "PKG-INFO")):
        missing.append(f"{info.name}/METADATA")
    is_editable = metadata.direct_url.get("dir_info", {}).get("editable")
    if is_editable and (source := local_path(origin)) and not source.is_dir():
        missing.append(f"its source, {source}")
    is_in_source = "dir_info" in metadata.direct_url or metadata.is_develop
    origin = origin or str(site) * is_in_source
    return replace(found, origin=origin, is_in_source=is_in_source, missing=tuple(missing))


def recorded_files(info: Path) -> dict[str, WheelFile]:
    """What a RECORD lists, by path from the folder that it is installed in. Bytecode is not."""
    files = {}
    for row in csv.reader(_text_of(info / "RECORD").replace("\0", "").splitlines()):
        path, digest, size, *_ = (*row, "", "", "")
        if path and not path.endswith(".pyc"):
            file = info.parent / path if not size.isdigit() else None
            length = int(size) if file is None else _size_of(file) if file.exists() else 1
            # With no hash, nothing shows that another package's file at this path is the same.
            files[path] = WheelFile(length, zlib.crc32((digest or info.name).encode()), 0)
    return files


def _path_in_wheel(path: str, site: Path, prefix: Path) -> str:
    if not path.startswith(("../", "/")):
        return path
    return f".data/data/{relative_to(prefix, site / path)}"


def _libraries_under(folder: Path) -> dict[str, Path]:
    """Those of a package with no RECORD of them, such as an editable install."""
    files = {file.relative_to(folder.parent).as_posix(): file for file in folder.rglob("*.so*")}
    return {path: files[path] for path in libraries_in(files)}


def _lost_code(files: Listing, site: Path) -> Iterator[str]:
    """The libraries that are gone or cut short, and then the modules that are gone or empty.

    Images are often trimmed of tests, or keep only bytecode. An empty `__init__.py` may be shared.
    """
    libraries, folder = libraries_in(files), str(site)
    modules = (path for path in files if path.endswith((".py", ".pyd")))
    for path in (*libraries, *modules):
        size = _size_of(f"{folder}/{path}")
        if size >= files[path].size or STRAY_NAMES.intersection(path.split("/")):
            continue
        if not (
            _is_whole(site / path) if path in libraries else size or _size_of(site / f"{path}c")
        ):
            yield path


def _is_whole(library: Path) -> bool:
    """Whether it has only been stripped. Its table of sections comes last."""
    with suppress(OSError, DamagedError), library.open("rb") as file:
        return sys.platform != "linux" or Elf(file) is not None
    return False


def _size_of(file: str | Path) -> int:
    try:
        return os.stat(file).st_size  # noqa: PTH116 - Path is 3 times slower
    except OSError:
        return 0


def _text_of(file: Path) -> str:
    return to_text(file.read_bytes()) if file.is_file() else ""


def _requirements_in(metadata: Metadata, version: Version | None) -> Iterator[Demand]:
    origin = PackageMetadata(metadata.name, version or Version("0"))
    for line in metadata.requires:
        with suppress(InvalidRequirement):  # old wheels hold some
            yield replace(demand_from(Requirement(line), origin, "package"), source=None)


def _with_needs(found: Mapping[str, Distribution], platform: Platform) -> dict[str, Distribution]:
    """The packages, each with the requirements that apply, following the extras that these name."""
    needs: dict[str, dict[Demand, None]] = {name: {} for name in found}
    pending = [(name, "") for name in found]
    seen = set(pending)
    while pending:
        name, extra = pending.pop()
        for need in found[name].requires:
            with suppress(UndefinedComparison):
                if platform.matches(need.marker, extra):
                    needs[name][need] = None
                    new = {(need.name, each) for each in need.extras if need.name in found} - seen
                    seen |= new
                    pending += sorted(new)
    return {name: replace(each, needs=tuple(needs[name])) for name, each in found.items()}
