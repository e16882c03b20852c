"""See that this machine has each target's Python and torch, before any long work needs them."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lockmatrix.errors import InstallError, LockmatrixError, UnavailableError
from lockmatrix.model.state import TargetState
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.contents import decide_contents
from lockmatrix.verify.environments import create_environment
from lockmatrix.verify.overlays import over_base
from lockmatrix.verify.verifier import Verifier

_log = logging.getLogger(__name__)


def check_ready(verifier: Verifier, states: Sequence[TargetState]) -> None:
    """Raise one error that names every target whose environment could not be built here."""

    def lack_of(state: TargetState) -> LockmatrixError | None:
        try:
            _check(verifier, over_base(state))
        except InstallError as error:  # the fault of the present lock, which an upgrade may mend
            _log.warning("%s", str(error).splitlines()[0])
        except LockmatrixError as error:
            return error
        return None

    states = [state for state in states if verifier.builds_environment(state.target)]
    with verifier.session.progress("looking for each target's Python and torch"):
        lacks = [error for error in in_parallel(lack_of, states) if error]
    if lacks:
        hints = [*(error.hint for error in lacks), "`--no-probes` upgrades and runs nothing"]
        error = max(lacks, key=lambda each: each.status)
        error.args = ("\n".join(dict.fromkeys(map(str, lacks))),)
        error.hint = "; ".join(dict.fromkeys(filter(None, hints)))
        raise error


def _check(verifier: Verifier, state: TargetState) -> None:
    session, target = verifier.session, state.target
    with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
        create_environment(session, target, Path(folder))
    swaps_torch = verifier.device_for(target) is None and target.stand_in == "cpu-torch"
    try:
        contents = decide_contents(session, state, stand_in=swaps_torch)
        if contents.torch_index:
            session.client.artifacts(contents.torch_index, "torch")
    except UnavailableError as error:
        message = f"no torch for target `{target.name}`: {error}"
        raise UnavailableError(message, hint=error.hint) from error
