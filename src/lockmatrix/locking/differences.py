"""Say why targets cannot share a version of a package."""

from collections.abc import Mapping
from dataclasses import replace

from lockmatrix.audit.bounds import demands_on, unmet_needs
from lockmatrix.checks.agreement import difference_finding
from lockmatrix.formats.lock_format import format_of
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock, versions_of
from lockmatrix.model.origins import PackageMetadata, Strategy
from lockmatrix.model.requirements import Demand


def explain_difference(
    all_targets: AllTargets, name: str, locks: Mapping[str, Lock], *, is_allowed: bool
) -> Finding:
    """The finding for a package that differs between the locks, with what keeps them apart."""
    versions = versions_of(name, locks)
    obstacles = {
        target: _against_the_others(all_targets, name, target, locks) for target in versions
    }
    finding = difference_finding(name, versions, obstacles, is_allowed=is_allowed)
    if is_allowed:
        return finding
    forced = Demand.constraint(name, f"=={max(versions.values())}", Strategy.ALIGNMENT)
    targets = (all_targets.states[target].target for target in versions)
    ways = (format_of(target).how_to_force(target, forced) for target in targets)
    return replace(finding, hint=finding.hint + next(filter(None, ways), ""))


def _against_the_others(
    all_targets: AllTargets, name: str, target: str, locks: Mapping[str, Lock]
) -> list[Demand]:
    """What keeps this target from the versions that the others have."""
    state = replace(all_targets.state_over(target, locks), lock=locks[target])
    catalog = all_targets.session.catalog_of(state)
    versions = versions_of(name, locks)
    others = set(versions.values()) - {versions[target]}
    demands = demands_on(name, all_targets.project, state, catalog)
    found = [demand for demand in demands if not all(map(demand.unlabelled.allows, others))]
    for version in sorted(others):
        if all(demand.unlabelled.allows(version) for demand in found):
            pin = replace(state.lock.by_name[name], version=version)
            found += unmet_needs(catalog, state.lock, pin)
    if code := all_targets.new_code.get(target):
        found += [each.bound for each in code.passed_over(state.lock) if each.pin.name == name][:1]
    # A dependent's requirement is the user's to change through the line that pins the dependent.
    binding = []
    for demand in found:
        if isinstance(demand.origin, PackageMetadata):
            lines = state.inputs.by_name.get(demand.origin.package, ())
            binding += [line for line in lines if line.specifier]
    return [*found, *binding]
