"""A target's lock with other versions of some packages, to be tried and not written."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from lockmatrix.audit.conflicts import trace_conflict
from lockmatrix.checks.conflicts import conflict_finding
from lockmatrix.locking.one_target import TargetSolver
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import accelerator_among
from lockmatrix.resolvers.session import Problem, Session


def state_with_versions(
    session: Session, project: Project, state: TargetState, tried: Sequence[Demand]
) -> TargetState | Finding:
    """Resolve the target with the tried versions. Gives its new state, or the conflict.

    They win over the inputs' pins and the rules, but not over packages' own requirements.
    """
    if state.base and (below := [each for each in tried if each.name not in state.lock.by_name]):
        base = state_with_versions(session, project, state.base, below)
        if isinstance(base, Finding):
            return base
        state, tried = replace(state, base=base), [each for each in tried if each not in below]
    target, names = state.target, {demand.name for demand in tried}
    names.update(*(project.mates_of(demand.name, target) for demand in tried))
    demands = loosened(state.inputs, names)
    demands += [demand for demand in tried if demand.name not in target.absent]
    for demand in tried:
        if demand.name == "torch":
            target = target.providing(demand.exact_version)
    rules = [rule for rule in project.rules if rule.require.name not in names]
    rules = [rule for rule in rules if not (rule.when and rule.when.name in names)]
    # Versions that are named for several of a group's packages are meant to be tried as they are.
    asked = {demand.name for demand in tried}
    together = [group for group in project.together if len(asked.intersection(group.packages)) < 2]
    kept = tuple(pin for name, pin in state.lock.by_name.items() if name not in names)
    problem = Problem(_on_any_patch(target), tuple(demands), state.inputs.options, kept)
    try:
        words = f" with {', '.join(map(str, tried))}" if tried else ""
        with session.progress(f"resolving {target.name}{words}"):
            lock = TargetSolver(session, rules, together, LockOptions(), state.lock).solve(problem)
    except UnsolvableError as error:
        return conflict_finding(state, trace_conflict(session, *error.failures[0]))
    return replace(state, target=target, lock=with_known_hashes(lock, state.lock))


def _on_any_patch(target: Target) -> Target:
    """To uv, 3.11 is 3.11.0. Another tool's pins were made on some later one, and may need it."""
    platform = target.platform
    if not target.is_read_only or not re.fullmatch(r"3\.\d+", platform.python):
        return target
    latest = Platform.parse(platform.name, f"{platform.python}.99", platform.macos)
    return replace(target, platform=latest)


def is_open_ended(state: TargetState) -> bool:
    """Whether an installer would add to it: it is no lock, or a bare list of pins."""
    target, lock = state.target, state.lock
    is_bare = not (target.inputs or lock.has_graph or any(pin.hashes for pin in lock.pins))
    return target.output is None or (is_bare and not target.no_deps and not lock.whole_text)


def as_pip_installs(
    session: Session, project: Project, state: TargetState
) -> TargetState | Finding:
    """The target with all that installing its file would bring, or else the conflict."""
    if not is_open_ended(state):
        return state
    pins = [each.as_demand() for each in state.lock.pins]
    whole = replace(state, inputs=replace(state.inputs, demands=(*state.inputs.demands, *pins)))
    found = state_with_versions(session, replace(project, rules=()), whole, [])
    if isinstance(found, Finding):
        return found
    whole_pins = {pin.name: pin for pin in state.lock.pins}
    for pin in found.lock.pins:
        whole_pins[pin.name] = replace(whole_pins.get(pin.name, pin), parents=pin.parents)
    target = state.target
    if target.output is None and target.accelerator == "cpu" and "cpu" not in target.name:
        target = replace(target, accelerator=accelerator_among(found.lock.by_name) or "cpu")
    return replace(state, target=target, lock=replace(state.lock, pins=tuple(whole_pins.values())))


def loosened(inputs: Inputs, names: Collection[str]) -> list[Demand]:
    """The inputs' demands, still asking for the named packages but at any version."""
    demands = []
    for demand in inputs.demands:
        if demand.name not in names:
            demands.append(demand)
        elif demand.role == "requirement":
            demands.append(replace(demand, specifier=SpecifierSet(), source=None, hashes=()))
    return demands


def with_known_hashes(lock: Lock, *others: Lock) -> Lock:
    """The lock, with each pin's hashes and index taken from the same pin in the others.

    Like the last of them, it installs a uv.lock's own projects, and lacks what that leaves out.
    """
    known = {str(pin): pin for other in others for pin in other.pins}
    model = others[-1]
    left_out = {*model.omitted, *(p.name for p in model.projects)} if model.whole_text else set()
    pins = []
    for pin in lock.pins:
        same = known.get(str(pin), replace(pin, hashes=()))
        if pin.name not in left_out:
            pins.append(replace(pin, hashes=same.hashes, index=same.index))
    return replace(lock, pins=tuple(pins), projects=model.projects)
