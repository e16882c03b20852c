"""Find how its bases could make room for a layered target that does not resolve."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import LayeredTarget
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.session import Problem
from lockmatrix.system.minimal_subset import minimal_subset

#: A base's name, and constraints to put on it.
WayOut = tuple[str, tuple[Demand, ...]]


def ways_out(
    attempt: Callable[[Problem], Lock | None],
    problem: Problem,
    bases: Mapping[str | None, str],
    suspects: Collection[str],
) -> list[WayOut]:
    """Bounds on the bases, of which any solution meets one, the likeliest first.

    `bases` names the target behind each lock file, and `suspects` are the packages that the
    resolver's refusal names. Empty if the problem fails whatever the bases have.
    """
    own = [demand for demand in problem.demands if demand.file not in bases]
    pins = [demand for demand in problem.demands if demand.file in bases]

    def lock_with(some: list[Demand]) -> Lock | None:
        return attempt(replace(problem, demands=(*own, *some), kept=(), preferred=()))

    def fails(some: list[Demand]) -> bool:
        return lock_with(some) is None

    alone = lock_with([]) if pins else None
    if alone is None:
        return []
    named = [pin for pin in pins if pin.name in suspects]
    in_the_way = minimal_subset(named if fails(named) else pins, fails)
    likely: list[WayOut] = []
    last_resort: list[WayOut] = []
    origin = LayeredTarget(None, problem.target.name)
    for pin in in_the_way:
        base, version = bases[pin.file], pin.exact_version
        if version is None:
            continue
        against = [d for d in own if d.name == pin.name and not d.unlabelled.allows(version)]
        if against:
            likely.append((base, tuple(_for_base(demand, origin) for demand in against)))
            continue
        without = lock_with([other for other in in_the_way if other is not pin]) or alone
        if (wanted := without.version_of(pin.name)) and public(wanted) != public(version):
            towards = f"{'<=' if wanted < version else '=='}{wanted.public}"
            likely.append((base, (Demand.constraint(pin.name, towards, origin),)))
        last_resort.append((base, (Demand.constraint(pin.name, f"!={version.public}", origin),)))
    return [*likely, *last_resort]


def _for_base(demand: Demand, origin: LayeredTarget) -> Demand:
    """A layer's own demand as a constraint on its base."""
    specifier = str(demand.unlabelled.specifier)
    return Demand.constraint(demand.name, specifier, replace(origin, location=demand.location))
