"""The two digests in a lock's header, which let `check` judge it with no network."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache

from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.system.redaction import without_login

_PRIME = 2**61 - 1


def digest(value: object) -> str:
    """Sixteen hexadecimal digits that stand for a value. Logins in its URLs play no part."""
    text = without_login(json.dumps(value, default=str))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def inputs_digest(target: Target, inputs: Inputs) -> str:
    """The digest of what a lock is made from. Comments, order and spelling play no part."""
    platform = target.platform
    settings = {
        "accelerator": target.accelerator,
        "python": platform.python,
        "platform": platform.name,
        "macos": platform.macos if platform.system == "darwin" else None,
        "provided": target.torch.provided,
        "index": target.torch.index,
        "packages": sorted(target.torch.packages),
        "hashes": target.hashes,
        "exclude": sorted(target.exclude),
        "omit": sorted(target.omit),
        "no-deps": target.no_deps,
        "index-strategy": target.index_strategy,
        "options": inputs.options,
    }
    demands = {(d.role, d.file, str(d), d.editable) for d in inputs.demands}
    # Unset keys stay out, so that adding a setting makes no existing lock stale.
    return digest([{key: value for key, value in settings.items() if value}, sorted(demands)])


def pins_checksum(pins: Iterable[Pin]) -> str:
    """The checksum of the pins and their hashes, as 32 hexadecimal digits.

    It is a plain sum of the pins and one weighted by name: together they locate a single edit.
    """
    values = [(_value(pin), _weight(pin)) for pin in pins]
    plain = sum(value for value, _ in values) % _PRIME
    weighted = sum(value * weight for value, weight in values) % _PRIME
    return f"{plain:016x}{weighted:016x}"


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
    edited = (pin for pin in lock.pins if (plain * _weight(pin) - weighted) % _PRIME == 0)
    return next(edited, None) if plain else None


def _value(pin: Pin) -> int:
    return _number(" ".join([pin.name, pin.release, *sorted(pin.hashes)]))


def _weight(pin: Pin) -> int:
    return _number(pin.name)


@cache  # targets share most of their pins
def _number(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])
