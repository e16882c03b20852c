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
    has_all_passed: bool | None = None  # until it has run

    def run(session: nox.Session, target: str) -> None:
        nonlocal has_all_passed
        if has_all_passed is False:
            session.error(f"see {verb}({_ALL})")
        elif has_all_passed:
            session.log(f"covered by {verb}({_ALL})")
        elif target == _ALL:
            has_all_passed = False  # it stays so if the command raises
            _lockmatrix(session, directory, verb, *session.posargs)
            has_all_passed = True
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
