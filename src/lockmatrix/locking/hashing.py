"""Give each pin the hashes of its own build, from the index and never from an old lock's word."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lockmatrix.checks.releases import Release
from lockmatrix.formats.locks import is_pylock
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.settings import as_url
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel

#: By target, then by package.
Releases = dict[str, dict[str, Release]]


def fetch_releases(
    session: Session, states: Sequence[TargetState], wanted: Callable[[TargetState, Pin], bool]
) -> Releases:
    """Package by package, so that a page is fetched once for all targets."""
    by_package = defaultdict(list)
    for state in states:
        for pin in state.lock.pins:
            if pin.version and wanted(state, pin):
                by_package[pin.name].append((state, pin))
    releases: Releases = {state.target.name: {} for state in states}
    if not by_package:
        return releases
    catalogs = {s.target.name: session.catalog(s.target, s.inputs.options) for s in states}

    def fetch(uses: Iterable[tuple[TargetState, Pin]]) -> None:
        for state, pin in uses:
            catalog = catalogs[state.target.name]
            files = catalog.artifacts_of(pin)
            if pin.hashes or needs_hashes(state):
                files = [_hashed(catalog, f) if _may_be_picked(state, f) else f for f in files]
            # Another tool's lock holds the hashes of other platforms' files too.
            if not {f"sha256:{file.sha256}" for file in files}.issuperset(pin.hashes):
                files = [_hashed(catalog, file) for file in files]
            releases[state.target.name][pin.name] = Release(pin, files, catalog.installable(files))

    with session.progress("looking up the pins' files"):
        in_parallel(fetch, by_package.values())
    return releases


def needs_hashes(state: TargetState) -> bool:
    if is_pylock(state.target):
        return True
    return state.target.hashes and not state.lock.unhashable


def _may_be_picked(state: TargetState, file: Artifact) -> bool:
    return not file.tags or not file.tags.isdisjoint(state.target.platform.tags_of_newer_systems)


def _hashed(catalog: Catalog, file: Artifact) -> Artifact:
    return file if file.sha256 else replace(file, sha256=catalog.client.sha256(file.url))


def with_hashes(
    session: Session, state: TargetState, releases: dict[str, Release], trusted: Lock
) -> Lock:
    """A pin that has no entry in `releases` keeps the hashes that it has in `trusted`."""
    if not needs_hashes(state):
        return replace(state.lock, pins=tuple(replace(p, hashes=()) for p in state.lock.pins))

    def hashed(pin: Pin) -> Pin:
        old = trusted.by_name.get(pin.name)
        if pin.name in releases:
            files = [file for file in releases[pin.name].files if _may_be_picked(state, file)]
            hashes = tuple(sorted({f"sha256:{file.sha256}" for file in files}))
            if old is None or old.hashes != hashes:
                files.sort(key=lambda file: file.filename)
                return replace(pin, hashes=hashes, artifacts=tuple(files))
        elif pin.is_unhashable:
            return pin
        elif pin.url and not (old and old.url == pin.url and old.hashes and "://" in pin.url):
            asked = next((d.url for d in state.inputs.by_name.get(pin.name, ()) if d.url), pin.url)
            sha256 = session.client.sha256(as_url(asked, session.root))
            return replace(pin, hashes=(f"sha256:{sha256}",))
        assert old is not None
        return replace(pin, hashes=old.hashes, artifacts=old.artifacts)

    return replace(state.lock, pins=tuple(map(hashed, state.lock.pins)))
