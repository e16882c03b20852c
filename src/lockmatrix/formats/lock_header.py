"""The comment at the top of our locks: what the lock is for, and how to install it."""

import re
import shlex
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from lockmatrix.errors import InputError
from lockmatrix.formats.checksums import pins_checksum
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.sources import Url, parse_source
from lockmatrix.system.files import line_of
from lockmatrix.system.redaction import without_credentials

FORMAT = 1
TITLE = "# Written by lockmatrix. To change it, edit its inputs and run `lockmatrix lock`."
PYTORCH_INDEXES = "https://download.pytorch.org/whl"

_TITLE_START = TITLE.partition(" To ")[0]
_FIELD = re.compile(r"# (format|target|provided|omitted|inputs|pins): +(.*\S)")


def torch_index_url(name_or_url: str, base: str = PYTORCH_INDEXES) -> str:
    """The URL behind a value of `torch.index`."""
    is_url = isinstance(parse_source(name_or_url), Url)
    if is_url:
        return name_or_url
    path, question_mark, query = base.partition("?")
    return f"{path.rstrip('/')}/{name_or_url}{question_mark}{query}"


def render_header(target: Target, lock: Lock, inputs_digest: str) -> str:
    """The comment that opens a lock: its title, and a `key: value` line for each fact."""
    fields = [
        ("format", str(FORMAT)),
        ("target", description_of(target)),
        ("provided", " ".join(map(str, lock.provided))),
        ("omitted", " ".join(lock.omitted)),
        *(("install", command) for command in _install_commands(target, lock)),
        ("inputs", inputs_digest),
        ("pins", pins_checksum(lock.pins)),
    ]
    return "".join([f"{TITLE}\n#\n", *(f"# {key}: {value}\n" for key, value in fields if value)])


def description_of(target: Target) -> str:
    """The header's `target` line: the name, accelerator, Python and platform."""
    macos = f", macOS {target.platform.macos}" if target.platform.system == "darwin" else ""
    hashes = ", all hashes" if target.hashes == "all" else ""
    return f"{target.name} ({target.accelerator}, {target.platform}{macos}{hashes})"


def _install_commands(target: Target, lock: Lock) -> list[str]:
    """The commands that install the lock, one for pip and one for uv."""
    file = shlex.quote(target.output or "")
    pip = "pip install"
    uv = "uv pip install --no-deps" if lock.provided else "uv pip sync"
    if lock.provided or lock.omitted or target.no_deps or target.overrides:
        pip += " --no-deps"
    if not target.is_pylock:
        if target.torch.index and any(pin.from_torch_index for pin in lock.pins):
            url = torch_index_url(target.torch.index)
            # Double quotes let the shell expand the variables that carry credentials.
            url = without_credentials(url).replace("$(", "(").rstrip("/")
            routed = [pin.name for pin in lock.pins if pin.from_torch_index]
            links = "".join(f' -f "{url}/{name}/"' for name in routed)
            pip += links
            uv += links
        if target.index_strategy != "first-index" and "--extra-index-url" in dict(lock.options):
            uv += f" --index-strategy {target.index_strategy}"
    if lock.provided:
        uv += " -r"
    return [f"{pip} -r {file}", f"{uv} {file}"]


def has_header(text: str) -> bool:
    """Whether lockmatrix wrote this text."""
    return _TITLE_START in text


def with_header(lock: Lock, text: str, file: str) -> Lock:
    """The lock with what our header says, if `text` has one, whatever was put above or in it."""
    if not has_header(text):
        return lock
    header: dict[str, str] = {}
    for key, value in _FIELD.findall(text, text.index(_TITLE_START)):
        header.setdefault(key, value)
    if header.get("format") != str(FORMAT):
        raise InputError(
            f"{file} is in format {header.get('format')}, and this lockmatrix reads {FORMAT}",
            hint="upgrade lockmatrix",
        )
    location = Location(file, line_of(text, "# provided:"))
    provided = []
    try:
        for pin in header.get("provided", "").split():
            name, _, version = pin.partition("==")
            provided.append(Pin(name, Version(version), location=location))
    except InvalidVersion as error:
        raise InputError(f"{location}: {error}", hint="restore the line from git") from error
    omitted = tuple(header.get("omitted", "").split())
    return replace(lock, provided=tuple(provided), omitted=omitted, header=header)
