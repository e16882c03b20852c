"""One CI job per target: where it runs, and what it must show there."""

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


def job_arguments(target: Target) -> list[str]:
    """The arguments that the target's job gives to lockmatrix."""
    device = ["--require-device"] if target.has_gpu_runner else []
    return ["verify", "-t", target.name, *device, "--output", result_file(target)]


def hosted_runner(platform: Platform) -> str:
    """GitHub's own runner for a platform."""
    # Any machine can show that a platform which nobody hosts has its wheels.
    return _GITHUB_RUNNERS.get((platform.system, platform.arch), _GITHUB_RUNNERS["linux", "x86_64"])
