"""The versions at which packages that must move together might meet."""

from collections.abc import Sequence

from packaging.version import Version

from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.nearness import by_nearness
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Together
from lockmatrix.model.requirements import Demand, binding
from lockmatrix.model.vendors import public


def meeting_points(
    catalog: Catalog, group: Together, lock: Lock, demands: Sequence[Demand], kept: Sequence[Pin]
) -> list[Version]:
    """The versions to try for a group that the lock has split, the best first. Never empty.

    They start from the group's old version; or, if some member was set free, from the newest that
    the resolver gave one. Those that every member has come before the others.
    """
    present = group.versions_in(lock)
    releases = []
    for name, version in present.items():
        files = catalog.releases_beside(lock.by_name[name])
        is_provided = lock.by_name[name] in lock.provided
        usable = usable_versions(files if is_provided else catalog.installable(files))
        releases.append({version, *map(public, usable)})
    versions = set.union(*releases)
    for name in present:
        lines = binding([demand for demand in demands if demand.name == name])
        if any(demand.name == name and demand.role == "requirement" for demand in demands):
            versions = {v for v in versions if all(line.unlabelled.allows(v) for line in lines)}
    newest = max(present.values())
    if old := [public(pin.version) for pin in kept if pin.name in present and pin.version]:
        # What the resolver gave one member is likelier to fit than those on the way there.
        likely = {max(old), *present.values()}
        ordered = sorted(by_nearness(versions, max(old)), key=lambda each: each not in likely)
    else:
        ordered = sorted((each for each in versions if each <= newest), reverse=True)
        ordered += sorted(each for each in versions if each > newest)
    common = set.intersection(*releases)
    return sorted(ordered, key=lambda version: version not in common) or [newest]
