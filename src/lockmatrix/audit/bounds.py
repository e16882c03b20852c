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


def unmet_needs(catalog: Catalog, lock: Lock, pin: Pin) -> list[Demand]:
    """A release's own requirements on the target that the lock's versions do not meet."""
    return [
        need
        for need in needs_of(catalog, lock, pin)
        if catalog.platform.matches(need.marker) and not lock.satisfies(need)
    ]


def on_target(
    catalog: Catalog, needs: Iterable[Demand], name: str, extras: Collection[str] = ()
) -> list[Demand]:
    """The needs on one package that apply here; failing that, those that an extra would add."""
    platform = catalog.platform
    needs = [need for need in needs if need.name == name]

    def applies(need: Demand, with_extras: Iterable[str]) -> bool:
        return any(platform.matches(need.marker, extra) for extra in with_extras)

    if always := [need for need in needs if applies(need, ("", *extras))]:
        return always
    return [need for need in needs if applies(need, _quoted_words(need))]


def _quoted_words(need: Demand) -> list[str]:
    """The strings in a demand's marker, among which are the names of its extras."""
    return str(need.marker).split('"')[1::2]


def dependents_demands(
    catalog: Catalog, lock: Lock, name: str, asked: Collection[Demand] = ()
) -> list[Demand]:
    """What the locked packages that need a package require of it.

    `asked` are the input lines, which say what extras of the dependents are wanted.
    """
    pin = lock.by_name.get(name)
    parent_names = pin.parents if pin else ()
    parents = [lock.by_name[each] for each in parent_names if each in lock.by_name]
    found = in_parallel(lambda parent: needs_of(catalog, lock, parent), parents)
    demands = []
    for parent, needs in zip(parents, found, strict=True):
        extras: set[str] = set()
        for line in asked:
            if line.name == parent.name:
                extras |= line.extras
        demands += on_target(catalog, needs, name, extras)
    return demands


def demands_on(name: str, project: Project, state: TargetState, catalog: Catalog) -> list[Demand]:
    """All that binds a package: input lines, rules, and the locked packages that need it."""
    demands = declared_demands(project, state).get(name, [])
    for rule in project.rules:
        if rule.when and rule.require.name == name and rule.applies(state.target, state.lock):
            demands.append(rule.require)
    if any(demand.role == "override" for demand in demands):
        return demands
    return [*demands, *dependents_demands(catalog, state.lock, name, state.inputs.demands)]
