"""See that this machine has each target's Python and torch, before any long work needs them."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lockmatrix.errors import InputError, InstallError, LockmatrixError, UnavailableError
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.own_torch import cpu_index, in_find_links
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.contents import decide_contents
from lockmatrix.verify.environments import create_environment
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
        is_out_of_reach = any(isinstance(each, UnavailableError) for each in lacks)
        kind = UnavailableError if is_out_of_reach else InputError
        message = "\n".join(dict.fromkeys(map(str, lacks)))
        raise kind(message, hint="; ".join(dict.fromkeys(filter(None, hints))))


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
        if not (swaps_torch and _is_in_find_links(session, state, _newest_torch(session, state))):
            raise UnavailableError(message, hint=error.hint) from error
        _log.warning("%s; only its upgrade can be probed", message)
    else:
        if swaps_torch:
            _warn_if_upgrade_lacks_torch(session, state)


def _warn_if_upgrade_lacks_torch(session: Session, state: TargetState) -> None:
    """Warn if torch may move to a release of which no CPU build can be had.

    It is no error, since only resolving tells whether another package keeps torch where it is.
    """
    newest = _newest_torch(session, state)
    if newest is None or _is_in_find_links(session, state, newest):
        return
    try:
        if index := cpu_index(session.settings, state.target, newest):
            session.client.artifacts(index, "torch")
    except UnavailableError as error:
        name, cause = state.target.name, str(error).splitlines()[0]
        _log.warning("`%s` may move to %s, and could then not be probed: %s", name, newest, cause)


def _newest_torch(session: Session, state: TargetState) -> Pin | None:
    """The newest torch that the inputs allow. None if the lock's cannot move."""
    torch = state.lock.by_name.get("torch")
    if torch is None or torch.version is None or state.target.torch.provided:
        return None
    catalog, lines = session.catalog_of(state), state.inputs.by_name.get("torch", ())
    versions = usable_versions(catalog.installable(catalog.releases_beside(torch)))
    allowed = [each for each in versions if all(line.allows(each) for line in lines)]
    newest = max(allowed, default=torch.version)
    return Pin("torch", public(newest)) if newest > torch.version else None


def _is_in_find_links(session: Session, state: TargetState, torch: Pin | None) -> bool:
    catalog = session.catalog_of(state)
    return bool(torch and in_find_links(session.settings, catalog, [torch], "cpu"))
