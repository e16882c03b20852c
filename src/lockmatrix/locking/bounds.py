"""Who binds a package's version on a target."""

from collections.abc import Collection, Iterable

from lockmatrix.checks.inputs import declared_demands
from lockmatrix.index.catalog import Catalog
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.provided_torch import portable_needs
from lockmatrix.system.threads import in_parallel


def needs_of(catalog: Catalog, lock: Lock, pin: Pin) -> list[Demand]:
    """A release's own requirements, whatever their markers."""
    if pin in lock.provided and pin.version:
        return portable_needs(catalog, pin.name, pin.version)
    return catalog.demands_of(pin)


def on_target(
    catalog: Catalog, needs: Iterable[Demand], name: str, extras: Collection[str] = ()
) -> list[Demand]:
    """Those on one package that apply here; failing that, those that some extra would add."""
    platform = catalog.platform
    needs = [need for need in needs if need.name == name]
    always = [
        need for need in needs if any(platform.matches(need.marker, e) for e in ("", *extras))
    ]
    return always or [
        need
        for need in needs
        if any(platform.matches(need.marker, word) for word in str(need.marker).split('"')[1::2])
    ]


def dependents_demands(
    catalog: Catalog, lock: Lock, name: str, asked: Collection[Demand] = ()
) -> list[Demand]:
    """`asked` are the input lines, which say what extras of the dependents are wanted."""
    pin = lock.by_name.get(name)
    parents = [lock.by_name[each] for each in (pin.parents if pin else ()) if each in lock.by_name]
    found = in_parallel(lambda parent: needs_of(catalog, lock, parent), parents)
    return [
        demand
        for parent, needs in zip(parents, found, strict=True)
        for extras in [
            {extra for line in asked if line.name == parent.name for extra in line.extras}
        ]
        for demand in on_target(catalog, needs, name, extras)
    ]


def demands_on(name: str, project: Project, state: TargetState, catalog: Catalog) -> list[Demand]:
    """Input lines, rules, and the requirements of the locked packages that need it."""
    demands = declared_demands(project, state).get(name, [])
    for rule in project.rules:
        if rule.when and rule.require.name == name and rule.covers(state.target):
            version = state.lock.version_of(rule.when.name)
            demands += [rule.require] if version and rule.when.allows(version) else []
    if any(demand.role == "override" for demand in demands):
        return demands
    return [*demands, *dependents_demands(catalog, state.lock, name, state.inputs.demands)]
