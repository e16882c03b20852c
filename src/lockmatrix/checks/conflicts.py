"""Findings for demands that cannot be met together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from textwrap import indent

from lockmatrix.checks.facts import Conflict, Facts
from lockmatrix.checks.wording import describe
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import line_for, relock, relock_pin
from lockmatrix.model.origins import ConfiguredRule, InputLine, LockedPin, UnchosenTarget
from lockmatrix.model.requirements import Demand, first_line_of, window_of
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import is_triton, is_vendor_triton


def clashing(demands: list[Demand]) -> list[Demand]:
    """Those of one package's demands that leave no version between them; else empty."""
    if len(demands) == 1 and len(demands[0].specifier) <= 1:  # by far the commonest case
        return []
    at_odds: list[Demand] = []
    for one, other in combinations(demands, 2):
        if _exclude_each_other(one, other):
            at_odds += [one, other]
    if at_odds:
        return list(dict.fromkeys(at_odds))
    if window_of(demands).is_empty:
        return [demand for demand in demands if demand.specifier]
    return []


def _exclude_each_other(one: Demand, other: Demand) -> bool:
    if one.source and other.source:
        return one.source != other.source
    return bool(one.specifier and other.specifier) and window_of([one, other]).is_empty


def no_version_finding(
    state: TargetState, name: str, demands: Sequence[Demand], where: str = ""
) -> Finding:
    """The finding for demands that leave a package no version. `where` ends its first line."""
    lines = [demand for demand in demands if demand.role != "package"]
    own = [each for each in lines if each.name == name and isinstance(each.origin, InputLine)]
    if len(own) > 1:
        hint = f"pin it once, in {max(own, key=_include_depth).file}"
    else:
        hint = "loosen or remove one of the lines above that are yours"
    return state.finding(
        "conflict",
        f"no version of `{name}` fits target `{state.target.name}`{where}{describe(demands)}",
        hint=hint,
        package=name,
        location=first_line_of([*own, *lines]),
    )


def _include_depth(demand: Demand) -> int:
    return len(demand.origin.included_at) if isinstance(demand.origin, InputLine) else 0


def conflict_finding(state: TargetState, conflict: Conflict, where: str = "") -> Finding:
    """The finding for a target that does not resolve. `where` ends its first line."""
    if conflict.package:
        finding = no_version_finding(state, conflict.package, conflict.demands, where)
    else:
        finding = state.finding(
            "conflict",
            f"target `{state.target.name}` does not resolve{where}{describe(conflict.demands)}"
            f"\n  the resolver's account:\n{indent(conflict.resolver_message, '    ')}",
            hint="check the spelling and versions above, or leave the package out on this target",
            package=conflict.lines[0].name if conflict.lines else None,
            location=first_line_of(conflict.lines),
        )
    for demand in conflict.demands:
        if isinstance(demand.origin, UnchosenTarget) and demand.origin.is_read_only:
            return replace(
                finding, hint=f"move `{demand.name}` in {demand.file} first, by its tool"
            )
        if isinstance(demand.origin, UnchosenTarget):
            return replace(finding, hint="lock the targets together: leave out `-t`")
        if isinstance(demand.origin, ConfiguredRule):
            forcing = format_of(state.target).how_to_force(state.target, demand)
            finding = replace(finding, hint=finding.hint + forcing)
            if forcing:
                break
    return finding


def shared_version_finding(state: TargetState, demand: Demand) -> Finding:
    """The finding for a demand on one target that the rest of its uv.lock cannot live with."""
    target = state.target
    return state.finding(
        "broken-rule" if isinstance(demand.origin, ConfiguredRule) else "conflict",
        f"`{target.name}` needs `{demand}`, which the rest of {target.output} cannot have; "
        f"only pyproject.toml can give it a version of its own{describe([demand])}",
        hint=line_for(target, demand),
        package=demand.name,
        location=demand.location,
    )


def pins_at_fault(conflict: Conflict) -> list[Demand]:
    """The locked pins in a conflict; only that of its package, if that is locked."""
    pins = [demand for demand in conflict.lines if isinstance(demand.origin, LockedPin)]
    return [demand for demand in pins if demand.name == conflict.package] or pins


def find_inner_conflicts(facts: Facts) -> Iterator[Finding]:
    """Report pins that do not meet each other's requirements."""
    for conflict in facts.conflicts:
        finding = conflict_finding(facts, conflict, " within the lock")
        if pins := pins_at_fault(conflict):
            finding = replace(finding, hint=relock(facts.target), location=pins[0].location)
        yield finding


def find_runtime_conflicts(facts: Facts) -> Iterator[Finding]:
    """Report pins that cannot be installed beside what the runtime files bring."""
    for conflict in facts.runtime_conflicts:
        finding = conflict_finding(facts, conflict, " beside its runtime files")
        if pins := pins_at_fault(conflict):
            move = relock_pin(facts.target, pins[0].name)
            hint = f"{move}, or constrain it in the target's inputs"
            finding = replace(finding, hint=hint, location=pins[0].location)
        yield replace(finding, code="runtime-conflict")


def find_unmet_requirements(facts: Facts) -> Iterator[Finding]:
    """Report a pin that one of another pin's own requirements rules out."""
    for need in facts.needs:
        pin = facts.lock.by_name[need.name]
        if not need.allows(pin.version):
            yield facts.finding(
                "conflict",
                f"`{pin}` does not fit the rest of {facts.target.output}{describe([need])}",
                hint=f"a merge may have brought this about; {relock_pin(facts.target, pin.name)}",
                package=pin.name,
            )


def find_gaps(facts: Facts) -> Iterator[Finding]:
    """Report the packages that the lock lacks."""
    lock = facts.lock
    has_triton = any(map(is_vendor_triton, lock.by_name))
    for pin in facts.resolved.pins:
        needers = [lock.by_name[name] for name in pin.parents if name in lock.by_name]
        if needers and pin.name not in lock.by_name and not (is_triton(pin.name) and has_triton):
            yield facts.finding(
                "not-closed",
                f"{facts.target.output} is not closed: `{needers[0]}` needs `{pin.name}`",
                hint=relock(facts.target),
                package=pin.name,
                location=needers[0].location,
            )
