"""Locks in the standard `pylock.NAME.toml` format."""

import os
import posixpath
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.pylock import Package, Pylock, PylockValidationError

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.artifacts import Artifact, artifact_named
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.system.files import line_of, relative_to

_VCS = re.compile(r"(?P<type>git|hg|svn|bzr)\+(?P<url>[^#]+)@(?P<commit>[^/@#]+)(#.*)?")


def parse_pylock(text: str, file: str, target: Target, root: Path) -> Lock:
    try:
        document = Pylock.from_dict(parse_toml(text, file))
        environment = {
            **target.platform.markers,
            "extras": frozenset(target.extras),
            "dependency_groups": frozenset((*target.groups, *(document.default_groups or ()))),
        }
        pins = (
            _pin_of(package, Location(file, line), root, (root / file).parent)
            for package in document.packages
            if package.marker is None or package.marker.evaluate(environment, "lock_file")  # type: ignore[arg-type]
            for line in [line_of(text, f'\nname = "{package.name}"', "name")]
        )
        return Lock(tuple(pins))
    except (PylockValidationError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is not a valid pylock file: {error}") from error


def _pin_of(package: Package, location: Location, root: Path, folder: Path) -> Pin:
    artifacts = []
    for file in (*(package.wheels or ()), *([package.sdist] if package.sdist else ())):
        address = file.url or Path(os.path.normpath(folder / (file.path or ""))).as_uri()
        if artifact := artifact_named(file.filename, address, sha256=file.hashes.get("sha256")):
            artifacts.append(artifact)
    hashes = [artifact.sha256 for artifact in artifacts]
    url = None
    if source := package.vcs:
        url = f"{source.type}+{source.url}@{source.commit_id}"
        url += f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    elif package.directory:
        url = _as_path(relative_to(root, folder / package.directory.path))
    elif archive := package.archive:
        url = archive.url or _as_path(relative_to(root, folder / (archive.path or "")))
        hashes = [archive.hashes.get("sha256")]
    notes = (package.tool or {}).get("lockmatrix", {})
    return Pin(
        package.name,
        None if url else package.version or next((each.version for each in artifacts), None),
        url,
        editable=bool(package.directory and package.directory.editable),
        hashes=tuple(sorted(f"sha256:{each}" for each in hashes if each)),
        parents=tuple(notes.get("needed-by", ())),
        sources=tuple(notes.get("inputs", ())),
        from_torch_index=notes.get("from-torch-index", False),
        artifacts=tuple(artifacts),
        location=location,
    )


def _as_path(path: str) -> str:
    return path if path.startswith(".") else f"./{path}"


def render_pylock(lock: Lock, file: str, target: Target, root: Path) -> str:
    import tomlkit

    def inline(table: dict[str, Any]) -> Any:
        item = tomlkit.inline_table()
        item.update({k: inline(v) if isinstance(v, dict) else v for k, v in table.items() if v})
        return item

    folder = (root / file).parent
    packages = []
    for pin in lock.pins:
        package: dict[str, Any] = {"name": pin.name}
        if pin.url:
            kind, source = _direct_source(pin, file)
            package[kind] = inline(source)
        else:
            package["version"] = str(pin.version)
        wheels = tomlkit.array().multiline(True)
        for artifact in pin.artifacts:
            if artifact.tags:
                wheels.append(inline(_file_entry(artifact, folder)))
            else:
                package["sdist"] = inline(_file_entry(artifact, folder))
        package |= {"wheels": wheels} if wheels else {}
        notes = {
            "inputs": list(pin.sources),
            "needed-by": list(pin.parents),
            "from-torch-index": pin.from_torch_index,
        }
        packages.append(package | {"tool": inline({"lockmatrix": notes})})
    platform = target.platform
    document = tomlkit.document()
    document["lock-version"] = "1.0"
    document["created-by"] = "lockmatrix"
    document["requires-python"] = "=={}.{}.*".format(*platform.python_minor)
    document["environments"] = [
        f"sys_platform == '{platform.system}' and platform_machine == '{platform.machine}'"
    ]
    document["packages"] = packages
    return tomlkit.dumps(document)


def _file_entry(artifact: Artifact, folder: Path) -> dict[str, Any]:
    address = urlsplit(artifact.url)
    if address.scheme == "file":
        where = {"path": relative_to(folder, Path(url2pathname(address.path)))}
    else:
        where = {"url": artifact.url}
    return {"name": artifact.filename, **where, "hashes": {"sha256": artifact.sha256}}


def _direct_source(pin: Pin, file: str) -> tuple[str, dict[str, Any]]:
    assert pin.url is not None
    if vcs := _VCS.fullmatch(pin.url):
        source = {"type": vcs["type"], "url": vcs["url"], "commit-id": vcs["commit"]}
        return "vcs", source | {"subdirectory": pin.url.partition("subdirectory=")[2]}
    hashes = dict(each.split(":") for each in pin.hashes)
    if "://" in pin.url:
        return "archive", {"url": pin.url, "hashes": hashes}
    path = posixpath.relpath(f"/{pin.url}", f"/{posixpath.dirname(file)}")
    if hashes:
        return "archive", {"path": path, "hashes": hashes}
    return "directory", {"path": path, "editable": pin.editable}
