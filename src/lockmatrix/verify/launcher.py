"""Start the built-in probes in an environment's interpreter, each in a process of its own."""

import dataclasses
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lockmatrix import stack
from lockmatrix.model.results import ProbeResult
from lockmatrix.stack.protocol import JOB_ENDED, NEWS, OUTCOMES_FILE, REQUESTS_FILE, Request
from lockmatrix.system import process
from lockmatrix.system.progress import Progress, silent
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.commands import failure_of

_SCRIPT = Path(stack.__file__).with_name("launch.py")
_MOST_WORKERS = 4


@dataclass(eq=False)
class Job:
    """The requests for one probe that one process answers in turn."""

    requests: Sequence[Request]
    seconds: float
    #: Whether it may start from a process that has imported xgrammar.
    may_fork: bool = False
    #: One for each request, once it has run.
    results: list[ProbeResult] = field(default_factory=list)
    #: How its process ended, if it died with several requests to answer.
    death: process.Completed | None = None

    @property
    def probe(self) -> str:
        """The name of the probe."""
        return self.requests[0].probe


OnFinish = Callable[[Job], None]


@dataclass(frozen=True)
class Launcher:
    """Runs jobs with one interpreter, for one device."""

    python: Path
    root: Path
    variables: Mapping[str, str]
    device: str
    progress: Progress = silent
    #: Whether Python is to ignore the user's own site-packages and PYTHONPATH.
    is_isolated: bool = True

    def run(self, jobs: Sequence[Job], on_finish: OnFinish) -> None:
        """Give each job its results, and pass it to `on_finish` at once, from any thread.

        On a GPU they take turns and none is forked: one in exclusive-process mode admits a single
        process, and no GPU's runtime survives a fork.
        """
        on_cpu = self.device == "cpu"
        workers = min(os.cpu_count() or 1, _MOST_WORKERS) if on_cpu else 1
        forked = [job for job in jobs if job.may_fork and on_cpu and sys.platform == "linux"]

        def start(job: Job) -> None:
            self._start(job)
            on_finish(job)

        if forked[1:]:
            fresh = [job for job in jobs if job not in forked]
            steps: list[Callable[[], object]] = [
                lambda: self._fork(forked, workers, on_finish),
                lambda: in_parallel(start, fresh, workers),
            ]
            in_parallel(lambda step: step(), steps)
        in_parallel(start, [job for job in jobs if not job.results], workers)

    def answer(self, request: Request, seconds: float) -> ProbeResult:
        """Answer one request in a new interpreter."""
        job = Job([request], seconds)
        self._start(job)
        return job.results[0]

    def _start(self, job: Job) -> None:
        """Run a job in a new interpreter. If it dies, each of its requests gets one of its own."""
        if job.death is None:
            with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
                _write_requests(job, Path(folder))
                started = time.monotonic()
                with self._showing_news(job.requests[0].target) as watch:
                    done = self._launch(folder, timeout=job.seconds, watch=watch)
                _read_results(job, Path(folder), done, time.monotonic() - started)
        if job.death is not None:
            results = [self.answer(request, job.seconds) for request in job.requests]
            # Together they may well have needed more time. But a crash counts, even a rare one.
            is_explained = job.death.stopped or any(each.status == "failed" for each in results)
            crash = failure_of(job.probe, "the probe", job.death)
            job.results = results if is_explained else [crash for _ in results]

    @contextmanager
    def _showing_news(self, target: str) -> Iterator[Callable[[str], None]]:
        """A watcher that shows the latest of a probe's lines of progress."""
        with ExitStack() as shown:

            def watch(line: str) -> None:
                if line.startswith(NEWS):
                    shown.close()
                    shown.enter_context(self.progress(f"{target}: {line}"))

            yield watch

    def _fork(self, jobs: Sequence[Job], workers: int, on_finish: OnFinish) -> None:
        """Run the jobs in forks of one interpreter. Any that it fails to run keep no results."""
        with tempfile.TemporaryDirectory(prefix="lockmatrix-") as scratch:
            by_folder = {str(Path(scratch, str(place))): job for place, job in enumerate(jobs)}
            listed = []
            for folder, job in by_folder.items():
                _write_requests(job, Path(folder))
                listed.append({"probe": job.probe, "folder": folder, "seconds": job.seconds})
            plan = {
                "jobs": listed,
                "workers": workers,
                "import_seconds": max(job.seconds for job in jobs),
                "output_bytes": process.MAX_OUTPUT_BYTES,
            }
            Path(scratch, "plan.json").write_text(json.dumps(plan), encoding="utf-8")

            def watch(line: str) -> None:
                if line.startswith(JOB_ENDED):
                    folder, *ending = json.loads(line.removeprefix(JOB_ENDED))
                    job = by_folder[folder]
                    _read_fork(job, Path(folder), *ending)
                    if job.results:
                        on_finish(job)

            self._launch("--fork", Path(scratch, "plan.json"), watch=watch)

    def _launch(
        self, *arguments: str | Path, watch: Callable[[str], None], timeout: float | None = None
    ) -> process.Completed:
        command = [self.python, *["-I"] * self.is_isolated, _SCRIPT, *arguments]
        return process.run(command, cwd=self.root, env=self.variables, timeout=timeout, watch=watch)


def _write_requests(job: Job, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    requests = [dataclasses.asdict(request) for request in job.requests]
    (folder / REQUESTS_FILE).write_text(json.dumps(requests), encoding="utf-8")


def _read_fork(job: Job, folder: Path, status: int, passed_limit: str, seconds: float) -> None:
    reasons = {"time": process.past_time_limit(job.seconds), "output": process.TOO_MUCH_OUTPUT}
    stdout, stderr = ((folder / name).read_bytes() for name in ("stdout", "stderr"))
    done = process.Completed(status, stdout, stderr, reasons.get(passed_limit, ""))
    _read_results(job, folder, done, seconds)


def _read_results(job: Job, folder: Path, done: process.Completed, seconds: float) -> None:
    """Give a job the results of its process, or its death if several requests may be to blame."""
    outcomes = folder / OUTCOMES_FILE
    # A crash at exit fails the probe, whatever it had answered.
    if not done.returncode and not done.stopped and outcomes.exists():
        answers = json.loads(outcomes.read_text(encoding="utf-8"))
        job.results = [ProbeResult(job.probe, **answer) for answer in answers]
    elif job.requests[1:]:
        job.death = done
    else:
        if not done.returncode and not done.stopped:
            done = dataclasses.replace(done, stopped="exited with status 0 before it had a result")
        failure = failure_of(job.probe, "the probe", done)
        job.results = [dataclasses.replace(failure, seconds=round(seconds, 1))]
