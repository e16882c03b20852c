"""Say why targets cannot share a version of a package."""

from collections.abc import Mapping
from dataclasses import replace

from lockmatrix.checks.agreement import spread, versions_of
from lockmatrix.checks.wording import describe
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.locking.bounds import demands_on, needs_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.requirements import Demand


def difference_finding(
    all_targets: AllTargets, name: str, locks: Mapping[str, Lock], *, is_allowed: bool
) -> Finding:
    versions = versions_of(name, locks)
    evidence = {
        target: _against_the_others(all_targets, name, target, locks) for target in versions
    }
    lines = [
        replace(
            demand, note=", ".join(filter(None, [demand.note, f"on {_holders(demand, evidence)}"]))
        )
        for demands in evidence.values()
        for demand in demands
    ]
    location = next((demand.origin for demand in lines if demand.origin.line), None)
    reasons = describe(lines) or "\n  the other versions have no file for some target, or move more"
    if is_allowed:
        message = f"`{name}` still differs: {spread(versions)}{reasons}"
        hint = f"`lockmatrix why {name}` shows each target's window"
        return Finding("drift", "note", message, hint, tuple(versions), name, location)
    message = f"no one version of `{name}` fits every target: {spread(versions)}{reasons}"
    hint = f"loosen one of these, or take `{name}` out of `same-version`"
    return Finding("version-skew", "error", message, hint, tuple(versions), name, location)


def _holders(demand: Demand, evidence: Mapping[str, list[Demand]]) -> str:
    said = demand.origin, str(demand)
    return ", ".join(
        t for t, each in evidence.items() if said in [(d.origin, str(d)) for d in each]
    )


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
    dependents = [demand.origin.file.split()[0] for demand in found if demand.role == "package"]
    binding = [d for each in dependents for d in state.inputs.by_name.get(each, ()) if d.specifier]
    return [*found, *binding]
