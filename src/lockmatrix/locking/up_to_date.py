"""Remember which locks this checkout has resolved, so that an idle `lock` needs no index."""

from contextlib import suppress
from pathlib import Path

from lockmatrix import __version__
from lockmatrix.formats.checksums import digest, inputs_digest
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import write_to_cache


def is_up_to_date(session: Session, state: TargetState) -> bool:
    # A local package's requirements can change with no trace in the inputs.
    has_paths = any(
        pin.url and "://" not in pin.url.replace("file://", "") for pin in state.lock.pins
    )
    return not has_paths and _record_file(session, state).exists()


def record(session: Session, state: TargetState) -> None:
    with suppress(OSError):  # the next run is slower, and no worse
        write_to_cache(_record_file(session, state), b"")


def _record_file(session: Session, state: TargetState) -> Path:
    target = state.target
    facts = [__version__, session.root, target.resolver, target.require_wheels, target.output]
    facts += [target.name, inputs_digest(target, state.inputs), state.text]
    return session.settings.cache / "resolved" / digest(facts)
