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
    session.install("-e", ".[keyring,nox,pip-tools]", "--group", "test")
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


@nox.session
def fuzz(session: nox.Session) -> None:
    """Fuzz the readers of requirements, locks, configuration, wheels and libraries (Linux only)."""
    session.install("-e", ".", "atheris")
    session.run("python", "scripts/fuzz.py", *(session.posargs or ["-max_total_time=120"]))


@nox.session
def benchmark(session: nox.Session) -> None:
    """Time lockmatrix beside uv and pip-compile, on vLLM's locks (POSIX only)."""
    session.install(".[pip-tools]")
    session.run("python", "scripts/benchmark.py", *session.posargs)


@nox.session
@nox.parametrize(
    ("python", "resolution"),
    [("3.11", "lowest-direct"), ("3.13", "highest")],
    ids=["oldest", "3.13"],
)
def compatibility(session: nox.Session, resolution: str) -> None:
    """Run the tool's own tests with its oldest dependencies, and on a newer Python."""
    session.install("-e", ".[keyring,nox,pip-tools]", f"--resolution={resolution}")
    session.install("--group", "test")
    session.run("pytest", "--numprocesses=auto", "--dist=worksteal", *session.posargs)
