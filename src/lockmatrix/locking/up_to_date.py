"""Remember which locks this checkout has resolved, so that an idle `lock` needs no index.

The record is in the cache, so a fresh clone resolves once. While it holds, a release that has been
yanked or removed goes unnoticed; `check --online` finds that.
"""

import hashlib
from pathlib import Path

from lockmatrix import __version__
from lockmatrix.formats.checksums import digest, inputs_digest
from lockmatrix.formats.state import addresses_of
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import write_to_cache


def is_up_to_date(session: Session, state: TargetState) -> bool:
    """Whether this very text is on record as the answer to the target's present inputs."""
    # A local package's requirements can change with no trace in the inputs.
    has_paths = any(is_on_disk(pin.source) for pin in state.lock.pins)
    return not has_paths and _record_file(session, state).exists()


def record(session: Session, state: TargetState) -> None:
    """Note that the lock is the answer to its inputs."""
    if not (file := _record_file(session, state)).exists():
        write_to_cache(file, b"")


def _record_file(session: Session, state: TargetState) -> Path:
    """The lock's up-to-date record: an empty file, named for all that the answer depends on."""
    target = state.target
    facts = [__version__, session.root, target.resolver, target.require_wheels, target.output]
    facts += [target.name, inputs_digest(target, state.inputs), addresses_of(state)]
    facts += [hashlib.sha256((state.text or "").encode()).hexdigest()]
    facts += [demand.hashes for demand in state.inputs.demands if demand.hashes]
    facts += [session.builds(target).no_build]
    # With other settings of its own, this machine may have to stop or to warn.
    facts += [each.entry["url"] for each in session.settings.indexes]
    facts += [layer.name_of(key) for layer, key in session.settings.unapplied]
    return session.settings.cache / "resolved" / digest(facts)
