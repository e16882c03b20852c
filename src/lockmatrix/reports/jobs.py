"""Render the CI jobs as each CI system wants them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lockmatrix.ci.jobs import hosted_runner, job_command, result_file
from lockmatrix.model.project import Target
from lockmatrix.reports.markup import json_document, text_table


def render_jobs(targets: Sequence[Target], style: str, directory: Path, run: str | None) -> str:
    """A job for each target: as a table, as JSON, as a GitHub matrix or as a Buildkite pipeline.

    `directory` is the project's, as seen from where a job starts.
    """
    if style == "buildkite":
        steps = [_step(target, directory, run) for target in targets]
        return json.dumps({"steps": steps}, indent=2)
    entries = [_entry(target, run) for target in targets]
    if style == "github":
        # One line, for $GITHUB_OUTPUT. Any other key would become an axis of the matrix.
        return json.dumps({"include": entries})
    if style == "json":
        return json_document({"jobs": entries})
    rows = [[entry["target"], entry["runner"], entry["command"]] for entry in entries]
    return text_table(["target", "runner", "command"], rows)


def _entry(target: Target, run: str | None) -> dict[str, Any]:
    return {
        "target": target.name,
        "runner": target.runner or hosted_runner(target.platform),
        "require_device": target.has_gpu_runner,
        "command": job_command(target, Path(), run),
    }


def _step(target: Target, directory: Path, run: str | None) -> dict[str, Any]:
    """One step of a Buildkite pipeline."""
    step: dict[str, Any] = {
        "label": f"verify {target.name}",
        "command": _literal(job_command(target, directory, run)),
    }
    if not run:
        step["artifact_paths"] = [_literal((directory / result_file(target)).as_posix())]
    if target.runner:
        step["agents"] = {"queue": _literal(target.runner)}
    return step


def _literal(text: str) -> str:
    """Escape `$`, since Buildkite expands variables when a pipeline is uploaded."""
    return text.replace("$", "$$")
