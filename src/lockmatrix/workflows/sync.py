"""Install a target's lock."""

from pathlib import Path

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.state import TargetState, read_state
from lockmatrix.project import Project, Target
from lockmatrix.resolvers.session import Session
from lockmatrix.running import environments
from lockmatrix.running.environments import Environment
from lockmatrix.running.exclusion import exclusive


def locked_state(project: Project, target: Target) -> TargetState:
    state = read_state(project.root, target, {})
    if state.text is None:
        raise LockmatrixError(
            f"target `{target.name}` has no lock: {target.output} does not exist",
            hint="run `lockmatrix lock`",
        )
    return state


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
