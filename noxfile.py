import platform
import sys

import nox

from lockmatrix.nox import add_sessions, install_lock

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["lock(all)", "check(all)", "verify(all)"]
nox.options.stop_on_first_error = True

PYPROJECT = nox.project.load_toml("pyproject.toml")

add_sessions()


def local_target() -> tuple[str, str]:
    """The CPU target that runs on this machine, and its Python."""
    config = PYPROJECT["tool"]["lockmatrix"]
    linux = "aarch64" if platform.machine() == "aarch64" else "cpu"
    name = "macos" if sys.platform == "darwin" else linux
    return name, config["targets"][name].get("python", config["python"])


@nox.session(python=local_target()[1])
def tests(session: nox.Session) -> None:
    """Run the tests, beside the real xgrammar and torch of this machine's lock."""
    session.install("-e", ".[nox,pip-tools]", "--group", "test")
    install_lock(session, local_target()[0])
    session.run("pytest", "--numprocesses=auto", "--dist=worksteal", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the layers."""
    session.install("-e", ".", "--group", "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def typecheck(session: nox.Session) -> None:
    """Run strict mypy on the source."""
    session.install("-e", ".[nox]", "--group", "typecheck")
    session.run("mypy")


@nox.session(venv_backend="micromamba|mamba|conda")
def actionlint(session: nox.Session) -> None:
    """Check the GitHub workflows and their shell steps."""
    session.conda_install("actionlint", "shellcheck", channel="conda-forge")
    session.run("actionlint")
