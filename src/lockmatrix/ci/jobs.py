"""One CI job per target: where it runs, and what it must show there."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target

RESULTS_FOLDER = "lockmatrix-results"

_GITHUB_RUNNERS = {
    ("linux", "x86_64"): "ubuntu-24.04",
    ("linux", "aarch64"): "ubuntu-24.04-arm",
    ("darwin", "aarch64"): "macos-15",
    ("darwin", "x86_64"): "macos-15-intel",
    ("win32", "x86_64"): "windows-2025",
    ("win32", "aarch64"): "windows-11-arm",
}


def result_file(target: Target) -> str:
    """The file in which the target's job saves its result, relative to the project."""
    return f"{RESULTS_FOLDER}/{target.name}.json"


def job_command(target: Target, directory: Path, run: str | None) -> str:
    """The command line of the target's job: `verify`, unless another is to be `run`."""
    device = ["--require-device"] if target.has_gpu_runner else []
    if run:
        return " ".join([run, target.name, *device])
    place = ["-C", directory.as_posix()] if directory.parts else []
    verify = ["verify", "-t", target.name, *device, "--output", result_file(target)]
    return shlex.join(["lockmatrix", *place, *verify])


def on_answering_runners(targets: Sequence[Target], results: Iterable[str]) -> tuple[Target, ...]:
    """The targets, but for those of a runner that left none of these files. It may be absent."""
    names = {Path(file).stem for file in results}
    runners = {None, *(target.runner for target in targets if target.name in names)}
    return tuple(target for target in targets if target.runner in runners)


def hosted_runner(platform: Platform) -> str:
    """GitHub's own runner for a platform."""
    # Any machine can show that a platform which nobody hosts has its wheels.
    return _GITHUB_RUNNERS.get((platform.system, platform.arch), _GITHUB_RUNNERS["linux", "x86_64"])
