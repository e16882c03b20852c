"""Locks in pip's requirements format: ours, uv's and pip-compile's."""

import posixpath
import re
import shlex
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import applies
from lockmatrix.formats.lines import Line, parse_lines, requirement_text
from lockmatrix.model import Lock, Pin
from lockmatrix.project import Target

_FROM_TORCH_INDEX = "from torch.index"
_LEFT_OUT = re.compile(r"^# The following packages .*:\s*\n((?:#.*\n?)*)", re.MULTILINE)


def parse_pip_lock(text: str, file: str, target: Target, root: Path) -> Lock:
    physical = text.splitlines()
    pins: dict[str, Pin] = {}
    options: list[tuple[str, str]] = []
    for line in parse_lines(text, file, root):
        options += line.options
        if line.demand is not None and applies(line.demand, target):
            pin = _annotated(_pin_of(line), _comments_of(physical, line.location.line or 1))
            if not pins.setdefault(pin.name, pin).same_release(pin):
                raise InputError(
                    f"{line.location}: `{pin.name}` is also pinned at {pins[pin.name].location}",
                    hint="delete one of the two, and run `lockmatrix lock`",
                )
    left_out = _LEFT_OUT.search(text)
    omitted = re.findall(r"^# ([\w.-]+)\s*$", left_out[1], re.MULTILINE) if left_out else []
    return Lock(tuple(pins.values()), (), tuple(map(canonicalize_name, omitted)), tuple(options))


def _pin_of(line: Line) -> Pin:
    demand = line.demand
    assert demand is not None
    pin = Pin(demand.name, None, demand.url, demand.editable, line.hashes, location=line.location)
    if demand.url:
        return pin
    if demand.exact_version is None:
        raise InputError(
            f"{line.location}: `{demand}` is not a pin, so {line.location.file} is not a lock",
            hint="a lock holds `NAME==VERSION` lines; ranges belong in the target's `inputs`",
        )
    return replace(pin, version=demand.exact_version)


def _comments_of(physical: list[str], first: int) -> list[str]:
    """The comment on a pin's own lines, and the indented ones below it."""
    comments = []
    for index in range(first - 1, len(physical)):
        line = physical[index]
        if index >= first and not re.match(r"\s+(#|--hash)", line):
            break
        if comment := re.search(r"\s#(.*)", line):
            comments.append(comment[1].strip())
    return comments


def _annotated(pin: Pin, comments: list[str]) -> Pin:
    entries = []
    if any(comment.startswith("via") for comment in comments):
        for comment in comments:
            if not comment.startswith("from "):
                entries += re.sub(r"^via\b", "", comment).split(", ")
    entries = [entry.strip() for entry in entries if entry.strip()]
    packages = [entry for entry in entries if re.fullmatch(r"\w[\w.-]*", entry)]
    return replace(
        pin,
        parents=tuple(sorted({canonicalize_name(name) for name in packages} - {pin.name})),
        sources=tuple(entry for entry in entries if entry not in packages),
        from_torch_index=_FROM_TORCH_INDEX in comments,
    )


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
