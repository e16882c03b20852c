"""Say which release would load, for a lock that is not being resolved."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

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
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import is_triton, vendor_of
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session

#: Each costs a read of torch's library.
_MOST_SUPPLIERS = 3


@dataclass(frozen=True)
class Tried:
    """What `lock` has been through already, in vain."""

    packages: Container[str | None]
    #: What its options demand.
    demands: Sequence[Demand]


def with_versions_that_load(
    session: Session,
    project: Project,
    states: Sequence[TargetState],
    findings: Iterable[Finding],
    tried: Tried | None = None,
) -> list[Finding]:
    """The findings, each native one with a hint that names the release which would load."""
    by_name = {state.target.name: over_base(state) for state in states}

    @cache
    def cure(target: str, package: str) -> tuple[str, str]:
        with suppress(LockmatrixError):  # the fault stands, though the index is down
            return _advice(session, project, by_name[target], package, tried)
        return "", ""

    advised = []
    for finding in findings:
        target, package = (*finding.targets, "")[0], finding.package or ""
        is_wanted = target in by_name and (tried is None or package in tried.packages)
        if is_native_fault(finding) and is_wanted and not project.accepts(finding, target):
            instead, besides = cure(target, package)
            finding = replace(finding, hint=instead or finding.hint + besides)
        advised.append(finding)
    return advised


def release_that_loads(
    session: Session, project: Project, state: TargetState, package: str
) -> Pin | None:
    """The release, of a package or of one that it links, with which it would load."""
    found = audit_packages(session, project, state, [package])
    fault = next(filter(is_native_fault, found.findings), None)
    return next(_cures(session, found.targets[state.target.name], fault), None) if fault else None


def _advice(
    session: Session, project: Project, state: TargetState, package: str, tried: Tried | None
) -> tuple[str, str]:
    """A hint to put in place of the check's own, or else words to add to that."""
    found = audit_packages(session, project, state, [package])
    facts = found.targets[state.target.name]
    fault = next(filter(is_native_fault, found.findings), None)
    if fault is None:
        return "", ""
    with session.progress(f"looking for a release of {package} that loads"):
        release = next(_cures(session, facts, fault), None)
    if release:
        cure = "would load" if release.name == package else f"would let `{package}` load"
        return f"`{release}` {cure}{_how_to_get(session, facts, release, tried)}", ""
    words = ""
    if fault.code == "missing-library" and (
        extras := _extras_with_toolkit(session, facts, package)
    ):
        words += f". `{package}[{','.join(extras)}]` brings wheels of the toolkit"
    if may_move_itself(facts, fault):
        words += f". No other release of `{package}` was found to load"
    return "", words


def _how_to_get(session: Session, facts: Facts, release: Pin, tried: Tried | None) -> str:
    """The end of a hint: what rules a release out, or else the step that takes it."""
    project, target = facts.project, facts.target
    demands = demands_on(release.name, project, facts, session.catalog_of(facts))
    against = []
    for demand in (*demands, *(tried.demands if tried else ())):
        is_binding = demand.name == release.name and demand.file != target.output
        if is_binding and not demand.unlabelled.allows(release.version):
            against.append(demand)
    if against:
        places = " and ".join(f"{place_of(each)} asks for `{each}`" for each in against)
        is_theirs = any(each.role == "package" for each in against)
        return f", but {places}" + "; if that code is unused, accept this" * is_theirs
    if tried and format_of(target).is_uv_project:
        return f"; {line_for(target, release.as_demand())}"
    if tried:
        return "; require it in the inputs, and `lock` will say what is in its way"
    # Other targets may need other releases.
    is_apart = len(project.lock_files) > 1 and release.name not in project.same_version
    only = f" -t {target.name}" if is_apart and not target.is_read_only else ""
    return f"; {relock_pin(target, f'{release}{only}')}"


def _extras_with_toolkit(session: Session, facts: Facts, package: str) -> list[str]:
    """The extras of a package that ask for wheels of the target's vendor which the lock lacks."""
    extras: set[str] = set()
    for need in session.catalog_of(facts).demands_of(facts.lock.by_name[package]):
        is_new = need.name not in facts.lock.by_name or need.extras
        if is_new and vendor_of(need.name) == facts.target.accelerator:
            extras.update(re.findall(r'extra == "([^"]+)"', str(need.marker)))
    return sorted(extras)


def _cures(session: Session, facts: Facts, fault: Finding) -> Iterator[Pin]:
    """Releases of the faulty package, and then of those that it links, with which it loads."""
    package = fault.package or ""
    trial = partial(audit_with, session, facts, package)
    if may_move_itself(facts, fault):
        search = ReleaseSearch(session, facts, package, is_strict=fault.severity != "error")
        releases = search.releases()
        if fault.severity != "error" and fault.code == "mixed-builds":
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
