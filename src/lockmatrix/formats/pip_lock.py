"""Locks in pip's requirements format: ours, uv's and pip-compile's."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.freeze import without_dead_lines
from lockmatrix.formats.includes import applies, is_relative_path
from lockmatrix.formats.lock_format import LockFormat
from lockmatrix.formats.lock_header import has_header, render_header
from lockmatrix.formats.requirements import Line, parse_lines, parse_need, requirement_text
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import InputFile, Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Role
from lockmatrix.model.sources import path_from
from lockmatrix.system.files import relative_to

_FROM_TORCH_INDEX = "from torch.index"
_FROM_INDEX = "from index "
_HASH = re.compile(r"hash (\w+:\w+)")
_DIGESTS = re.compile(r"checksum (\w+)(?:, inputs (\w+))?")
_PACKAGE = re.compile(r"\w[\w.-]*")
_BELONGS_TO_PIN = re.compile(r"\s+(#|--hash)")
_FLAGS: dict[Role, str] = {"requirement": "-r", "constraint": "-c", "override": "--override"}
_ROLES = {flag: role for role, flag in _FLAGS.items()}
_INPUT_FILE = re.compile(r"(?P<flag>-r|-c|--override) (?P<file>.+?)(?: \(at (?P<revision>.+)\))?")
_BARE_PATH = re.compile(
    r"(?:^|(?<=^-e ))[\w.][\w./-]{0,200}(?=$|\[[\w,-]*\]\s| +[;#])", re.MULTILINE
)
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_COMMENT = re.compile(r"[^\S\n]#(.*)")
_LEFT_OUT = re.compile(r"^# The following packages .*:\s*\n((?:#.*\n?)*)", re.MULTILINE)


def parse_pip_lock(text: str, file: str, target: Target, root: Path) -> Lock:
    """Read the pins that apply to the target, with what their comments say."""
    dead: dict[int, str] = {}
    if not has_header(text):
        text, dead = without_dead_lines(text)
        text = _BARE_PATH.sub(lambda match: _from_root(match[0], file, root), text)
    physical = text.splitlines()
    pins = []
    options: list[tuple[str, str]] = []
    for line in parse_lines(text, file, root):
        for option, value in line.options:
            if option == "--find-links" and is_relative_path(value):
                value = relative_to(root, (root / file).parent / value)
            options.append((option, value))
        if line.demand is not None and applies(line.demand, target):
            pins.append(_pin_of(line, _lines_of_pin(physical, line.location.line or 1)))
    left_out = _LEFT_OUT.search(text)
    omitted = re.findall(r"^# ([\w.-]+)\s*$", left_out[1], re.MULTILINE) if left_out else []
    names = tuple(map(canonicalize_name, omitted))
    return Lock(once_each(pins, target), (), names, tuple(options), dead_lines=dead)


def once_each(pins: Sequence[Pin], target: Target) -> tuple[Pin, ...]:
    """The pins without repeats. Two releases of one package are an error, as for an installer."""
    first: dict[str, Pin] = {}
    for pin in pins:
        if not first.setdefault(pin.name, pin).same_release(pin):
            raise InputError(
                f"{pin.location}: `{pin.name}` is also pinned at {first[pin.name].location}",
                hint=f"delete one of the two, and {relock(target)}",
            )
    return tuple(first.values())


def _from_root(path: str, file: str, root: Path) -> str:
    """A local package's path in another tool's lock, as ours would have it.

    uv writes one as seen from where it ran, and `lib` for `./lib`. Any other word stays as it is.
    """
    for folder in (PurePosixPath(), *PurePosixPath(file).parents):
        if any((root / folder / path / name).is_file() for name in _PROJECT_FILES):
            return str(path_from(str(folder), path))
    return path


def _pin_of(line: Line, text: str) -> Pin:
    demand = line.demand
    assert demand is not None
    version = demand.exact_version
    if version is None and not demand.source:
        raise InputError(
            f"{line.location}: `{demand}` is not a pin, so {line.location.file} is not a lock",
            hint="a lock holds `NAME==VERSION` lines; ranges belong in the target's `inputs`",
        )
    needs: tuple[str, ...] = ()
    checksum = asked_digest = ""
    hashes, index, others = demand.hashes, None, []
    for comment in map(str.strip, _COMMENT.findall(text)):
        if comment.startswith("needs "):
            needs = _needs_in(comment)
        elif comment.startswith("hash ") and (noted := _HASH.fullmatch(comment)):
            hashes += (noted[1],)
        elif comment.startswith(_FROM_INDEX):
            index = comment.removeprefix(_FROM_INDEX)
        elif digests := _DIGESTS.fullmatch(comment):
            checksum, asked_digest = digests.groups("")
        else:
            others.append(comment)
    parents, named_in = _via(demand.name, tuple(others))
    return Pin(
        demand.name,
        version,
        demand.source,
        demand.editable,
        hashes,
        parents=parents,
        named_in=named_in,
        from_torch_index=_FROM_TORCH_INDEX in others,
        index=index if checksum else None,
        location=line.location,
        needs=needs,
        checksum=checksum,
        asked_digest=asked_digest,
    )


@cache
def _needs_in(comment: str) -> tuple[str, ...]:
    return readable_needs(comment.split()[1:])


def readable_needs(texts: Sequence[str]) -> tuple[str, ...]:
    """A pin's needs; none if an edit has spoilt them, which its checksum then shows."""
    try:
        for text in texts:
            parse_need(text)
    except ValueError:
        return ()
    return tuple(texts)


def _lines_of_pin(physical: list[str], first: int) -> str:
    """A pin's own line, with the hashes and the indented comments below it."""
    end = first
    while end < len(physical) and _BELONGS_TO_PIN.match(physical[end]):
        end += 1
    return "\n".join(physical[first - 1 : end])


@cache  # targets share most of their comments
def _via(name: str, comments: tuple[str, ...]) -> tuple[tuple[str, ...], frozenset[InputFile]]:
    """The packages and the input files that a pin's `# via` comments name."""
    if not any(comment.startswith("via") for comment in comments):
        return (), frozenset()
    parents, files = set(), set()
    for comment in comments:
        if comment.startswith("from "):
            continue
        for entry in map(str.strip, f"{comment} ".removeprefix("via ").split(", ")):
            if _PACKAGE.fullmatch(entry):
                parents.add(canonicalize_name(entry))
            elif entry:
                files.add(parse_input_file(entry))
    return tuple(sorted(parents - {name})), frozenset(files)


@cache
def parse_input_file(entry: str) -> InputFile:
    """Read a `# via` entry that is no package: `-r FILE`, or `PROJECT (pyproject.toml)`."""
    if match := _INPUT_FILE.fullmatch(entry):
        return InputFile(match["file"], _ROLES[match["flag"]], match["revision"])
    return InputFile(entry.rpartition("(")[2].removesuffix(")"))


def input_file_entries(pin: Pin) -> list[str]:
    """The inputs that name a pin, as both formats of lock spell them."""
    entries = []
    for each in pin.named_in:
        revision = f" (at {each.revision})" if each.revision else ""
        entries.append(f"{_FLAGS[each.role]} {each.file}{revision}")
    return sorted(entries)


def pin_line(pin: Pin, *, for_uv: bool = False) -> str:
    """The pin and its hashes, as an installer reads them."""
    head = str(pin)
    if pin.source:
        head = requirement_text(pin.name, pin.source, editable=pin.editable, for_uv=for_uv)
    return " \\\n    ".join([head, *(f"--hash={each}" for each in pin.hashes)])


def render_pip_lock(lock: Lock, file: str, root: Path) -> str:
    """A lock's options and pins, without the header."""
    lines = []
    for option, value in lock.options:
        if option == "--find-links" and is_relative_path(value):
            value = shlex.quote(relative_to((root / file).parent, root / value))
        elif re.search(r"[\s\\'\"]", value):
            value = shlex.quote(value)
        lines.append(f"{option} {value}".rstrip())
    if lines:
        lines.append("")
    for pin in lock.pins:
        lines += _entry_of(pin, hashes_in_comments=bool(lock.unhashable))
    return "".join(f"{line}\n" for line in lines)


def _entry_of(pin: Pin, *, hashes_in_comments: bool) -> list[str]:
    lines = []
    if hashes_in_comments:  # pip takes `--hash` on every line or on none
        lines.append(pin_line(replace(pin, hashes=())))
        lines += [f"    # hash {each}" for each in pin.hashes]
    else:
        lines.append(pin_line(pin))
    # These change along with the pin, so beside it they add no place for git to conflict.
    if pin.needs:
        lines.append(f"    # needs {' '.join(pin.needs)}")
    if pin.checksum:
        inputs = f", inputs {pin.asked_digest}" if pin.asked_digest else ""
        lines.append(f"    # checksum {pin.checksum}{inputs}")
    via = [*input_file_entries(pin), *pin.parents]
    if len(via) == 1:
        lines.append(f"    # via {via[0]}")
    elif via:
        lines += ["    # via", *(f"    #   {entry}" for entry in via)]
    if pin.from_torch_index:
        lines.append(f"    # {_FROM_TORCH_INDEX}")
    if pin.index:
        lines.append(f"    # {_FROM_INDEX}{pin.index}")
    return lines


class _PipLock(LockFormat):
    is_writable = True

    def parse(self, text: str, root: Path, target: Target) -> Lock:
        return parse_pip_lock(text, target.output or "", target, root)

    def render(self, lock: Lock, root: Path, target: Target) -> str:
        return f"{render_header(target, lock)}\n{render_pip_lock(lock, target.output or '', root)}"

    def is_generated(self, text: str, lock: Lock) -> bool:
        from lockmatrix.formats.compile_command import command_in_header  # seldom needed

        # `--no-header` leaves the comments that say what needs each pin.
        return (lock.has_graph and "\n#" not in f"\n{text}") or bool(command_in_header(text))

    def needs_hashes(self, target: Target) -> bool:
        return bool(target.hashes)


FORMAT = _PipLock()
