"""Say which release would load, for a lock that is not being resolved."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lockmatrix.audit.bounds import demands_on
from lockmatrix.audit.runner import Audit
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import place_of
from lockmatrix.errors import LockmatrixError, UnavailableError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.loading.faults import (
    audit_packages,
    is_native_fault,
    may_move_itself,
    suppliers_at_fault,
)
from lockmatrix.loading.search import ReleaseSearch
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.hints import line_for, relock_pin
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import is_triton, vendor_of
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session

#: Each costs a read of torch's library.
_MOST_SUPPLIERS = 3


def with_versions_that_load(
    session: Session,
    project: Project,
    states: Sequence[TargetState],
    findings: Iterable[Finding],
    steered: Container[str] | None = None,
) -> list[Finding]:
    """The findings, each native one with a hint that names the release which would load.

    If `lock` has tried already, `steered` has the packages that it judged, and no other gets one.
    """
    by_name = {state.target.name: state for state in states}
    advice: dict[tuple[str, str], str] = {}
    advised = []
    for finding in findings:
        key = finding.targets[0] if finding.targets else "", finding.package or ""
        is_wanted = key[0] in by_name and (steered is None or key[1] in steered)
        if is_native_fault(finding) and is_wanted and not project.accepts(finding):
            if key not in advice:
                advice[key] = ""
                with suppress(LockmatrixError):  # the fault stands, though the index is down
                    state = over_base(by_name[key[0]])
                    advice[key] = _advice(session, project, state, key[1], steered is not None)
            hint = advice[key].replace("{}", finding.hint) or finding.hint
            finding = replace(finding, hint=hint)
        advised.append(finding)
    return advised


def _advice(
    session: Session, project: Project, state: TargetState, package: str, has_tried: bool
) -> str:
    """The hint for a package, in which `{}` stands for the check's own. Empty if there is none."""
    found = audit_packages(session, project, state, [package])
    facts = found.targets[state.target.name]
    fault = next(filter(is_native_fault, found.findings), None)
    if fault is None:
        return ""
    with session.progress(f"looking for a release of {package} that loads"):
        release = next(_cures(session, facts, fault), None)
    if release is None:
        is_searched = may_move_itself(facts, fault)
        return f"{{}}. No other release of `{package}` was found to load" * is_searched
    cure = "would load" if release.name == package else f"would let `{package}` load"
    demands = demands_on(release.name, project, state, session.catalog_of(state))
    against = [each for each in demands if not each.unlabelled.allows(release.version)]
    if against := [each for each in against if each.file != state.target.output]:
        places = " and ".join(f"{place_of(each)} asks for `{each}`" for each in against)
        is_theirs = any(each.role == "package" for each in against)
        return (
            f"`{release}` {cure}, but {places}"
            + "; if that code is unused, accept this" * is_theirs
        )
    if has_tried and format_of(state.target).is_uv_project:
        return f"`{release}` {cure}; {line_for(state.target, release.as_demand())}"
    if has_tried:
        return (
            f"`{release}` {cure}; require it in the inputs, and `lock` will say what is in its way"
        )
    return f"`{release}` {cure}; {relock_pin(state.target, str(release))}"


def _cures(session: Session, facts: Facts, fault: Finding) -> Iterator[Pin]:
    """Releases of the faulty package, and then of those that it links, with which it loads."""
    package = fault.package or ""
    trial = partial(audit_with, session, facts, package)
    if may_move_itself(facts, fault):
        search = ReleaseSearch(session, facts, package)
        releases = search.releases()
        if fault.severity != "error":
            releases = search.of_this_torch(releases)
        yield from search.loading(releases, trial)
    needs = session.catalog_of(facts).demands_of(facts.lock.by_name[package])
    needs = [need for need in needs if facts.target.platform.matches(need.marker)]
    for name in suppliers_at_fault(facts, fault):
        search = ReleaseSearch(session, facts, name)
        releases = search.for_sake_of(package, [need for need in needs if need.name == name])
        for release in releases[:_MOST_SUPPLIERS]:
            found = trial(release)
            if found and not any(map(is_native_fault, found.findings)):
                yield release


def audit_with(session: Session, facts: Facts, package: str, release: Pin) -> Audit | None:
    """Audit a package as if the lock had this release. Raises UnavailableError if it cannot."""
    lock, platform = facts.lock, facts.target.platform
    pins = {pin.name: pin for pin in lock.pins}
    needs = session.catalog_of(facts).demands_of(release)
    of_vendors = [n for n in needs if vendor_of(n.name) and platform.matches(n.marker)]
    is_met = all(need.name in pins for need in of_vendors) and lock.satisfies(*of_vendors)
    if release.name == "torch" or not is_met:
        options = (*facts.inputs.options, ("--only-binary", ":all:"))
        demand = replace(release.as_demand(), index=release.index)
        try:
            alone = session.resolve(Problem(facts.target, (demand,), options, lock.pins))
        except ResolutionError:
            return None
        for name in list(pins) if release.name == "torch" else ():
            if name != "torch" and "torch" in lock.chain_to(name):
                del pins[name]
        pins |= {p.name: p for p in alone.pins if vendor_of(p.name) or is_triton(p.name)}
    pins[release.name] = release
    lock = replace(lock, pins=tuple(pins[name] for name in sorted(pins)))
    state = TargetState(facts.target, facts.inputs, facts.runtime, lock, facts.text)
    found = audit_packages(session, facts.project, state, [package])
    if unread := [finding for finding in found.findings if finding.code == UNREAD]:
        raise UnavailableError(unread[0].message)
    return found
