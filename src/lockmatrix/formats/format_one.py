"""Format 1 of our locks, which is only read. Its header has one checksum of all pins."""

import hashlib
from collections.abc import Iterable
from functools import cache

from lockmatrix.model.locks import Lock, Pin

_PRIME = 2**61 - 1


def is_format_one(lock: Lock) -> bool:
    """Whether the lock is ours, and in format 1."""
    return lock.header.get("format") == "1"


def pins_checksum(pins: Iterable[Pin]) -> str:
    """The header's `pins`: a plain sum of the pins and their hashes, and one weighted by name."""
    plain = weighted = 0
    for pin in pins:
        value = _number(" ".join([pin.name, pin.release, *sorted(pin.hashes)]))
        plain += value
        weighted += value * _number(pin.name)
    return f"{plain % _PRIME:016x}{weighted % _PRIME:016x}"


def is_intact(lock: Lock) -> bool:
    """Whether the pins and hashes are as lockmatrix wrote them."""
    return lock.header.get("pins") == pins_checksum(lock.pins)


def edited_pin(lock: Lock) -> Pin | None:
    """The pin that was changed or added since the lock was written, if just one was."""
    now, then = pins_checksum(lock.pins), lock.header.get("pins", "")
    try:
        plain = int(now[:16], 16) - int(then[:16], 16)
        weighted = int(now[16:], 16) - int(then[16:], 16)
    except ValueError:
        return None
    # One edit changes the weighted sum by its pin's weight times the change in the plain sum.
    edited = (pin for pin in lock.pins if (plain * _number(pin.name) - weighted) % _PRIME == 0)
    return next(edited, None) if plain else None


@cache  # targets share most of their pins
def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
