"""Sessions for a project's noxfile."""

import sys
from pathlib import Path

import nox

from lockmatrix.ci.jobs import RESULTS_FOLDER
from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.config import load_project

__all__ = ["add_sessions", "install_lock"]

_ALL = "all"


def add_sessions(directory: str | Path = ".") -> None:
    """Register `lock`, `check` and `verify`: each for `all`, and for every target.

    A target's sessions are tagged with its name. `refresh` and `report` run only when asked for.
    Arguments after `--` go to lockmatrix.
    """
    try:
        names = [target.name for target in load_project(Path(directory)).targets]
    except LockmatrixError:
        names = []  # the `all` sessions report it, and the noxfile's other sessions still work
    _add_verb("lock", "Regenerate the locks.", names, directory)
    _add_verb("check", "Check the locks.", names, directory)
    _add_verb("verify", "Run the probes in the locks' environments.", names, directory)

    @nox.session(python=False, default=False)
    def refresh(session: nox.Session) -> None:
        """Upgrade the locks as far as the probes allow."""
        _lockmatrix(session, directory, "refresh", *session.posargs)

    @nox.session(python=False, default=False)
    def report(session: nox.Session) -> None:
        """Merge saved results into the compatibility matrix."""
        _lockmatrix(session, directory, "report", *(session.posargs or [RESULTS_FOLDER]))


def _add_verb(verb: str, summary: str, names: list[str], directory: str | Path) -> None:
    # A shared pin can move only on all targets at once, so `all` comes first and covers the rest.
    covered: list[bool] = []

    def run(session: nox.Session, target: str) -> None:
        if covered:
            if not all(covered):
                session.error(f"see {verb}({_ALL})")
            session.log(f"covered by {verb}({_ALL})")
            return
        chosen = [] if target == _ALL else ["-t", target]
        covered.extend([False] * (target == _ALL))
        _lockmatrix(session, directory, verb, *chosen, *session.posargs)
        covered[:] = [True] * len(covered)

    run.__doc__ = summary
    targets = [nox.param(name, id=name, tags=[name]) for name in [_ALL, *names]]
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
    run = session.run_install if install else session.run
    command = [sys.executable, "-m", "lockmatrix", "-C", str(directory), *arguments]
    # nox would merge progress into stdout, where the data goes.
    run(*command, external=True, stderr=None)
