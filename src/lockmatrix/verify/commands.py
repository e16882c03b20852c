"""Run a project's `[commands]`, and word the failure of any process that was a probe."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from lockmatrix.errors import InputError
from lockmatrix.model.project import Project
from lockmatrix.model.results import ProbeResult
from lockmatrix.system import process
from lockmatrix.system.redaction import redact_foreign

_LINES_OF_OUTPUT = 20
_JUNIT = "LOCKMATRIX_JUNIT"
#: The folder of a script's Python. Installers go through `sh` if its path is long or has spaces.
_INTERPRETER = re.compile(r"#!(?:/bin/sh\n'''exec' ['\"]?)?(/[^\n'\"]*)/python")
_LENGTH_OF_START = 1000


def run_command(
    project: Project, name: str, python: Path, variables: Mapping[str, str], timeout: float
) -> ProbeResult:
    """Run a command in the environment of `python`. It passes if it exits with status 0."""
    program, *arguments = project.commands[name]
    started = time.monotonic()
    try:
        command = [_find_program(program, python), *arguments]
        with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
            report = Path(folder, "junit.xml")
            variables = {**variables, _JUNIT: str(report)}
            done = process.run(command, cwd=project.root, env=variables, timeout=timeout)
            was_killed = done.stopped or done.returncode < 0
            facts = {} if was_killed else _tests_in(report, done.returncode)
        if not facts and _JUNIT in " ".join(arguments):  # it was to write one, and has not
            facts = {"tests_passed": 0}
    except InputError as error:
        return ProbeResult(name, "failed", str(error))
    seconds = round(time.monotonic() - started, 1)
    if done.returncode or done.stopped:
        return replace(failure_of(name, f"`{program}`", done), seconds=seconds, facts=facts)
    lines = _last_lines(done.stdout)
    detail = lines[-1] if lines else done.ending
    if done.left_children:
        detail += " (it left processes running, which were stopped)"
    return ProbeResult(name, "passed", detail, seconds, facts)


def _tests_in(report: Path, status: int) -> dict[str, object]:
    """The facts of a JUnit report. If no test passed, its failures may hide others.

    So may a failure of the last test, at which the run may have stopped, as with `pytest -x`.
    """
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return {}
    failed, skipped, passed, name = [], {}, 0, ""
    for case in cases:
        name = "::".join(filter(None, [case.get("classname"), case.get("name")])) or "a test"
        if case.find("failure") is not None or case.find("error") is not None:
            failed.append(name)
        elif (skip := case.find("skipped")) is not None:
            skipped[name] = f"it is skipped: {skip.get('message', '')}"
        else:
            passed += 1
    return {
        "faults": [*failed, f"exit status {status}"] if failed and passed else [],
        "not_shown": skipped,
        "tests_passed": passed,
        "ends_in_failure": name in failed,  # as when it stops at the first
    }


def _find_program(program: str, python: Path) -> str | Path:
    """The environment's own program of this name, or else the name, for the system to look up.

    Windows looks a program up in our PATH, and not in the one that it is given.
    """
    if program in ("python", "python3"):
        return python
    if Path(program).name == program:
        for suffix in (*os.environ.get("PATHEXT", "").split(";"), ""):
            file = python.parent / f"{program}{suffix}"
            if file.is_file() and os.access(file, os.X_OK):
                return file
        if _has_another_python(program, python):
            raise InputError(
                f"cannot run `{program}`: the environment does not have it, and the one on the "
                "PATH would use another Python's packages; add it to the inputs"
            )
    return program


def _has_another_python(program: str, python: Path) -> bool:
    """Whether the program on the PATH is a script of another interpreter, or pyenv's for one."""
    found = shutil.which(program)
    if found is None or not os.access(found, os.R_OK):
        return False
    with Path(found).open("rb") as file:
        start = os.fsdecode(file.read(_LENGTH_OF_START)) if os.name == "posix" else ""
    if match := _INTERPRETER.match(start):
        return Path(match[1]).resolve() != python.parent.resolve()
    return start.startswith("#!") and "PYENV_ROOT=" in start


def failure_of(name: str, who: str, done: process.Completed) -> ProbeResult:
    """The result for a process that failed: how it ended, and then the last of its output."""
    lines = _last_lines(done.stderr) or _last_lines(done.stdout)
    cause = f": {lines[-1]}" if lines and done.returncode > 0 else ""
    summary = f"{who} {done.ending}{cause}"
    rest = [] if cause and len(lines) == 1 else lines  # the summary may have quoted it all
    return ProbeResult(name, "failed", "\n".join([summary, *rest]))


def _last_lines(output: str) -> list[str]:
    # It is redacted before it is cut, or a part of a secret would get through.
    lines = redact_foreign(output[-200_000:])[-20_000:].strip().splitlines()
    return [line[:500] for line in lines[-_LINES_OF_OUTPUT:]]
