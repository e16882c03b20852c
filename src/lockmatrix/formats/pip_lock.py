"""Locks in pip's requirements format: ours, uv's and pip-compile's."""

import posixpath
import re
import shlex
from pathlib import Path

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import applies
from lockmatrix.formats.requirements import Line, parse_lines, requirement_text
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target

_FROM_TORCH_INDEX = "from torch.index"
_PACKAGE = re.compile(r"\w[\w.-]*")
_BELONGS_TO_PIN = re.compile(r"\s+(#|--hash)")
_COMMENT = re.compile(r"\s#(.*)")
_LEFT_OUT = re.compile(r"^# The following packages .*:\s*\n((?:#.*\n?)*)", re.MULTILINE)


def parse_pip_lock(text: str, file: str, target: Target, root: Path) -> Lock:
    physical = text.splitlines()
    pins: dict[str, Pin] = {}
    options: list[tuple[str, str]] = []
    for line in parse_lines(text, file, root):
        options += line.options
        if line.demand is not None and applies(line.demand, target):
            pin = _pin_of(line, _comments_of(physical, line.location.line or 1))
            if not pins.setdefault(pin.name, pin).same_release(pin):
                raise InputError(
                    f"{line.location}: `{pin.name}` is also pinned at {pins[pin.name].location}",
                    hint="delete one of the two, and run `lockmatrix lock`",
                )
    left_out = _LEFT_OUT.search(text)
    omitted = re.findall(r"^# ([\w.-]+)\s*$", left_out[1], re.MULTILINE) if left_out else []
    return Lock(tuple(pins.values()), (), tuple(map(canonicalize_name, omitted)), tuple(options))


def _pin_of(line: Line, comments: list[str]) -> Pin:
    demand = line.demand
    assert demand is not None
    version = demand.exact_version
    if version is None and not demand.url:
        raise InputError(
            f"{line.location}: `{demand}` is not a pin, so {line.location.file} is not a lock",
            hint="a lock holds `NAME==VERSION` lines; ranges belong in the target's `inputs`",
        )
    entries = _via(comments)
    packages = list(filter(_PACKAGE.fullmatch, entries))
    return Pin(
        demand.name,
        version,
        demand.url,
        demand.editable,
        line.hashes,
        parents=tuple(sorted(set(map(canonicalize_name, packages)) - {demand.name})),
        sources=tuple(entry for entry in entries if entry not in packages),
        from_torch_index=_FROM_TORCH_INDEX in comments,
        location=line.location,
    )


def _comments_of(physical: list[str], first: int) -> list[str]:
    """The comment on a pin's own lines, and the indented ones below it."""
    comments = []
    for index in range(first - 1, len(physical)):
        line = physical[index]
        if index >= first and not _BELONGS_TO_PIN.match(line):
            break
        if comment := _COMMENT.search(line):
            comments.append(comment[1].strip())
    return comments


def _via(comments: list[str]) -> list[str]:
    if not any(comment.startswith("via") for comment in comments):
        return []
    listed = (f"{each} ".removeprefix("via ") for each in comments if not each.startswith("from "))
    return [entry for each in listed for entry in map(str.strip, each.split(", ")) if entry]


def pin_line(pin: Pin) -> str:
    """The pin and its hashes, as an installer reads them."""
    head = requirement_text(pin.name, pin.url, editable=pin.editable) if pin.url else str(pin)
    return " \\\n    ".join([head, *(f"--hash={each}" for each in pin.hashes)])


def render_pip_lock(lock: Lock, file: str) -> str:
    lines = []
    for option, value in lock.options:
        if option == "--find-links" and not re.search(r"://|^[/$]", value):
            value = shlex.quote(posixpath.relpath(f"/{value}", f"/{posixpath.dirname(file)}"))
        lines.append(f"{option} {value}".rstrip())
    lines += [""] * bool(lines)
    for pin in lock.pins:
        lines.append(pin_line(pin))
        via = [*pin.sources, *pin.parents]
        if len(via) == 1:
            lines.append(f"    # via {via[0]}")
        elif via:
            lines += ["    # via", *(f"    #   {entry}" for entry in via)]
        if pin.from_torch_index:
            lines.append(f"    # {_FROM_TORCH_INDEX}")
    return "".join(f"{line}\n" for line in lines)
