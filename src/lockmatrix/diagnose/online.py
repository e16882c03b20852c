"""The checks that ask the indexes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lockmatrix.checks import releases as release_checks
from lockmatrix.checks.file_clashes import find_file_clashes
from lockmatrix.checks.inputs import forks_in
from lockmatrix.checks.releases import Release
from lockmatrix.diagnose.closure import check_closure, check_runtime
from lockmatrix.locking.hashing import find_unlisted_archives, hashes_now
from lockmatrix.locking.releases import fetch_releases
from lockmatrix.locking.wheel_choice import wheel_among, wheel_for
from lockmatrix.model.binaries import Listing
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel

_PER_RELEASE = (
    release_checks.find_withdrawn,
    release_checks.find_missing_wheels,
    release_checks.find_wrong_hashes,
    release_checks.find_markers_without_wheels,
)


def check_online(
    session: Session, project: Project, states: Sequence[TargetState]
) -> list[Finding]:
    """Check the targets' pins against the indexes, and their locks with the resolver."""
    releases = fetch_releases(session, states)

    def check_one(state: TargetState) -> list[Finding]:
        with session.progress(f"checking {state.target.name} against the index"):
            return list(_findings(session, project, state, releases[state.target.name]))

    findings = []
    for of_one_target in in_parallel(check_one, states, workers=4):
        findings += of_one_target
    return findings


def _findings(
    session: Session, project: Project, state: TargetState, releases: Mapping[str, Release]
) -> Iterator[Finding]:
    for name in sorted(releases):
        for check in _PER_RELEASE:
            yield from check(state, releases[name])
        yield from release_checks.find_unlisted_files(project, state, releases[name])
    yield from find_unlisted_archives(session, project, state)
    for pin in state.lock.pins:
        if pin.source and pin.hashes:
            yield from release_checks.find_changed_file(state, pin, hashes_now(session, state, pin))
    for fork in forks_in(state):
        catalog = session.catalog_of(state)
        files = catalog.installable(catalog.all_artifacts(fork.name))
        yield from release_checks.find_upstream_release(state, fork, files)
    if state.text is not None:
        yield from find_file_clashes(state, _listings(session, state, releases))
        usual = state.target.platform.with_gil
        catalog = replace(session.catalog_of(state), platform=usual)
        gone = {
            name
            for name, release in releases.items()
            if not (release.installable and catalog.installable(release.files))
        }
        yield from check_closure(session, state, gone)
        yield from check_runtime(session, state, gone)


def _listings(
    session: Session, state: TargetState, releases: Mapping[str, Release]
) -> dict[str, Listing]:
    """By package, the files of each wheel that the target installs."""

    def listing_of(pin: Pin) -> Listing:
        if pin.source:
            wheel = wheel_for(session, state, pin)
        else:
            wheel = wheel_among(session, state, pin, releases[pin.name].files)
        return session.wheels.listing(wheel) if wheel else {}

    pins = state.lock.pins
    return dict(zip((pin.name for pin in pins), in_parallel(listing_of, pins), strict=True))
