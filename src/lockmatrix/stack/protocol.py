"""What the tool asks of a probe, and what the probe answers. Both travel as JSON files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["passed", "failed", "skipped"]

PROBES = (
    "imports",
    "optional-import",
    "grammar",
    "bitmask",
    "kernel-launch",
    "termination",
    "tool-calls",
    "generate",
    "soak",
)


@dataclass(frozen=True)
class Request:
    """Which probe to run, and what it needs to know of the target and the project."""

    probe: str
    target: str = "cpu"
    accelerator: str = "cpu"
    #: The torch device type that tensors go to. ROCm's is "cuda"; a stand-in's is "cpu".
    device: str = "cpu"
    #: A CPU torch is standing in for the accelerator's build.
    stand_in: bool = False
    #: Empty means the probe's defaults for the accelerator.
    archs: list[str] = field(default_factory=list)
    project_root: str = "."
    #: Versions that must be installed, by normalised name. One without a local label
    #: accepts any build of that version.
    pins: dict[str, str] = field(default_factory=dict)
    #: Per package, the modules that must import without it.
    optional_imports: dict[str, list[str]] = field(default_factory=dict)
    #: Those of the packages above that importing the modules must not load when present.
    lazy_imports: list[str] = field(default_factory=list)
    model: str | None = None
    duration: float | None = None


@dataclass(frozen=True)
class Outcome:
    """A probe's result: a status, text for people, and `facts` for programs."""

    status: Status
    #: The first line stands alone as a summary.
    detail: str
    facts: dict[str, Any] = field(default_factory=dict)


class ProbeFailedError(Exception):
    """Fails the probe: the environment is at fault. The message becomes the outcome's detail."""


class ProbeSkippedError(Exception):
    """Skips the probe: it cannot give a verdict here. The message says why."""
