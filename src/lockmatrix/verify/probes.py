"""Run probes, each in its own process of an environment's interpreter, with a time limit."""

import dataclasses
import json
import os
import re
import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockmatrix import stack
from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.model.project import Project
from lockmatrix.model.results import BINARIES, ProbeResult
from lockmatrix.stack.lacks import hint_for_command
from lockmatrix.stack.protocol import PROBES, Request
from lockmatrix.system import process
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.interpreter import isolated_environment

DEFAULT_TIMEOUT = 600.0

_LAUNCHER = Path(stack.__file__).with_name("launch.py")
_WITHOUT_XGRAMMAR = ("imports", "optional-import")
_LINES_OF_OUTPUT = 20
# Details end up in pull requests, where this machine's folders mean nothing.
_TRACEBACK_FOLDERS = re.compile(r'(?<=File ")[^"]*/lib/python[\d.]+/(site-packages/)?')


def known_probes(project: Project, asked: Sequence[str] = ()) -> list[str]:
    """The probes asked for, or all, in the order of the report. Refuses an unknown name."""
    known = [*PROBES, *project.commands]
    if BINARIES not in known:
        known.insert(0, BINARIES)
    for name in asked:
        if name not in known:
            raise InputError(
                f"there is no probe `{name}`{did_you_mean(name, known)}",
                hint=f"the probes are {', '.join(known)}",
            )
    return [name for name in known if not asked or name in asked]


@dataclass(frozen=True)
class Prober:
    """Runs the built-in probes and the project's commands in one environment."""

    project: Project
    python: Path
    #: All but the probe's name.
    request: Request
    timeout: float
    progress: Progress

    def run(self, asked: Sequence[str], packages: Collection[str]) -> tuple[ProbeResult, ...]:
        """Run the probes asked for, or all, in an environment that has these packages.

        Probes that do not apply are left out, unless they were asked for by name.
        """
        names = known_probes(self.project, asked)
        names = [name for name in names if name in PROBES or name in self.project.commands]
        skipped = {}
        for name in names:
            if reason := self._why_not(name, packages):
                skipped[name] = ProbeResult(name, "skipped", reason)
        built_in = [name for name in names if name in PROBES and name not in skipped]
        # The slowest come last in the list, and should start first.
        ran = in_parallel(self._timed, reversed(built_in), workers=min(os.cpu_count() or 1, 4))
        # A project's commands may share files or ports, so they take turns.
        ran += [self._timed(name) for name in names if name in self.project.commands]
        results = {result.name: result for result in ran}
        if asked:
            results |= skipped
        return tuple(results[name] for name in names if name in results)

    def _why_not(self, name: str, packages: Collection[str]) -> str:
        """Why the probe does not apply. Empty if it does."""
        if name == "optional-import" and not self.project.optional_imports:
            return "nothing is listed under [optional-imports]"
        if name in PROBES and name not in _WITHOUT_XGRAMMAR and "xgrammar" not in packages:
            return "the target has no xgrammar"
        return ""

    def _timed(self, name: str) -> ProbeResult:
        """Run one probe, time it, and take secrets and local folders out of its detail."""
        with self.progress(f"probing {self.request.target}: {name}"):
            started = time.monotonic()
            result = self._built_in(name) if name in PROBES else self._command(name)
        seconds = round(time.monotonic() - started, 1)
        detail = _TRACEBACK_FOLDERS.sub("", redact_foreign(result.detail))
        return replace(result, detail=detail, seconds=seconds)

    def _built_in(self, name: str) -> ProbeResult:
        """Run a built-in probe in the environment's interpreter, talking through JSON files."""
        limit = self.timeout
        if name == "soak":
            limit += self.request.duration or 0
        with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
            request, outcome = Path(folder, "request.json"), Path(folder, "outcome.json")
            question = dataclasses.asdict(replace(self.request, probe=name))
            request.write_text(json.dumps(question), encoding="utf-8")
            done = process.run(
                [self.python, "-I", _LAUNCHER, request, outcome],
                cwd=self.project.root,
                env=self._environment(),
                timeout=limit,
            )
            # A crash at exit fails the probe, whatever it had answered.
            if done.returncode or done.stopped or not outcome.exists():
                return _failure(name, "the probe", done)
            return ProbeResult(name, **json.loads(outcome.read_text(encoding="utf-8")))

    def _command(self, name: str) -> ProbeResult:
        """Run one of the project's `[commands]`, which passes if it exits with status 0."""
        program, *arguments = self.project.commands[name]
        command = [self.python if program in ("python", "python3") else program, *arguments]
        try:
            done = process.run(
                command, cwd=self.project.root, env=self._environment(), timeout=self.timeout
            )
        except InputError as error:
            return ProbeResult(name, "failed", str(error))
        if done.returncode or done.stopped:
            failure = _failure(name, f"`{program}`", done)
            hint = hint_for_command(failure.detail, self.request)
            return replace(failure, detail=f"{failure.detail}\nhint: {hint}") if hint else failure
        lines = _last_lines(done.stdout)
        detail = lines[-1] if lines else done.ending
        if done.left_children:
            detail += " (it left processes running, which were stopped)"
        return ProbeResult(name, "passed", detail)

    def _environment(self) -> dict[str, str]:
        return isolated_environment() | {
            "PATH": os.pathsep.join([str(self.python.parent), os.environ.get("PATH", "")]),
            "LOCKMATRIX_TARGET": self.request.target,
            "LOCKMATRIX_DEVICE": self.request.device,
        }


def _failure(name: str, who: str, done: process.Completed) -> ProbeResult:
    """The result for a process that failed: how it ended, and then the last of its output."""
    lines = _last_lines(done.stderr) or _last_lines(done.stdout)
    cause = f": {lines[-1]}" if lines and done.returncode > 0 else ""
    summary = f"{who} {done.ending}{cause}"
    if cause and len(lines) == 1:  # the summary has quoted it all
        return ProbeResult(name, "failed", summary)
    return ProbeResult(name, "failed", "\n".join([summary, *lines]))


def _last_lines(output: str) -> list[str]:
    return [line[:500] for line in output[-20_000:].strip().splitlines()[-_LINES_OF_OUTPUT:]]
