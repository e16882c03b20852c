"""The evidence that a lock's wheels give, where nothing is installed or run."""

from dataclasses import replace

from lockmatrix.checks.releases import find_missing_wheels, find_withdrawn
from lockmatrix.locking.releases import fetch_releases
from lockmatrix.model.results import BINARIES, INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.wording import some


def with_wheels(
    session: Session, state: TargetState, result: TargetResult, note: str
) -> TargetResult:
    """For a platform that does not run here, see whether each pin has a wheel."""
    releases = fetch_releases(session, [state])[state.target.name]
    faults = [
        finding.message
        for release in releases.values()
        for check in (find_withdrawn, find_missing_wheels)
        for finding in check(state, release)
        if finding.severity == "error"
    ]
    if faults:
        return replace(result, probes=(ProbeResult(INSTALL, "failed", "\n".join(sorted(faults))),))
    if to_build := sorted(name for name, release in releases.items() if not release.has_wheel):
        return replace(result, note=f"{note}; {some(to_build)} would be built from source")
    return replace(result, evidence="wheels", note=note)


def only_read(result: TargetResult, state: TargetState, binaries: ProbeResult) -> TargetResult:
    """The result when `binaries` is the only probe: no device was used, and nothing installed."""
    not_read = binaries.facts.get("not_read")
    has_wheels = not_read is not None and not any(pin.name in not_read for pin in state.lock.pins)
    note = f"nothing ran: `{BINARIES}` only reads"
    return replace(result, evidence="wheels" if has_wheels else "resolved", note=note, device=None)
