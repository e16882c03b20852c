"""Bring pins to versions that sibling targets have."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockmatrix.locking.all_targets import AllTargets, Steering
from lockmatrix.locking.fewest_moves import moved_pins
from lockmatrix.locking.same_version import DisagreementError, agree
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.model.locks import Lock, Pin, differing, versions_of
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand

_log = logging.getLogger(__name__)


def follow_siblings(all_targets: AllTargets, steering: Steering) -> Steering:
    """Offer each pin that is new, or had to move, the versions that other targets have."""
    offered: set[tuple[str, str, Version]] = set()
    while True:
        locks = all_targets.resolve(steering)
        offers = _next_offers(all_targets, locks, offered)
        if not offers:
            return steering
        with suppress(UnsolvableError):
            steering = _taking_offers(all_targets, steering, locks, offers)


def _next_offers(
    all_targets: AllTargets, locks: Mapping[str, Lock], offered: set[tuple[str, str, Version]]
) -> dict[str, dict[str, Version]]:
    """By target and package, the next version to try. Each is added to `offered`."""
    offers: dict[str, dict[str, Version]] = {}
    contested = differing(locks)
    for target in all_targets.chosen:
        for name in contested if locks[target] is not all_targets.old[target] else ():
            if version := _offer(all_targets, target, name, locks, offered):
                offers.setdefault(target, {})[name] = version
                offered.add((target, name, version))
                _log.debug("%s: trying %s==%s, as another target has it", target, name, version)
    return offers


def _taking_offers(
    all_targets: AllTargets,
    steering: Steering,
    locks: Mapping[str, Lock],
    offers: Mapping[str, Mapping[str, Version]],
) -> Steering:
    """Resolve with the offers, and prefer those that fit without moving any further pin."""
    preferred = {target: _preferring(locks[target], offers[target]) for target in offers}
    attempt = all_targets.resolve(steering.preferring(preferred))
    for target, versions in offers.items():
        old = all_targets.old[target].pins
        if moved_pins(old, attempt[target]) <= moved_pins(old, locks[target]):
            # An offer that does not fit is not taken.
            taken = {
                name: version
                for name, version in versions.items()
                if versions_of(name, attempt).get(target) == version
            }
            if taken:
                steering = steering.preferring({target: _preferring(locks[target], taken)})
    return steering


def _offer(
    all_targets: AllTargets,
    target: str,
    name: str,
    locks: Mapping[str, Lock],
    offered: set[tuple[str, str, Version]],
) -> Version | None:
    """The best version not yet tried, if the pin is free to take one."""
    now, before = versions_of(name, locks), versions_of(name, all_targets.old)
    unmoved = {version for sibling, version in now.items() if before.get(sibling) == version}
    own = now.get(target)
    if own is None or own in unmoved or all_targets.options.upgrades(name):
        return None
    if target in before:
        # A pin that had to move is as near to its old version as can be, and takes no step back.
        others = sorted(version for version in unmoved if version > own)
        others += sorted(now[sibling] for sibling in now.keys() & before if now[sibling] > own)
    else:
        # A new pin is at the newest release that fits, so only older moved ones can fit too.
        older = [version for version in now.values() if version < own]
        others = sorted(unmoved, reverse=True) + sorted(older, reverse=True)
    return next((version for version in others if (target, name, version) not in offered), None)


def _preferring(lock: Lock, versions: Mapping[str, Version]) -> tuple[Pin, ...]:
    """The lock's pins, with some at other versions of the same build."""

    def moved(pin: Pin) -> Pin:
        label = f"+{pin.version.local}" if pin.version and pin.version.local else ""
        return replace(pin, version=Version(f"{versions[pin.name]}{label}"))

    pins = (pin for pin in lock.by_name.values() if pin.version)
    return tuple(moved(pin) if pin.name in versions else pin for pin in pins)


def align(all_targets: AllTargets, steering: Steering) -> Steering:
    """Remove the differences that nothing forces: by upgrades first, then by any means."""
    seen = []
    while (locks := all_targets.resolve(steering)) not in seen:
        seen.append(locks)
        newest = {name: max(versions_of(name, locks).values()) for name in differing(locks)}
        steering = steering.preferring(
            {target: _preferring(locks[target], newest) for target in all_targets.chosen}
        )
    steering = agree(all_targets, steering)
    for name in differing(all_targets.resolve(steering)):
        steering = next(_closer(all_targets, steering, name), steering)
    return steering


def _closer(all_targets: AllTargets, steering: Steering, name: str) -> Iterator[Steering]:
    """Steerings that put all targets at one version of a package, and leave fewer differences."""
    locks = all_targets.resolve(steering)
    if name not in differing(locks):
        return
    present = steering.preferring(
        {target: _preferring(locks[target], {}) for target in all_targets.chosen}
    )
    for version in sorted(set(versions_of(name, locks).values()), reverse=True):
        together = Demand.constraint(name, f"=={version}", Strategy.ALIGNMENT)
        _log.debug("trying %s on every target (alignment)", together)
        with suppress(UnsolvableError, DisagreementError):
            attempt = agree(all_targets, present.adding(together))
            if len(differing(all_targets.resolve(attempt))) < len(differing(locks)):
                yield attempt
