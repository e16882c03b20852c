"""Ask the resolver whether a lock is whole, and whether it installs beside its runtime files."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from lockmatrix.audit.conflicts import trace_conflict
from lockmatrix.checks.conflicts import pins_at_fault
from lockmatrix.checks.facts import Conflict, Facts
from lockmatrix.checks.freshness import meets
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.state import source_with_login
from lockmatrix.model.locks import Lock
from lockmatrix.model.requirements import Demand, Role, merged_options
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.threads import in_parallel

_MOST_CONFLICTS = 10


def with_resolution(session: Session, facts: Facts) -> Facts:
    """The facts, with what a resolver makes of the pins alone and beside the runtime files."""
    lock, target = facts.lock, facts.target
    if facts.text is None:
        return facts
    # A pin that cannot be installed at all is reported by another check.
    catalog = replace(session.catalog_of(facts), platform=target.platform.with_gil)
    gone = set()
    for release in facts.releases:
        if not (release.installable and catalog.installable(release.files)):
            gone.add(release.pin.name)
    pins = in_parallel(catalog.located, lock.pins)
    located = replace(facts, lock=replace(lock, pins=tuple(pins)))
    facts = replace(facts, runtime_conflicts=_runtime_conflicts(session, located, gone))
    if format_of(target).is_uv_project:  # reading it has followed every dependency
        return replace(facts, needs=list(_needs_in_view(session, facts)))
    if target.no_deps:
        return facts
    # Extras bring dependencies, and only the inputs say which are wanted.
    extras = [
        Demand(demand.name, demand.origin, extras=demand.extras)
        for demand in facts.inputs.requirements
        if demand.extras and lock.version_of(demand.name) and demand.name not in gone
    ]
    problem = _problem(located, [*_pins_as_demands(located, "requirement", gone), *extras], gone)
    conflicts, resolved = _resolve_past_conflicts(session, problem)
    return replace(facts, conflicts=conflicts, resolved=resolved)


def _needs_in_view(session: Session, state: TargetState) -> Iterator[Demand]:
    """What a view's pins ask of each other. uv does not look, so a merge can undo that."""
    target, inputs = state.target, state.inputs
    declared = target.uv_settings.get("dependency-metadata", ())
    replaced = {canonicalize_name(entry["name"]) for entry in declared}
    overridden = {d.name for d in (*inputs.demands, *inputs.dropped) if d.role == "override"}
    children = state.lock.children
    parents = [pin for pin in state.lock.pins if pin.name in children.keys() - replaced]
    catalog = session.catalog_of(state)
    for pin, needs in zip(parents, in_parallel(catalog.demands_of, parents), strict=True):
        bound = set(children[pin.name]) - overridden
        for need in needs:
            if need.name in bound and catalog.platform.matches(need.marker):
                yield need


def _runtime_conflicts(
    session: Session, state: TargetState, gone: Collection[str]
) -> list[Conflict]:
    """What keeps the pins from being installed beside all that the runtime files bring."""
    lock, runtime = state.lock, state.runtime
    if not runtime.requirements:
        return []
    # A pin that contradicts a runtime line outright has been found without the network.
    unmet = {
        demand.name
        for demand in runtime.demands
        if demand.name in lock.by_name and not meets(lock, lock.by_name[demand.name], demand)
    }
    demands = [*runtime.demands, *_pins_as_demands(state, "constraint", {*gone, *unmet})]
    problem = _problem(state, demands, gone)
    problem = replace(problem, options=merged_options(problem.options, runtime.options))
    return _resolve_past_conflicts(session, problem)[0]


def _pins_as_demands(state: TargetState, role: Role, gone: Collection[str]) -> list[Demand]:
    """The lock's pins as demands, less those in `gone`. As constraints, only those by version."""
    demands = []
    for pin in state.lock.by_name.values():
        if pin.name not in gone and (role == "requirement" or pin.version):
            source = source_with_login(state, pin) if pin.source else None
            demands.append(replace(pin.as_demand(role), source=source, index=pin.index))
    return demands


def _problem(state: TargetState, demands: list[Demand], gone: Collection[str]) -> Problem:
    """A problem for uv that keeps the lock's pins, and excludes what the lock leaves out."""
    target, lock = state.target, state.lock
    left_out = {*target.left_out, *lock.omitted, *gone}
    if target.torch.provided:
        left_out -= TORCH_FAMILY
    target = replace(target, exclude=tuple(sorted(left_out)), omit=(), resolver="uv", no_deps=False)
    # Both builds of a Python see the same metadata, and uv would need a free-threaded one at hand.
    target = replace(target, platform=target.platform.with_gil)
    overrides = [demand for demand in state.inputs.demands if demand.role == "override"]
    return Problem(target, (*demands, *overrides), state.inputs.options, kept=lock.pins)


def _resolve_past_conflicts(session: Session, problem: Problem) -> tuple[list[Conflict], Lock]:
    """Resolve, setting free the pins of each conflict. Gives those, and the lock in the end."""
    conflicts: list[Conflict] = []
    for _ in range(_MOST_CONFLICTS):
        try:
            return conflicts, session.resolve(problem)
        except ResolutionError as error:
            conflicts.append(trace_conflict(session, problem, error))
        pins = pins_at_fault(conflicts[-1])
        if not pins:
            break
        problem = replace(problem, demands=tuple(d for d in problem.demands if d not in pins))
    return conflicts, Lock()
