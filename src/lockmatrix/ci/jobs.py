"""One CI job per target: where it runs, and what it must show there."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Job:
    """One CI job, which verifies one target."""

    target: str
    #: The configured label or queue, if any.
    runner: str | None
    hosted_runner: str
    require_device: bool

    @property
    def result(self) -> str:
        """The file in which the job saves its result, relative to the project."""
        return f"{RESULTS_FOLDER}/{self.target}.json"

    @property
    def arguments(self) -> list[str]:
        """The arguments that the job gives to lockmatrix."""
        device = ["--require-device"] if self.require_device else []
        return ["verify", "-t", self.target, *device, "--output", self.result]


def plan_jobs(targets: Sequence[Target], *, default_runners: bool = False) -> list[Job]:
    """A job for each target. `default_runners` ignores `runner`, and so requires no device."""
    return [
        Job(
            target.name,
            None if default_runners else target.runner,
            _hosted_runner(target.platform),
            target.has_gpu_runner and not default_runners,
        )
        for target in targets
    ]


def _hosted_runner(platform: Platform) -> str:
    # Any machine can show that a platform which nobody hosts has its wheels.
    return _GITHUB_RUNNERS.get((platform.system, platform.arch), _GITHUB_RUNNERS["linux", "x86_64"])
