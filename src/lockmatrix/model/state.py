"""A target together with what its files say."""

from dataclasses import dataclass

from lockmatrix.model.findings import Finding, Severity
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs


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
