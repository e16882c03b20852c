"""Whether a lock's pins fit each other, by the needs that it notes. A merge can undo that."""

from collections.abc import Iterator

from lockmatrix.checks.facts import Facts
from lockmatrix.formats.locks import edited_pins
from lockmatrix.formats.requirements import parse_need
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Lock, reachable
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base


def is_met(state: TargetState, need: Demand) -> bool:
    """Whether the lock's version of a package suits one that needs it, or is overridden."""
    pin = state.lock.by_name.get(need.name)
    if pin is None or not need.specifier or need.allows(pin.version):
        return True
    if pin in state.lock.provided and need.unlabelled.allows(pin.version):
        return True
    return any(line.role == "override" for line in state.inputs.by_name.get(need.name, ()))


def find_unmet_needs(state: TargetState) -> Iterator[Finding]:
    """Report pins that are each as lockmatrix wrote them, and that do not fit together."""
    lock, met = state.lock, set()  # many pins have the same needs
    for pin in lock.pins:
        for text in pin.needs:
            if text in met or is_met(state, need := parse_need(text)):
                met.add(text)
                continue
            other = lock.by_name[need.name]
            if {pin, other}.isdisjoint(edited_pins(lock)):
                message = f"`{pin}` needs `{need}`, and the lock has `{other}`"
                yield state.finding(
                    "stale-lock", message, hint=_after_a_merge(state), package=need.name
                )


def find_unneeded(state: TargetState) -> Iterator[Finding]:
    """Report pins that no input leads to, and pins that the settings leave out."""
    lock, target = state.lock, state.target
    roots = [pin.name for pin in lock.pins if pin.is_root]
    roots += lock.header.get("needs", "").split()

    noted = {
        (name, parse_need(text).name) for name, pin in lock.by_name.items() for text in pin.needs
    }
    needed = reachable(lock.pins, roots, lambda *edge: edge in noted) - target.left_out
    # After an edit, which has a finding of its own, the needs prove nothing.
    if needed.issuperset(pin.name for pin in lock.pins) or _lacking(lock) or edited_pins(lock):
        return
    for pin in lock.pins:
        if pin.name not in needed:
            message = f"`{pin.name}` no longer belongs in {target.output}"
            yield state.finding("stale-lock", message, hint=_after_a_merge(state), package=pin.name)


def find_deleted_pins(state: TargetState) -> Iterator[Finding]:
    """Report packages that the lock says it needs, and that it lacks."""
    for name in _lacking(state.lock):
        yield state.finding(
            "edited-lock",
            f"{state.target.output} needs `{name}`, which an edit or a merge has left out",
            hint=f"{relock(state.target)}; to leave a package out, "
            "list it under the target's `exclude`",
            package=name,
        )


def _lacking(lock: Lock) -> list[str]:
    names = set(lock.header.get("needs", "").split())
    for pin in lock.pins:
        names.update(parse_need(text).name for text in pin.needs)
    return sorted(names - {*lock.by_name, *lock.omitted})


def _after_a_merge(state: TargetState) -> str:
    return f"a merge may have brought this about; {relock(state.target)}"


def find_unmet_by_base(facts: Facts) -> Iterator[Finding]:
    """Report a pin of an overlay that needs another version of a package than its base has."""
    if facts.base is None:
        return
    whole = over_base(facts)
    for pin in facts.lock.pins:
        for need in facts.requirements.get(pin.name, map(parse_need, pin.needs)):
            if need.name not in facts.lock.by_name and not is_met(whole, need):
                yield facts.finding(
                    "runtime-conflict",
                    f"`{pin}` needs `{need}`, and the lock beneath it, {facts.base.target.output}, "
                    f"has `{whole.lock.by_name[need.name]}`",
                    hint="pin releases that fit each other; if it works as it is, accept this",
                    package=need.name,
                    location=pin.location,
                )
