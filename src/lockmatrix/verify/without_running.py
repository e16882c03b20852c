"""The evidence that a lock's wheels give, where nothing is installed or run."""

from dataclasses import replace

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.model.project import Project
from lockmatrix.model.results import BINARIES, INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.wording import some


def with_wheels(
    session: Session, project: Project, state: TargetState, result: TargetResult, note: str
) -> TargetResult:
    """For a platform that does not run here, see whether each pin has a wheel."""
    found = audit(project, [state], Need.RELEASES, session)
    if faults := sorted(finding.message for finding in found.errors):
        return replace(result, probes=(ProbeResult(INSTALL, "failed", "\n".join(faults)),))
    releases = found.targets[state.target.name].releases
    if to_build := [release.pin.name for release in releases if not release.has_wheel]:
        return replace(result, note=f"{note}; {some(to_build)} would be built from source")
    return replace(result, evidence="wheels", note=note)


def only_read(result: TargetResult, state: TargetState, binaries: ProbeResult) -> TargetResult:
    """The result when `binaries` is the only probe: no device was used, and nothing installed."""
    not_read = binaries.facts.get("not_read")
    has_wheels = not_read is not None and not any(pin.name in not_read for pin in state.lock.pins)
    note = f"nothing ran: `{BINARIES}` only reads"
    return replace(result, evidence="wheels" if has_wheels else "resolved", note=note, device=None)
