"""Gather the facts that take an index."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lockmatrix.audit.closure import with_resolution
from lockmatrix.audit.releases import fetch_releases
from lockmatrix.audit.table import Need
from lockmatrix.audit.wheel_choice import wheel_for
from lockmatrix.checks.facts import Facts, Release
from lockmatrix.checks.hashes import hashed_lines, other_algorithms
from lockmatrix.checks.inputs import forks_in
from lockmatrix.formats.state import source_with_login
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import is_archive
from lockmatrix.resolvers.session import Session
from lockmatrix.system.addresses import as_url
from lockmatrix.system.threads import in_parallel


def from_indexes(
    session: Session,
    known: Sequence[Facts],
    depth: Need,
    releases: Mapping[str, Mapping[str, Release]] | None,
) -> list[Facts]:
    """Each target's facts, with those of this depth. Raises UnavailableError."""
    if releases is None:
        releases = fetch_releases(session, known) if Need.RELEASES in depth else {}

    def gather(facts: Facts) -> Facts:
        own = []
        for name, release in sorted(releases.get(facts.target.name, {}).items()):
            if (pin := facts.lock.by_name.get(name)) and pin.same_release(release.pin):
                own.append(replace(release, pin=pin))
        facts = replace(facts, releases=own, archives=_archives(session, facts, depth))
        if Need.METADATA in depth and (facts.base or facts.target.no_deps):
            facts = replace(facts, requirements=_requirements(session, facts))
        if Need.RESOLUTION not in depth:
            return facts
        with session.progress(f"checking {facts.target.name} against the index"):
            catalog, forks = session.catalog_of(facts), {fork.name for fork in forks_in(facts)}
            upstream = {name: catalog.installable(catalog.all_artifacts(name)) for name in forks}
            return with_resolution(session, replace(facts, upstream=upstream))

    return in_parallel(gather, known, workers=4)


def _archives(session: Session, facts: Facts, depth: Need) -> dict[str, tuple[str, ...]]:
    """The present hashes of archives, of each kind that the lock or the inputs have."""
    found = {}
    for pin in facts.lock.pins:
        if not (pin.source and is_archive(pin.source)):
            continue
        lines = hashed_lines(facts.project, facts, pin.name)
        # An input's hashes are held against the lock's own where those can tell.
        is_needed = lines and (other_algorithms(lines) or not pin.sha256_hashes)
        if not (is_needed or (Need.ARCHIVES in depth and pin.hashes)):
            continue
        url, client = as_url(source_with_login(facts, pin), session.root), session.client
        algorithms = ["sha256", *other_algorithms([pin, *lines])]
        found[pin.name] = client.hashes(
            url.partition("#")[0], algorithms, may_be_cached=True, may_change=True
        )
    return found


def _requirements(session: Session, facts: Facts) -> dict[str, list[Demand]]:
    """What each pin requires on the target, if the lock does not note that."""
    catalog, platform = session.catalog_of(facts), facts.target.platform

    def requirements_of(pin: Pin) -> tuple[str, list[Demand]]:
        wheel = wheel_for(session, facts, pin) if pin.source else None
        demands = catalog.demands_in(pin.name, [wheel]) if wheel else catalog.demands_of(pin)
        return pin.name, [demand for demand in demands if platform.matches(demand.marker)]

    pins = [pin for pin in facts.lock.pins if facts.target.no_deps or not pin.checksum]
    return dict(in_parallel(requirements_of, pins))
