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
from lockmatrix.model.results import ProbeResult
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
    """Those asked for, or all; in the order of the report."""
    known = [*PROBES, *project.commands]
    for name in asked:
        if name not in known:
            raise InputError(
                f"there is no probe `{name}`{did_you_mean(name, known)}",
                hint=f"the probes are {', '.join(known)}",
            )
    return [name for name in known if not asked or name in asked]


@dataclass(frozen=True)
class Prober:
    project: Project
    python: Path
    #: All but the probe's name.
    request: Request
    timeout: float
    progress: Progress

    def run(self, asked: Sequence[str], packages: Collection[str]) -> tuple[ProbeResult, ...]:
        """Probes that do not apply are left out, unless they were asked for by name."""
        names = known_probes(self.project, asked)
        skipped = {
            name: ProbeResult(name, "skipped", reason)
            for name in names
            if (reason := self._why_not(name, packages))
        }
        built_in = [name for name in names if name in PROBES and name not in skipped]
        # The slowest come last in the list, and should start first.
        ran = in_parallel(self._timed, reversed(built_in), workers=min(os.cpu_count() or 1, 4))
        # A project's commands may share files or ports, so they take turns.
        ran += [self._timed(name) for name in names if name in self.project.commands]
        results = {result.name: result for result in ran} | (skipped if asked else {})
        return tuple(results[name] for name in names if name in results)

    def _why_not(self, name: str, packages: Collection[str]) -> str:
        if name == "optional-import" and not self.project.optional_imports:
            return "nothing is listed under [optional-imports]"
        if name in PROBES and name not in _WITHOUT_XGRAMMAR and "xgrammar" not in packages:
            return "the target has no xgrammar"
        return ""

    def _timed(self, name: str) -> ProbeResult:
        with self.progress(f"probing {self.request.target}: {name}"):
            started = time.monotonic()
            result = self._built_in(name) if name in PROBES else self._command(name)
        seconds = round(time.monotonic() - started, 1)
        detail = _TRACEBACK_FOLDERS.sub("", redact_foreign(result.detail))
        return replace(result, detail=detail, seconds=seconds)

    def _built_in(self, name: str) -> ProbeResult:
        limit = self.timeout + ((self.request.duration or 0) if name == "soak" else 0)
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
        program, *arguments = self.project.commands[name]
        command = [self.python if program in ("python", "python3") else program, *arguments]
        try:
            done = process.run(
                command, cwd=self.project.root, env=self._environment(), timeout=self.timeout
            )
        except InputError as error:
            return ProbeResult(name, "failed", str(error))
        if done.returncode or done.stopped:
            return _failure(name, f"`{program}`", done)
        detail = "".join(_last_lines(done.stdout)[-1:]) or done.ending
        strays = " (it left processes running, which were stopped)" * done.left_children
        return ProbeResult(name, "passed", detail + strays)

    def _environment(self) -> dict[str, str]:
        return isolated_environment() | {
            "PATH": os.pathsep.join([str(self.python.parent), os.environ.get("PATH", "")]),
            "LOCKMATRIX_TARGET": self.request.target,
            "LOCKMATRIX_DEVICE": self.request.device,
        }


def _failure(name: str, who: str, done: process.Completed) -> ProbeResult:
    lines = _last_lines(done.stderr) or _last_lines(done.stdout)
    cause = f": {lines[-1]}" if lines and done.returncode > 0 else ""
    summary = f"{who} {done.ending}{cause}"
    return ProbeResult(
        name, "failed", "\n".join([summary, *(lines if lines[1:] or not cause else [])])
    )


def _last_lines(output: str) -> list[str]:
    return [line[:500] for line in output[-20_000:].strip().splitlines()[-_LINES_OF_OUTPUT:]]
