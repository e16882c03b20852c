"""Install a target's lock."""

from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.mutex import exclusive
from lockmatrix.verify import environments
from lockmatrix.verify.environments import Environment


def sync(
    session: Session, state: TargetState, folder: Path | None = None, *, exact: bool = True
) -> Environment:
    target = state.target
    if not target.platform.runs_here():
        raise InputError(
            f"target `{target.name}` ({target.platform}) cannot be installed on this machine",
            hint=f"`lockmatrix verify -t {target.name}` shows from here that it has wheels",
        )
    if folder is None:
        with environments.own_environment(session, state) as environment:
            return environment
    with exclusive(folder, session.progress):
        return environments.sync(session, state, folder, exact=exact)
