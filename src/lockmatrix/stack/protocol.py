"""What the tool asks of a probe, and what the probe answers. Both travel as JSON files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["passed", "failed", "skipped", "incomplete"]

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
    "engine",
    "conformance",
)
#: Comes before the probes on a GPU. It is launched like one, and has no result of its own.
DEVICE_TEST = "device"

#: Why a module is not shown, if no installed package has it.
ABSENT = "it is not there"

#: The packages on which `conformance` runs.
GRAMMAR_BACK_ENDS = ("xgrammar", "llguidance")

#: A job is one process, which answers some requests for one probe. These files are in its folder.
REQUESTS_FILE, OUTCOMES_FILE = "requests.json", "outcomes.json"
#: Opens the line of stderr in which a process that forks jobs says that one has ended.
JOB_ENDED = "lockmatrix-job-ended "

#: Opens a line of stderr in which `imports` says how far it has got.
NEWS = "imports: "

#: These open a line of a probe's detail that is shown even when the probe passes.
NOTE, WARNING = "note: ", "warning: "
#: The fact that names another target, whose run of the probe also stands for this one.
SHARED_WITH = "shared_with"
#: The fact of `tool-calls` that has each tag's JSON text, by its label.
TAG_SOURCES = "tag_sources"


@dataclass(frozen=True)
class Request:
    """Which probe to run, and what it needs to know of the target and the project."""

    probe: str
    target: str = "cpu"
    accelerator: str = "cpu"
    #: The torch device type that tensors go to. ROCm's is "cuda"; a stand-in's is "cpu".
    device: str = "cpu"
    #: The target's GPU is absent.
    stand_in: bool = False
    #: And a CPU torch has taken the place of the lock's torch and its vendor's libraries.
    is_swapped: bool = False
    #: The lock's packages that went with them.
    left_out: list[str] = field(default_factory=list)
    #: Patterns for the libraries that the target's image supplies.
    system_libraries: list[str] = field(default_factory=list)
    #: The environment is as a user has it, so what this machine lacks is a fault of it.
    is_users: bool = False
    #: Its other packages. Nothing is known to import them, so only a changed interface fails them.
    dependencies: list[str] = field(default_factory=list)
    #: Empty means the probe's defaults for the accelerator.
    archs: list[str] = field(default_factory=list)
    project_root: str = "."
    #: The packages that the inputs name, whose modules must import.
    packages: list[str] = field(default_factory=list)
    #: The project's own modules that must import.
    imports: list[str] = field(default_factory=list)
    #: The project's Python files, whose imports must work.
    sources: list[str] = field(default_factory=list)
    #: Its scripts and the like, whose imports are worth only a warning.
    side_sources: list[str] = field(default_factory=list)
    #: By package or module, why it is not to be imported.
    skip_imports: dict[str, str] = field(default_factory=dict)
    #: Per package, the modules that must import without it.
    optional_imports: dict[str, list[str]] = field(default_factory=dict)
    #: Those of the packages above that importing the modules must not load when present.
    lazy_imports: list[str] = field(default_factory=list)
    #: The tool-call parsers that may not be skipped.
    tool_parsers: list[str] = field(default_factory=list)
    #: Whether `tool-calls` is to give `TAG_SOURCES`, which is too large for a saved result.
    keep_tags: bool = False
    #: Where the adapter is: `path/to/file.py:name` or `package.module:name`.
    matcher: str | None = None
    #: Each is a schema and its examples, all as JSON text.
    schemas: list[list[str]] = field(default_factory=list)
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
