"""Say why targets cannot share a version of a package."""

from collections.abc import Mapping
from dataclasses import replace

from lockmatrix.checks.agreement import difference_finding, versions_of
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.locking.bounds import demands_on, needs_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.requirements import Demand


def explain_difference(
    all_targets: AllTargets, name: str, locks: Mapping[str, Lock], *, is_allowed: bool
) -> Finding:
    """The finding for a package that differs between the locks, with what keeps them apart."""
    versions = versions_of(name, locks)
    obstacles = {
        target: _against_the_others(all_targets, name, target, locks) for target in versions
    }
    return difference_finding(name, versions, obstacles, is_allowed=is_allowed)


def _against_the_others(
    all_targets: AllTargets, name: str, target: str, locks: Mapping[str, Lock]
) -> list[Demand]:
    """What keeps this target from the versions that the others have."""
    state = replace(all_targets.state_over(target, locks), lock=locks[target])
    catalog = all_targets.session.catalog(state.target, state.inputs.options)
    versions = versions_of(name, locks)
    others = set(versions.values()) - {versions[target]}
    demands = demands_on(name, all_targets.project, state, catalog)
    found = [d for d in demands if not all(map(d.unlabelled.allows, others))]
    for version in sorted(others):
        if all(demand.unlabelled.allows(version) for demand in found):
            needs = needs_of(
                catalog, state.lock, replace(state.lock.by_name[name], version=version)
            )
            found += [
                need
                for need in needs
                if catalog.platform.matches(need.marker)
                and not need.allows(state.lock.version_of(need.name))
            ]
    # A dependent's requirement is the user's to change through the line that pins the dependent.
    dependents = [each.origin.package for each in found if isinstance(each.origin, PackageMetadata)]
    binding = [d for each in dependents for d in state.inputs.by_name.get(each, ()) if d.specifier]
    return [*found, *binding]
