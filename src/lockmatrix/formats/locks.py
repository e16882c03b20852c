"""Read a lock in any format, and keep the record in our own of what it was made from."""

from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats import format_one
from lockmatrix.formats.checksums import asked_digest, inputs_digest, pin_checksum, settings_digest
from lockmatrix.formats.includes import INCLUDES
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.lock_header import (
    TITLE_START,
    description_of,
    has_header,
    with_header,
)
from lockmatrix.formats.requirements import extras_in
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs, Options
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_vendor_triton
from lockmatrix.system.files import line_of
from lockmatrix.system.redaction import remember_url, without_credentials


def parse_lock(text: str, root: Path, target: Target) -> Lock:
    """Read a lock of ours or of another tool, as far as it applies to the target."""
    assert target.output is not None
    lock = format_of(target).parse(text, root, target)
    if lock.whole_text is not None:
        return lock
    lock = with_header(lock, text, target.output)
    for url in (*(value for _, value in lock.options), *(p.release for p in lock.pins if p.source)):
        remember_url(url)
    if lock.header:
        return lock
    for option, value in lock.options:
        if option in INCLUDES:
            line = line_of(text, value)
            raise InputError(
                f"{Location(target.output, line)}: includes {value}, so it is not a lock",
                hint=f"list it in the `inputs` of `{target.name}`, and give `output` another path",
            )
    if not target.torch.index:
        return lock
    # Another tool's lock does not mark the pins that came from the torch index.
    routed = {p.name for p in lock.pins if p.name in TORCH_FAMILY or is_vendor_triton(p.name)}
    routed.update(target.torch.packages)
    return replace(
        lock, pins=tuple(replace(p, from_torch_index=p.name in routed) for p in lock.pins)
    )


def with_digests(state: TargetState, root: Path) -> Lock:
    """The state's lock, with the digests that say what it holds and what it was made from."""
    target, inputs, lock = state.target, state.inputs, state.lock
    description = description_of(target)
    extras = extras_in(pin.needs for pin in lock.pins)
    pins = []
    read_back = format_of(target).as_read_back(lock, root, target)
    for pin, as_read in zip(lock.pins, read_back.pins, strict=True):
        checksum = pin_checksum(as_read, description)
        asked = asked_digest(target, inputs, pin.name, extras[pin.name])
        pins.append(replace(pin, checksum=checksum, asked_digest=asked))
    header = {"target": description, "settings": settings_digest(target, inputs, lock)}
    return replace(lock, pins=tuple(pins), header=header)


def edited_pins(lock: Lock) -> list[Pin]:
    """The pins of our own lock that may not be as lockmatrix wrote them."""
    if format_one.is_format_one(lock):
        return [] if format_one.is_intact(lock) else list(lock.pins)
    description = lock.header.get("target", "")
    return [pin for pin in lock.pins if pin.checksum != pin_checksum(pin, description)]


def has_settings_of(lock: Lock, target: Target, inputs: Inputs) -> bool:
    """Whether our own lock was made with these settings and options.

    Format 1 tells only whether they and all the input lines are the same.
    """
    if format_one.is_format_one(lock):
        return lock.header.get("inputs") == inputs_digest(target, inputs)
    return lock.header.get("settings") == settings_digest(target, inputs, lock)


def is_as_written(state: TargetState, root: Path) -> bool:
    """Whether a lock's text is exactly what lockmatrix writes, down to its comments."""
    lock = state.lock
    is_intact = bool(lock.header) and not edited_pins(lock)
    return is_intact and state.text == format_of(state.target).render(lock, root, state.target)


def refuse_hand_written(target: Target, text: str, lock: Lock) -> None:
    """Raise InputError unless the target's `output` is empty, or was written by a program."""
    if not text.strip() or has_header(text) or format_of(target).is_generated(text, lock):
        return
    raise InputError(
        f"{target.output} seems to be written by hand, so `{target.name}` will not replace it",
        hint="list it under `inputs` and give `output` another path; or, to hand it over with "
        f"its pins, make `{TITLE_START}` its first line",
    )


def options_for_lock(options: Options) -> Options:
    """The options of a target's inputs as its lock holds them, with no credential spelt out."""
    return tuple((option, without_credentials(value)) for option, value in options)
