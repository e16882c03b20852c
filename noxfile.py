import shutil
from pathlib import Path

import nox

from lockmatrix.ci.workflows import SYSTEMS, TEMPLATES
from lockmatrix.formats.config import load_project
from lockmatrix.nox import add_sessions, install_lock

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["lock(all)", "check(all)", "verify(all)", "probes_ran"]
nox.options.stop_on_first_error = True
# Otherwise nox skips a session whose Python is missing, and exits 0.
nox.options.error_on_missing_interpreters = True

CPU_TARGETS = [target for target in load_project(Path()).targets if target.accelerator == "cpu"]
#: None on Windows and on an Intel Mac, for which there is no lock.
LOCAL_TARGET = next((target for target in CPU_TARGETS if target.platform.runs_here()), None)

add_sessions()


@nox.session(python=False)
def probes_ran(session: nox.Session) -> None:
    """Fail where no target runs, since `verify` has then only read the locks' wheels."""
    if LOCAL_TARGET is None:
        platforms = ", ".join(target.platform.name for target in CPU_TARGETS)
        session.error(f"no probe ran: this machine is none of {platforms}")


@nox.session(python=LOCAL_TARGET.platform.python if LOCAL_TARGET else None)
def tests(session: nox.Session) -> None:
    """Run the tests, beside the real xgrammar and torch of this machine's lock."""
    session.install("-e", ".[keyring,nox,pip-tools]", "--group", "test")
    if LOCAL_TARGET:
        install_lock(session, LOCAL_TARGET.name)
    else:
        session.warn("no lock is for this machine, so the tests that need xgrammar are skipped")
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
    """Check our workflows, and those that `init --ci` writes for a project with a private index."""
    session.conda_install("actionlint", "shellcheck", channel="conda-forge")
    session.install("zizmor", "-e", ".")
    sample = Path(session.create_tmp(), "sample").resolve()
    shutil.rmtree(sample, ignore_errors=True)
    session.run("git", "init", "--quiet", sample, external=True)
    (sample / "app").mkdir()
    config = 'inputs = []\nresolver = "none"\nextra-indexes = ["https://${LOGIN}@127.0.0.1"]\n'
    (sample / "app/lockmatrix.toml").write_text(f"{config}[targets.cpu]")
    for system in SYSTEMS:
        session.run("lockmatrix", "-C", sample / "app", "init", "--ci", system, silent=True)
    for folder in (Path.cwd(), sample):
        with session.chdir(folder):
            session.run("actionlint")
            session.run("zizmor", "--offline", "--quiet", ".github")
    session.run("shellcheck", *sample.glob(".*/*/*.sh"))


@nox.session
def ci_pins(session: nox.Session) -> None:
    """Pin anew what CI installs beside lockmatrix, and update our own workflows."""
    session.install("-e", ".")
    options = ["--extra=pip-tools", "--group=build", "--universal", "--python-version=3.11"]
    options += ["--generate-hashes", "--no-annotate", "--no-header", "--no-build", "--quiet"]
    pins = TEMPLATES / "common/requirements.pins"
    session.run("uv", "pip", "compile", "pyproject.toml", *options, "-o", pins, *session.posargs)
    session.run("lockmatrix", "init", "--ci", "github")


@nox.session
def fuzz(session: nox.Session) -> None:
    """Fuzz the readers of requirements, locks, configuration, wheels and libraries (Linux only)."""
    session.install("-e", ".", "atheris")
    session.run("python", "scripts/fuzz.py", *(session.posargs or ["-max_total_time=120"]))


@nox.session
def benchmark(session: nox.Session) -> None:
    """Time lockmatrix beside uv, pip-compile and a bare import of xgrammar (POSIX only)."""
    session.install(".[pip-tools]")
    session.run("python", "scripts/benchmark.py", *session.posargs)


@nox.session(python=LOCAL_TARGET.platform.python if LOCAL_TARGET else None)
def measure(session: nox.Session) -> None:
    """Count what is caught and cured on real packages: give the NAME of scripts/measure_NAME.py."""
    if not session.posargs:
        session.error("add `-- fixes`, `-- environments`, `-- merges` or `-- pairs`")
    session.install(".[pip-tools]")
    name, *arguments = session.posargs
    session.run("python", f"scripts/measure_{name}.py", *arguments)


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
