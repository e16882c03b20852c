"""Prove with the resolver that a lock is whole, and that it installs beside its runtime files."""

from collections.abc import Collection, Generator, Iterator
from dataclasses import replace

from lockmatrix.checks.freshness import meets
from lockmatrix.locking.conflicts import Conflict
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_triton, is_vendor_triton
from lockmatrix.resolvers.protocol import ConflictError
from lockmatrix.resolvers.session import Problem, Session

_MOST_CONFLICTS = 10


def find_gaps(session: Session, state: TargetState, gone: Collection[str]) -> Iterator[Finding]:
    """`gone` are the pins that cannot be installed at all, which is reported elsewhere."""
    lock, target = state.lock, state.target
    if target.no_deps:
        return
    # Extras bring dependencies, and only the inputs say which are wanted.
    extras = [
        Demand(demand.name, demand.origin, extras=demand.extras)
        for demand in state.inputs.requirements
        if demand.extras and lock.version_of(demand.name) and demand.name not in gone
    ]
    problem = _problem(state, [*_pins(state, "requirement", gone), *extras], gone)
    whole = yield from _conflicts(session, state, problem, "conflict", "within the lock")
    has_triton = any(map(is_vendor_triton, lock.by_name))
    for pin in whole.pins:
        needers = [name for name in pin.parents if name in lock.by_name]
        if needers and pin.name not in lock.by_name and not (is_triton(pin.name) and has_triton):
            yield state.finding(
                "not-closed",
                f"{target.output} is not closed: `{lock.by_name[needers[0]]}` needs `{pin.name}`",
                hint="run `lockmatrix lock`",
                package=pin.name,
                location=lock.by_name[needers[0]].location,
            )


def find_runtime_conflicts(
    session: Session, state: TargetState, gone: Collection[str]
) -> Iterator[Finding]:
    lock, runtime = state.lock, state.runtime
    if not runtime.requirements:
        return
    # A pin that contradicts a runtime line outright has been found without the network.
    unmet = {
        demand.name
        for demand in runtime.demands
        if demand.name in lock.by_name and not meets(lock, lock.by_name[demand.name], demand)
    }
    demands = [*runtime.demands, *_pins(state, "constraint", {*gone, *unmet})]
    problem = _problem(state, demands, gone)
    problem = replace(problem, options=tuple(dict.fromkeys((*problem.options, *runtime.options))))
    yield from _conflicts(session, state, problem, "runtime-conflict", "beside its runtime files")


def _pins(state: TargetState, role: Role, gone: Collection[str]) -> list[Demand]:
    pins = (pin for pin in state.lock.by_name.values() if pin.name not in gone)
    demands = (pin.as_demand(role) for pin in pins if role == "requirement" or pin.version)
    return [replace(demand, note="locked") for demand in demands]


def _problem(state: TargetState, demands: list[Demand], gone: Collection[str]) -> Problem:
    target, lock = state.target, state.lock
    left_out = {*target.exclude, *target.omit, *lock.omitted, *gone}
    left_out -= TORCH_FAMILY if target.torch.provided else set()
    target = replace(target, exclude=tuple(sorted(left_out)), omit=(), resolver="uv", no_deps=False)
    overrides = [demand for demand in state.inputs.demands if demand.role == "override"]
    return Problem(target, (*demands, *overrides), state.inputs.options, kept=lock.pins)


def _conflicts(
    session: Session, state: TargetState, problem: Problem, code: str, where: str
) -> Generator[Finding, None, Lock]:
    """Report a conflict, set its pins free and go on. Returns what resolves in the end."""
    for _ in range(_MOST_CONFLICTS):
        try:
            return session.resolve(problem)
        except ConflictError as error:
            conflict = Conflict(session, problem, error)
        pins = [demand for demand in conflict.lines if demand.note == "locked"]
        pins = [demand for demand in pins if demand.name == conflict.subject] or pins
        finding = conflict.finding(state)
        summary, _, evidence = finding.message.partition("\n")
        yield replace(
            finding,
            code=code,
            message=f"{summary} {where}\n{evidence}",
            hint=finding.hint if not pins else _hint(code, pins[0].name),
            location=pins[0].origin if pins else finding.location,
        )
        if not pins:
            break
        problem = replace(problem, demands=tuple(d for d in problem.demands if d not in pins))
    return Lock()


def _hint(code: str, name: str) -> str:
    if code == "conflict":
        return "run `lockmatrix lock`"
    return f"run `lockmatrix lock -P {name}`, or constrain it in the target's inputs"
