"""A target together with what its files say."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lockmatrix.formats.inputs import read_inputs, read_runtime
from lockmatrix.formats.locks import parse_lock, read_lock_text
from lockmatrix.model import Finding, Inputs, Location, Lock, Severity
from lockmatrix.project import Project, Target


@dataclass(frozen=True)
class TargetState:
    target: Target
    inputs: Inputs
    runtime: Inputs
    #: Empty when there is none.
    lock: Lock
    text: str | None

    def finding(
        self,
        code: str,
        message: str,
        *,
        hint: str,
        package: str | None = None,
        location: Location | None = None,
        severity: Severity = "error",
    ) -> Finding:
        """A finding on this target, placed at the package's pin unless told otherwise."""
        pin = self.lock.by_name.get(package or "")
        location = location or (pin and pin.location) or Location(self.target.output or "")
        return Finding(code, severity, message, hint, (self.target.name,), package, location)


def read_state(root: Path, target: Target, overlay: Mapping[str, str]) -> TargetState:
    text = overlay.get(target.output or "") or read_lock_text(root, target)
    return TargetState(
        target,
        read_inputs(root, target, overlay),
        read_runtime(root, target, overlay),
        Lock() if text is None else parse_lock(text, root, target),
        text,
    )


def read_states(project: Project, overlay: Mapping[str, str] | None = None) -> list[TargetState]:
    """`overlay` holds locks that are planned and not yet written, by path."""
    # One target may be layered on another's lock before that exists.
    missing = {
        target.output: ""
        for target in project.targets
        if target.output and not (project.root / target.output).exists()
    }
    return [read_state(project.root, t, missing | dict(overlay or {})) for t in project.targets]
