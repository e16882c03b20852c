"""Releases that are too young to take."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from packaging.version import Version

from lockmatrix.index.catalog import Catalog
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand
from lockmatrix.system.threads import in_parallel


def young_releases(files: list[Artifact], cutoff: datetime | None) -> set[Version]:
    """The releases first uploaded after the cutoff. One with no date is taken to be old."""
    young, old = set(), set()
    for file in files:
        if cutoff and file.uploaded and file.uploaded > cutoff:
            young.add(file.version)
        else:
            old.add(file.version)
    return young - old


def waits_for(
    catalog: Catalog, pins: Sequence[Pin], old: Sequence[Pin], cutoff: datetime
) -> list[Demand]:
    """For each of the pins that is too young, a constraint that waits for the cooldown."""
    found = in_parallel(lambda pin: _too_new(catalog, pin, old, cutoff), pins)
    return [wait for wait in found if wait is not None]


def _too_new(
    catalog: Catalog, pin: Pin, old: Iterable[Pin], cutoff: datetime | None
) -> Demand | None:
    """If the pin is too young, a constraint against all such releases but the old pins'."""
    if pin.version is None:
        return None
    files = catalog.releases_beside(pin)
    locked = {each.version for each in old if each.name == pin.name and each.version}
    young = young_releases(files, cutoff) - locked
    if pin.version not in young:
        return None
    specifier = ",".join(f"!={version}" for version in sorted(young))
    if locked and min(locked) < pin.version:  # waiting is no reason to go backwards
        specifier += f",>={min(locked).public}"
    return Demand.constraint(pin.name, specifier, Strategy.COOLDOWN)
