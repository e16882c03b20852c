"""The digests in a lock, which let `check` judge it with no network.

Each pin has its own, so that branches which change different pins change different lines.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence

from lockmatrix.model.builds import is_among
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.system.redaction import without_login


def digest(value: object) -> str:
    """Sixteen hexadecimal digits that stand for a value. Logins in its URLs play no part."""
    text = without_login(json.dumps(value, default=str))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def inputs_digest(target: Target, inputs: Inputs) -> str:
    """The digest of all that a lock is made from. Comments, order and spelling play no part."""
    return _digest_with(target, inputs, inputs.demands)


def settings_digest(target: Target, inputs: Inputs, lock: Lock) -> str:
    """The digest of what no pin speaks for: the settings, and the lines on packages left out."""
    left_out = {*target.omit, *lock.omitted, *(pin.name for pin in lock.provided)}
    return _digest_with(target, inputs, (d for d in inputs.demands if d.name in left_out))


def _digest_with(target: Target, inputs: Inputs, demands: Iterable[Demand]) -> str:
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
        "no-build": target.builds.no_build,
        "index-strategy": target.index_strategy,
        "options": inputs.options,
        "uv": sorted(target.uv_settings.items()),
    }
    # Unset keys stay out, so that adding a setting makes no existing lock stale.
    return digest([{key: value for key, value in settings.items() if value}, _lines(demands)])


def _lines(demands: Iterable[Demand]) -> Sequence[object]:
    return sorted({(each.role, each.file, _text_of(each), each.editable) for each in demands})


def _text_of(demand: Demand) -> str:
    """A demand, with its index and with any hashes that a lock's own cannot be held against."""
    hashes = sorted(demand.hashes) if demand.has_other_hashes else []
    return " ".join([str(demand), *filter(None, [demand.index]), *hashes])


def asked_digest(target: Target, inputs: Inputs, name: str, extras: Collection[str]) -> str:
    """The digest of what is asked of one package. Empty if nothing is.

    That is the input lines that name it, the extras that other pins need of it, and the settings
    that bear on it alone.
    """
    facts = [
        _lines(inputs.all_by_name[name]) if name in inputs.all_by_name else [],
        sorted(extras),
        target.no_deps,
        is_among(name, target.builds.no_build or False),
    ]
    return digest(facts)[:8] if any(facts) else ""


def pin_checksum(pin: Pin, description: str) -> str:
    """The checksum of a pin, in a lock whose header describes its target so.

    It covers the target's platform, so that a pin which was made for another one is not trusted.
    """
    platform = description.partition(" ")[2]
    facts = [platform, pin.name, pin.release, str(pin.editable), str(pin.from_torch_index)]
    text = " ".join([*facts, *sorted(pin.hashes), *pin.needs, *filter(None, [pin.index])])
    return hashlib.sha256(text.encode()).hexdigest()[:8]
