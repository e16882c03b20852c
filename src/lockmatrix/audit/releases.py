"""Look up the files that the indexes have of a lock's pins."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from lockmatrix.checks.facts import Release
from lockmatrix.checks.hashes import other_algorithms
from lockmatrix.formats.lock_format import format_of
from lockmatrix.index.catalog import Catalog
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel

#: By target, then by package.
Releases = dict[str, dict[str, Release]]


def fetch_releases(
    session: Session,
    states: Sequence[TargetState],
    wanted: Callable[[TargetState, Pin], bool] = lambda state, pin: True,
    hash_anew: Collection[str] = (),
) -> Releases:
    """Look up the files of the wanted pins, fetching each package's page once for all targets.

    A file that the index gives no hash for is downloaded, unless its hash is in our cache and
    its package is not in `hash_anew`.
    """
    by_package = defaultdict(list)
    for state in states:
        for pin in state.lock.pins:
            if pin.version and wanted(state, pin):
                by_package[pin.name].append((state, pin))
    releases: Releases = {state.target.name: {} for state in states}
    if not by_package:
        return releases
    catalogs = {state.target.name: session.catalog_of(state) for state in states}

    def fetch(uses: Iterable[tuple[TargetState, Pin]]) -> None:
        for state, pin in uses:
            name = state.target.name
            releases[name][pin.name] = _release_of(
                catalogs[name], state, pin, may_be_cached=pin.name not in hash_anew
            )

    with session.progress("looking up the pins' files"):
        in_parallel(fetch, by_package.values())
    return releases


def _release_of(catalog: Catalog, state: TargetState, pin: Pin, *, may_be_cached: bool) -> Release:
    """Look up a pin's files, and hash those that matter where the index gives no hash."""

    def hashed(file: Artifact) -> Artifact:
        if file.sha256:
            return file
        return replace(file, sha256=catalog.client.sha256(file.url, may_be_cached=may_be_cached))

    files = catalog.artifacts_of(pin)
    lines = state.inputs.by_name.get(pin.name, ())
    if pin.sha256_hashes or any(line.hashes for line in lines) or needs_hashes(state):
        files = [hashed(file) if may_be_picked(state, file) else file for file in files]
    # Another tool's lock lists the hashes of other platforms' files too.
    lacks_some = bool(pin.hashes_not_among(files))
    if lacks_some and pin.sha256_hashes:
        files = [hashed(file) for file in files]
    if algorithms := other_algorithms([pin, *lines]):
        for number, file in enumerate(files):
            if lacks_some or (other_algorithms(lines) and may_be_picked(state, file)):
                hashes = catalog.client.hashes(
                    file.url, algorithms, listed=file.sha256, may_be_cached=may_be_cached
                )
                files[number] = replace(file, other_hashes=hashes)
    return Release(pin, files, catalog.installable(files), catalog.status_of(pin))


def needs_hashes(state: TargetState) -> bool:
    """Whether the lock is to be written with hashes of our own finding."""
    return not state.target.is_read_only and format_of(state.target).needs_hashes(state.target)


def may_be_picked(state: TargetState, file: Artifact) -> bool:
    """Whether an installer may choose this file, on the target's system or a newer one.

    With `hashes = "all"`, the lock is installed on other platforms too.
    """
    if state.target.hashes == "all":
        return True
    return not file.tags or not file.tags.isdisjoint(state.target.platform.tags_of_newer_systems)
