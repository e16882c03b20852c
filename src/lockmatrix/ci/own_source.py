"""Say how another machine installs the very lockmatrix that is running."""

import base64
import hashlib
import io
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.version import Version

from lockmatrix import __version__
from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.resolvers.session import Session
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import relative_to
from lockmatrix.system.git import listed_files
from lockmatrix.system.redaction import without_credentials

_PACKAGE = Path(__file__).parents[1]
_INFO = f"lockmatrix-{__version__}.dist-info"
_INFO_FILES = ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE")


@dataclass(frozen=True)
class OwnSource:
    """A line of a requirements file, in which `${CHECKOUT}` is the top of the repository."""

    requirement: str
    #: The same in words.
    description: str
    #: By file name, the wheel to be committed beside that line, if it needs one.
    wheels: dict[str, bytes] = field(default_factory=dict)


def own_source(session: Session, checkout: Path) -> OwnSource:
    """Where this lockmatrix was installed from, if CI can get it there. Otherwise a copy of it."""
    try:
        installed = metadata.distribution("lockmatrix")
    except metadata.PackageNotFoundError:
        raise InputError(
            "this lockmatrix is not installed, so CI cannot be told where to get it",
            hint="install it, as with `uv tool install PATH`",
        ) from None
    files = _own_files(installed)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin and (sha256 := _hash_on_index(session, files)):
        return OwnSource(_pinned(sha256), "the default index")
    if address := _pinned_address(origin):
        return OwnSource(f"lockmatrix @ {address}", address.partition("#")[0])
    if (path := local_path(origin.get("url", ""))) and _is_committed(path.resolve(), checkout):
        place = relative_to(checkout, path.resolve())
        return OwnSource(f"lockmatrix @ ${{CHECKOUT}}/{place}", f"this repository, at {place}")
    name, wheel = f"lockmatrix-{__version__}-py3-none-any.whl", _packed(files)
    where = f"{name}, a copy of the one that runs here"
    return OwnSource(_pinned(hashlib.sha256(wheel).hexdigest()), where, {name: wheel})


def _pinned(sha256: str) -> str:
    return f"lockmatrix=={__version__} --hash=sha256:{sha256}"


def _pinned_address(origin: dict[str, Any]) -> str | None:
    """The commit or the archive of a direct_url.json, unless fetching it is sure to need a key."""
    url: str = origin.get("url", "")
    if not url.startswith(("https://", "http://")) or without_credentials(url) != url:
        return None
    folder = [f"subdirectory={origin['subdirectory']}"] if "subdirectory" in origin else []
    if vcs := origin.get("vcs_info"):
        return "#".join([f"{vcs['vcs']}+{url}@{vcs['commit_id']}", *folder])
    if sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        return "&".join([f"{url}#sha256={sha256}", *folder])
    return None


def _is_committed(path: Path, checkout: Path) -> bool:
    file = path / "pyproject.toml" if path.is_dir() else path
    return file.is_relative_to(checkout) and bool(listed_files(checkout, "--", str(file)))


def _hash_on_index(session: Session, files: dict[str, bytes]) -> str | None:
    """The hash of the default index's wheel, if it has these files and so is no stranger's."""
    code = {path: zlib.crc32(data) for path, data in files.items() if not path.startswith(_INFO)}
    with suppress(UnavailableError, InputError), session.progress("looking for lockmatrix's wheel"):
        index = session.settings.default_index
        for wheel in session.client.release(index, "lockmatrix", Version(__version__)):
            if wheel.tags:
                with session.client.open_wheel(wheel) as archive:
                    listing = archive.listing()
                if code == {p: file.crc for p, file in listing.items() if not p.startswith(_INFO)}:
                    return wheel.sha256 or session.client.sha256(wheel.url)
    return None


def _own_files(installed: metadata.Distribution) -> dict[str, bytes]:
    """The files of our wheel, by their paths in it."""
    files = {}
    for path in _PACKAGE.rglob("[!.]*"):
        if path.is_file() and "__pycache__" not in path.parts:
            files[relative_to(_PACKAGE.parent, path)] = path.read_bytes()
    for name in _INFO_FILES:
        files[f"{_INFO}/{name}"] = (installed.read_text(name) or "").encode()
    return dict(sorted(files.items()))


def _packed(files: dict[str, bytes]) -> bytes:
    """A wheel with the same bytes on every machine. git compresses it, and stores its changes."""
    record = ""
    for path, data in files.items():
        sha256 = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={sha256},{len(data)}\n"
    files = files | {f"{_INFO}/RECORD": f"{record}{_INFO}/RECORD,,\n".encode()}
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in files.items():
            member = zipfile.ZipInfo(path)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, data)
    return wheel.getvalue()
