"""Render the CI jobs as each CI system wants them."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lockmatrix.ci.jobs import hosted_runner, job_arguments, result_file
from lockmatrix.model.project import Target
from lockmatrix.reports.markup import json_document, text_table


def render_jobs(targets: Sequence[Target], style: str, directory: Path) -> str:
    """A job for each target: as a table, as JSON, as a GitHub matrix or as a Buildkite pipeline.

    `directory` is the project's, as seen from where a job starts.
    """
    if style == "buildkite":
        return json.dumps({"steps": [_step(target, directory) for target in targets]}, indent=2)
    entries = [_entry(target) for target in targets]
    if style == "github":
        # One line, for $GITHUB_OUTPUT. Any other key would become an axis of the matrix.
        return json.dumps({"include": entries})
    if style == "json":
        return json_document({"jobs": entries})
    rows = [[entry["target"], entry["runner"], entry["command"]] for entry in entries]
    return text_table(["target", "runner", "command"], rows)


def _entry(target: Target) -> dict[str, Any]:
    return {
        "target": target.name,
        "runner": target.runner or hosted_runner(target.platform),
        "require_device": target.has_gpu_runner,
        "command": shlex.join(["lockmatrix", *job_arguments(target)]),
    }


def _step(target: Target, directory: Path) -> dict[str, Any]:
    """One step of a Buildkite pipeline."""
    place = ["-C", directory.as_posix()] if directory.parts else []
    step: dict[str, Any] = {
        "label": f"verify {target.name}",
        "command": _literal(shlex.join(["lockmatrix", *place, *job_arguments(target)])),
        "artifact_paths": [_literal((directory / result_file(target)).as_posix())],
    }
    if target.runner:
        step["agents"] = {"queue": _literal(target.runner)}
    return step


def _literal(text: str) -> str:
    """Escape `$`, since Buildkite expands variables when a pipeline is uploaded."""
    return text.replace("$", "$$")
