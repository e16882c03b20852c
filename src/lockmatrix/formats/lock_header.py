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


def torch_index_url(name_or_url: str, base: str = PYTORCH_INDEXES) -> str:
    """The URL behind a value of `torch.index`."""
    is_url = isinstance(parse_source(name_or_url), Url)
    if is_url:
        return name_or_url
    path, question_mark, query = base.partition("?")
    return f"{path.rstrip('/')}/{name_or_url}{question_mark}{query}"


def render_header(target: Target, lock: Lock, inputs_digest: str) -> str:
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
    macos = f", macOS {target.platform.macos}" if target.platform.system == "darwin" else ""
    return f"{target.name} ({target.accelerator}, {target.platform}{macos})"


def _install_commands(target: Target, lock: Lock) -> list[str]:
    file = shlex.quote(target.output or "")
    pip, uv = "pip install", "uv pip install --no-deps" if lock.provided else "uv pip sync"
    if lock.provided or lock.omitted or target.no_deps or target.overrides:
        pip += " --no-deps"
    if not target.is_pylock:
        if target.torch.index and any(pin.from_torch_index for pin in lock.pins):
            url = torch_index_url(target.torch.index)
            # Double quotes let the shell expand the variables that hold credentials.
            url = without_credentials(url).replace("$(", "(").rstrip("/")
            option = "".join(f' -f "{url}/{p.name}/"' for p in lock.pins if p.from_torch_index)
            pip, uv = pip + option, uv + option
        if target.index_strategy != "first-index" and "--extra-index-url" in dict(lock.options):
            uv += f" --index-strategy {target.index_strategy}"
    return [f"{pip} -r {file}", f"{uv} {'-r ' if lock.provided else ''}{file}"]


def with_header(lock: Lock, text: str, file: str) -> Lock:
    """Add what the header of `text` says, if it is one of ours."""
    comment = re.match(r"(?:[ \t]*(?:#.*)?\n)*", text)
    assert comment is not None
    if TITLE[:24] not in comment[0]:
        return lock
    header = dict(re.findall(r"^[ \t]*# ([a-z]+): +(.*\S)", comment[0], re.MULTILINE))
    if header.get("format") != str(FORMAT):
        raise InputError(
            f"{file} is in format {header.get('format')}, and this lockmatrix reads {FORMAT}",
            hint="upgrade lockmatrix",
        )
    location = Location(file, line_of(text, "# provided:"))
    try:
        provided = tuple(
            Pin(name, Version(version), location=location)
            for name, _, version in (p.partition("==") for p in header.get("provided", "").split())
        )
    except InvalidVersion as error:
        raise InputError(f"{location}: {error}", hint="restore the line from git") from error
    omitted = tuple(header.get("omitted", "").split())
    return replace(lock, provided=provided, omitted=omitted, header=header)
