"""Locks in the standard `pylock.NAME.toml` format, through `packaging.pylock`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.pylock import (
    Package,
    PackageArchive,
    PackageDirectory,
    PackageSdist,
    PackageVcs,
    PackageWheel,
    Pylock,
    PylockSelectError,
    PylockValidationError,
)
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_format import LockFormat
from lockmatrix.formats.lock_header import render_header
from lockmatrix.formats.pip_lock import (
    input_file_entries,
    once_each,
    parse_input_file,
    readable_needs,
)
from lockmatrix.formats.toml import lines_below, parse_toml, toml_text
from lockmatrix.model.artifacts import Artifact, artifact_named
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.sources import LocalPath, Repository, Source, Url
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import relative_to

_KEY_ORDER = ("lock-version", "created-by", "requires-python", "environments")
#: Those that uv checks. SHA-256 leads, since indexes give it.
_HASH_KINDS = ("sha256", "sha512", "sha384", "md5")


def _select(document: Pylock, target: Target) -> tuple[list[Package], str]:
    """The target's packages. If an installer would refuse the file there, also why."""
    platform = target.platform
    defaults = document.default_groups or ()
    groups = {*target.groups, *defaults}
    environment: Any = platform.markers
    # A target's `3.11` stands for any patch release, and here for one that the file allows.
    for patch in () if platform.python_version.count(".") > 1 else range(50):
        version = f"{platform.python_version}.{patch}"
        if version in (document.requires_python or SpecifierSet()):
            environment = {**environment, "python_full_version": version}
            break
    try:
        selected = document.select(
            environment=environment,
            tags=[*platform.tags_of_newer_systems],
            extras={*target.extras} & {*(document.extras or ())},
            dependency_groups=groups & {*(document.dependency_groups or ()), *defaults},
        )
        return [package for package, _ in selected], ""
    except PylockSelectError as error:  # `lock` still needs the pins, to start from them
        parts = {"extras": frozenset(target.extras), "dependency_groups": frozenset(groups)}
        environment = {**environment, **parts}
        packages = []
        for package in document.packages:
            if not package.marker or package.marker.evaluate(environment, "lock_file"):
                packages.append(package)
        return packages, str(error)


@lru_cache(maxsize=64)  # a lock is read again for each Python and platform that it may be for
def _document(text: str, file: str) -> Pylock:
    return Pylock.from_dict(parse_toml(text, file))


def _pin_of(package: Package, location: Location, root: Path, folder: Path) -> Pin:
    artifacts, hashes = [], []
    for file in (*(package.wheels or ()), *([package.sdist] if package.sdist else ())):
        address = file.url or Path(os.path.normpath(folder / (file.path or ""))).as_uri()
        if artifact := artifact_named(file.filename, address, sha256=file.hashes.get("sha256")):
            artifacts.append(artifact)
            hashes.append(_best_hash(file.hashes, package))
    if package.archive:
        hashes = [_best_hash(package.archive.hashes, package)]
    source = _source_of(package, root, folder)
    version = package.version or next((each.version for each in artifacts), None)
    notes = (package.tool or {}).get("lockmatrix", {})
    return Pin(
        package.name,
        None if source else version,
        source,
        editable=bool(package.directory and package.directory.editable),
        hashes=tuple(sorted(hashes)),
        parents=tuple(notes.get("needed-by", ())),
        named_in=frozenset(map(parse_input_file, notes.get("inputs", ()))),
        from_torch_index=notes.get("from-torch-index", False),
        index=notes.get("index"),
        artifacts=tuple(artifacts),
        location=location,
        needs=readable_needs(notes.get("needs", "").split()),
        checksum=notes.get("checksum", ""),
        asked_digest=notes.get("inputs-digest", ""),
    )


def _best_hash(hashes: Mapping[str, str], package: Package) -> str:
    for kind in _HASH_KINDS:
        if kind in hashes:
            return f"{kind}:{hashes[kind]}"
    raise ValueError(f"`{package.name}` has only {', '.join(hashes)}, which uv cannot check")


def _source_of(package: Package, root: Path, folder: Path) -> Source | None:
    origin = package.vcs or package.archive or package.directory
    if origin is None:
        return None
    fragment = f"#subdirectory={origin.subdirectory}" if origin.subdirectory else ""
    place = Path(os.path.normpath(folder / (origin.path or "")))
    if isinstance(origin, PackageVcs):
        return Repository(origin.type, origin.url or place.as_uri(), origin.commit_id, fragment)
    if isinstance(origin, PackageDirectory):
        place /= origin.subdirectory or ""
    elif origin.url or fragment:
        return Url((origin.url or place.as_uri()) + fragment)
    path = relative_to(root, place)
    return LocalPath(path if path.startswith(".") else f"./{path}")


def _notes_on(pin: Pin) -> dict[str, Any]:
    """A package's `tool.lockmatrix`. Each of its dependents has a line, for git to merge.

    An empty list is written too, or else two branches could each add its key in another place.
    """
    notes = {
        "needs": " ".join(pin.needs),
        "checksum": pin.checksum,
        "inputs-digest": pin.asked_digest,
        "inputs": input_file_entries(pin),
        "needed-by": list(pin.parents),
        "from-torch-index": pin.from_torch_index,
        "index": pin.index,
    }
    return {key: _inline(value) for key, value in notes.items() if value or value == []}


def _package_of(pin: Pin, root: Path, folder: Path) -> Package:
    package = Package(name=canonicalize_name(pin.name))
    hashes = dict(each.split(":") for each in pin.hashes)
    match pin.source:
        case Repository(vcs, address, revision, fragment):
            subdirectory = fragment.partition("subdirectory=")[2].partition("&")[0] or None
            entry = PackageVcs(
                type=vcs, url=address, commit_id=revision or "", subdirectory=subdirectory
            )
            return replace(package, vcs=entry)
        case Url(address) if hashes:
            return replace(package, archive=PackageArchive(url=address, hashes=hashes))
        case Url() | LocalPath():
            on_disk = local_path(pin.release) if isinstance(pin.source, Url) else None
            path = relative_to(folder, on_disk or root / pin.release)
            if hashes:
                return replace(package, archive=PackageArchive(path=path, hashes=hashes))
            directory = PackageDirectory(path=path, editable=pin.editable or None)
            return replace(package, directory=directory)
    wheels = [PackageWheel(**_file_entry(each, folder)) for each in pin.artifacts if each.tags]
    sdists = [PackageSdist(**_file_entry(each, folder)) for each in pin.artifacts if not each.tags]
    return replace(
        package, version=pin.version, wheels=wheels or None, sdist=sdists[-1] if sdists else None
    )


def _file_entry(artifact: Artifact, folder: Path) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": artifact.filename, "hashes": {"sha256": artifact.sha256}}
    if path := local_path(artifact.url):
        return entry | {"path": relative_to(folder, path)}
    return entry | {"url": artifact.public_url or artifact.url}


def _inline(value: Any) -> Any:
    """A table as one line of TOML, and a list as one line for each item."""
    import tomlkit  # slow to import, and `check` writes nothing

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items() if item})
        return table
    if isinstance(value, list):
        rows = tomlkit.array().multiline(True)
        rows.extend(map(_inline, value))
        return rows
    return value


class _Pylock(LockFormat):
    is_writable = lists_files = True

    def parse(self, text: str, root: Path, target: Target) -> Lock:
        """Read the packages that apply to the target, with our notes on them."""
        file = target.output or ""
        try:
            document = _document(text, file)
            lines = lines_below(text, "[[packages]]")
            places = {id(each): Location(file, next(lines, None)) for each in document.packages}
            packages, misfit = _select(document, target)
            pins = []
            for package in packages:
                pin = _pin_of(package, places[id(package)], root, (root / file).parent)
                is_routed = target.is_read_only and package.index
                pins.append(replace(pin, index=package.index) if is_routed else pin)
            return Lock(once_each(pins, target), misfit=misfit)
        except (PylockValidationError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is not a valid pylock file: {error}") from error

    def requires_python(self, text: str, file: str) -> SpecifierSet:
        return SpecifierSet(parse_toml(text, file)["requires-python"])

    def render(self, lock: Lock, root: Path, target: Target) -> str:
        """Our header, and then the packages. Each file of a release takes one line."""
        platform, folder = target.platform, root / target.lock_folder
        content = Pylock(
            lock_version=Version("1.0"),
            created_by="lockmatrix",
            requires_python=SpecifierSet("=={}.{}.*".format(*platform.python_minor)),
            environments=[Marker(platform.marker)],
            packages=[_package_of(pin, root, folder) for pin in lock.pins],
        ).to_dict()
        document = {key: content[key] for key in _KEY_ORDER}
        document["environments"] = [platform.marker]  # its single quotes need no escaping in TOML
        document["packages"] = []
        for pin, package in zip(lock.pins, content["packages"], strict=True):
            entry = {key: _inline(value) for key, value in package.items()}
            document["packages"].append(entry | {"tool": {"lockmatrix": _notes_on(pin)}})
        return f"{render_header(target, lock)}\n{toml_text(document)}"

    def as_read_back(self, lock: Lock, root: Path, target: Target) -> Lock:
        if not any(pin.source for pin in lock.pins):  # only paths and repositories are respelt
            return lock
        return self.parse(self.render(lock, root, target), root, target)

    def is_generated(self, text: str, lock: Lock) -> bool:
        return "\n#" not in f"\n{text}" or "generated" in text[:200]

    def needs_hashes(self, target: Target) -> bool:
        return True


FORMAT = _Pylock()
