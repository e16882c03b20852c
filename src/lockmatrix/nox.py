"""Sessions for a project's noxfile."""

import sys
from enum import Enum, auto
from pathlib import Path

import nox

from lockmatrix.ci.jobs import RESULTS_FOLDER
from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.config import load_project

__all__ = ["add_sessions", "install_lock"]

_ALL = "all"


class _AllSession(Enum):
    """How a verb's `all` session has gone, in this run of nox."""

    NOT_RUN = auto()
    FAILED = auto()
    PASSED = auto()


def add_sessions(directory: str | Path = ".") -> None:
    """Register `lock`, `check` and `verify`: each for `all`, and for every target.

    A target's sessions are tagged with its name and its family's. `refresh` and `report` run only
    when asked for. Arguments after `--` go to lockmatrix.
    """
    try:
        targets = load_project(Path(directory)).targets
    except LockmatrixError:
        targets = ()  # the `all` sessions report it, and the noxfile's other sessions still work
    tags = {target.name: [target.name, *filter(None, [target.family])] for target in targets}
    _add_verb("lock", "Regenerate the locks.", tags, directory)
    _add_verb("check", "Check the locks.", tags, directory)
    _add_verb("verify", "Run the probes in the locks' environments.", tags, directory)

    @nox.session(python=False, default=False)
    def refresh(session: nox.Session) -> None:
        """Upgrade the locks as far as the probes allow."""
        _lockmatrix(session, directory, "refresh", *session.posargs)

    @nox.session(python=False, default=False)
    def report(session: nox.Session) -> None:
        """Merge saved results into the compatibility matrix."""
        _lockmatrix(session, directory, "report", *(session.posargs or [RESULTS_FOLDER]))


def _add_verb(verb: str, summary: str, tags: dict[str, list[str]], directory: str | Path) -> None:
    """Register a verb's sessions: one for `all`, then one for each target."""
    # A shared pin can move only on all targets at once, so `all` comes first and covers the rest.
    all_session = _AllSession.NOT_RUN

    def run(session: nox.Session, target: str) -> None:
        nonlocal all_session
        if all_session is _AllSession.FAILED:
            session.error(f"see {verb}({_ALL})")
        elif all_session is _AllSession.PASSED:
            session.log(f"covered by {verb}({_ALL})")
        elif target == _ALL:
            all_session = _AllSession.FAILED  # it stays so if the command raises
            _lockmatrix(session, directory, verb, *session.posargs)
            all_session = _AllSession.PASSED
        else:
            _lockmatrix(session, directory, verb, "-t", target, *session.posargs)

    run.__doc__ = summary
    targets = [nox.param(name, id=name, tags=own) for name, own in ({_ALL: [_ALL]} | tags).items()]
    nox.session(name=verb, python=False)(nox.parametrize("target", targets)(run))


def install_lock(session: nox.Session, target: str, directory: str | Path = ".") -> None:
    """Install a target's lock, and its provided torch, beside what the session already has."""
    if session.venv_backend == "none":
        session.error("install_lock needs a session with a virtual environment")
    folder = str(Path(session.virtualenv.location).absolute())
    _lockmatrix(
        session, directory, "sync", "-t", target, "--env", folder, "--inexact", install=True
    )


def _lockmatrix(
    session: nox.Session, directory: str | Path, *arguments: str, install: bool = False
) -> None:
    """Run lockmatrix in nox's own interpreter. With `install`, nox counts it as an install."""
    run = session.run_install if install else session.run
    command = [sys.executable, "-m", "lockmatrix", "-C", str(directory), *arguments]
    # nox would merge progress into stdout, where the data goes.
    run(*command, external=True, stderr=None)
