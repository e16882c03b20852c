"""A target together with what its files say."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lockmatrix.model.findings import Finding, Severity
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs


@dataclass(frozen=True)
class TargetState:
    """A target, with its inputs, its runtime files and its lock as they were read."""

    target: Target
    inputs: Inputs
    runtime: Inputs
    #: Empty when there is none.
    lock: Lock
    #: The text of the lock's file. None when there is none.
    text: str | None
    #: The target whose lock this one is installed over, if it only overlays another.
    base: "TargetState | None" = None

    @property
    def bases(self) -> list["TargetState"]:
        """Its base, that one's base, and so on."""
        return [self.base, *self.base.bases] if self.base else []

    def with_lock(self, lock: Lock) -> "TargetState":
        """The target with another lock, and with that lock's torch if torch is provided."""
        return replace(self, target=self.target.providing(lock.version_of("torch")), lock=lock)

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
        if location is None and pin is not None:
            location = pin.location
        if location is None:
            location = Location(self.target.output or "")
        return Finding(code, severity, message, hint, (self.target.name,), package, location)


def locks_of(states: Iterable[TargetState]) -> dict[str, Lock]:
    """Each state's lock, by the name of its target."""
    return {state.target.name: state.lock for state in states}
