"""Give each pin the hashes of its own build, from the index and never from an old lock's word."""

from dataclasses import replace

from lockmatrix.audit.releases import may_be_picked, needs_hashes
from lockmatrix.checks.facts import Release
from lockmatrix.checks.hashes import (
    allows_file,
    hashed_lines,
)
from lockmatrix.formats.state import source_with_login
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.addresses import as_url
from lockmatrix.system.redaction import VARIABLE


def with_hashes(
    session: Session,
    project: Project,
    state: TargetState,
    releases: dict[str, Release],
    trusted: Lock,
) -> Lock:
    """The state's lock, hashed. A pin that is not in `releases` keeps its hashes in `trusted`.

    A pin's files include the wheels for a newer glibc or macOS, since an installer on such a system
    would pick one of those, and refuse it without its hash.
    """
    if not needs_hashes(state):
        return replace(state.lock, pins=tuple(replace(p, hashes=()) for p in state.lock.pins))

    def hashed(pin: Pin) -> Pin:
        old = trusted.by_name.get(pin.name)
        if pin.name in releases:
            files = _files_to_lock(project, state, releases[pin.name])
            if session.cooldown and old and old.hashes and pin.same_release(old):
                # A file that was added to a locked release waits too, even in place of another.
                cutoff = session.cooldown.cutoff
                files = [
                    f for f in files if f.hash in old.hashes or (f.uploaded or cutoff) <= cutoff
                ]
                if not files:
                    return replace(pin, hashes=old.hashes, artifacts=old.artifacts)
            hashes = tuple(sorted({file.hash for file in files}))
            if old is None or old.hashes != hashes:
                return replace(pin, hashes=hashes, artifacts=tuple(files))
        elif pin.is_unhashable:
            return pin
        elif pin.source:
            is_known = old is not None and bool(old.hashes) and pin.same_release(old)
            # A file on disk can change, and a variable can point at another.
            if not is_known or is_on_disk(pin.source) or VARIABLE.search(pin.release):
                url = as_url(source_with_login(state, pin), session.root)
                sha256 = session.client.sha256(url, may_be_cached=is_known)
                return replace(pin, hashes=(f"sha256:{sha256}",))
        assert old is not None
        return replace(pin, hashes=old.hashes, artifacts=old.artifacts)

    return replace(state.lock, pins=tuple(map(hashed, state.lock.pins)))


def _files_to_lock(project: Project, state: TargetState, release: Release) -> list[Artifact]:
    """The files that an installer may pick, and that the inputs allow.

    If the inputs allow none, all are given, and a check says so.
    """
    files = [file for file in release.files if may_be_picked(state, file)]
    files.sort(key=lambda file: file.filename)
    lines = hashed_lines(project, state, release.pin.name)
    return [file for file in files if allows_file(lines, *file.hashes)] or files
