"""The comment at the top of our locks: what the lock is for, and how to install it."""

import re
import shlex
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.sources import is_url, url_below
from lockmatrix.model.vendors import PYTORCH_INDEXES, pytorch_index_in
from lockmatrix.system.files import line_of
from lockmatrix.system.redaction import without_credentials

FORMAT = "2"
TITLE = "# Written by lockmatrix. To change it, edit its inputs and run `lockmatrix lock`."

TITLE_START = TITLE.partition(" To ")[0]
_FIELD = re.compile(r"# (format|target|provided|omitted|needs|settings|inputs|pins): +(.*\S)")


def torch_index_url(name_or_url: str, base: str = PYTORCH_INDEXES) -> str:
    """The URL behind a value of `torch.index`."""
    return name_or_url if is_url(name_or_url) else url_below(base, name_or_url)


def render_header(target: Target, lock: Lock) -> str:
    """The comment that opens a lock: its title, and a `key: value` line for each fact."""
    fields = [
        ("format", FORMAT),
        ("target", lock.header.get("target")),
        ("provided", " ".join(map(str, lock.provided))),
        ("omitted", " ".join(lock.omitted)),
        ("needs", " ".join(_needed_by_absent(lock))),
        *(("install", command) for command in _install_commands(target, lock)),
        ("settings", lock.header.get("settings")),
    ]
    return "".join([f"{TITLE}\n#\n", *(f"# {key}: {value}\n" for key, value in fields if value)])


def _needed_by_absent(lock: Lock) -> list[str]:
    """The pins that the provided and omitted packages need, which no other pin may speak for."""
    pinned = {pin.name for pin in lock.pins}
    return [pin.name for pin in lock.pins if not pinned.issuperset(pin.parents)]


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
    if not format_of(target).lists_files:
        for pin in lock.pins:
            is_routed = target.torch.index and pin.from_torch_index
            if url := torch_index_url(target.torch.index or "") if is_routed else pin.index:
                # Double quotes let the shell expand the variables that carry credentials.
                url = without_credentials(url).replace("$(", "(")
                link = ' -f "{}"'.format(url_below(url, f"{pin.name}/"))
                pip, uv = pip + link, uv + link
        extras = [value for option, value in lock.options if option == "--extra-index-url"]
        has_torch_index = any(pytorch_index_in(url) is not None for url in extras)
        strategy = target.install_strategy(has_torch_index=has_torch_index)
        if extras and strategy != "first-index":
            uv += f" --index-strategy {strategy}"
    if lock.provided:
        uv += " -r"
    return [f"{pip} -r {file}", f"{uv} {file}"]


def has_header(text: str) -> bool:
    """Whether lockmatrix wrote this text."""
    return TITLE_START in text


def with_header(lock: Lock, text: str, file: str) -> Lock:
    """The lock with what our header says, if `text` has one, whatever was put above or in it."""
    if not has_header(text):
        return lock
    header: dict[str, str] = {}
    for key, value in _FIELD.findall(text, text.index(TITLE_START)):
        header.setdefault(key, value)
    if not header:  # the title alone is how a user hands a file over
        return lock
    if header.get("format") not in ("1", FORMAT):
        raise InputError(
            f"{file} is in format {header.get('format')}, and this lockmatrix reads up to {FORMAT}",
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
