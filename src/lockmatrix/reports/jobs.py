"""Render the CI jobs as each CI system wants them."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lockmatrix.ci.jobs import Job
from lockmatrix.reports.markup import json_document, text_table


def render_jobs(jobs: Sequence[Job], style: str, directory: Path) -> str:
    """The jobs as a table, as JSON, as a GitHub matrix or as a Buildkite pipeline.

    `directory` is the project's, as seen from where a job starts.
    """
    if style == "buildkite":
        return json.dumps({"steps": [_step(job, directory) for job in jobs]}, indent=2)
    entries = [_entry(job) for job in jobs]
    if style == "github":
        # One line, for $GITHUB_OUTPUT. Any other key would become an axis of the matrix.
        return json.dumps({"include": entries})
    if style == "json":
        return json_document({"jobs": entries})
    rows = [[entry["target"], entry["runner"], entry["command"]] for entry in entries]
    return text_table(["target", "runner", "command"], rows)


def _entry(job: Job) -> dict[str, Any]:
    return {
        "target": job.target,
        "runner": job.runner or job.hosted_runner,
        "require_device": job.require_device,
        "command": shlex.join(["lockmatrix", *job.arguments]),
    }


def _step(job: Job, directory: Path) -> dict[str, Any]:
    """One step of a Buildkite pipeline."""
    place = ["-C", directory.as_posix()] if directory.parts else []
    step: dict[str, Any] = {
        "label": f"verify {job.target}",
        "command": _literal(shlex.join(["lockmatrix", *place, *job.arguments])),
        "artifact_paths": [_literal((directory / job.result).as_posix())],
    }
    if job.runner:
        step["agents"] = {"queue": _literal(job.runner)}
    return step


def _literal(text: str) -> str:
    """Escape `$`, since Buildkite expands variables when a pipeline is uploaded."""
    return text.replace("$", "$$")
