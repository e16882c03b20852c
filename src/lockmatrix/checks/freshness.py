"""Whether a lock is still the answer to its inputs."""

from collections.abc import Iterator

from lockmatrix.checks.inputs import provided_torch
from lockmatrix.checks.wording import describe
from lockmatrix.formats.checksums import edited_pin, inputs_digest, is_intact
from lockmatrix.model.artifacts import artifact_named
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.system.redaction import without_credentials

_RELOCK = "run `lockmatrix lock`"


def find_stale_locks(project: Project, state: TargetState) -> Iterator[Finding]:
    target = state.target
    if target.output is None:
        return
    if state.text is None:
        yield state.finding("missing-lock", f"{target.output} does not exist", hint=_RELOCK)
        return
    findings = [*_violations(state), *_missing(state), *_leftovers(state)]
    yield from findings
    recorded = state.lock.header.get("inputs")
    if not findings and recorded and recorded != inputs_digest(target, state.inputs):
        message = f"the inputs or settings of `{target.name}` have changed since it was locked"
        yield state.finding("stale-lock", message, hint=_RELOCK)


def _violations(state: TargetState) -> Iterator[Finding]:
    for name, pin in state.lock.by_name.items():
        demands = state.inputs.by_name.get(name, [])
        demands = [*demands, *provided_torch(state.target)] if name == "torch" else demands
        if unmet := [demand for demand in demands if not meets(state.lock, pin, demand)]:
            message = f"`{pin}` is not what the inputs ask for{describe(unmet)}"
            yield state.finding("stale-lock", message, hint=_RELOCK, package=name)


def _missing(state: TargetState) -> Iterator[Finding]:
    target = state.target
    accounted = {*state.lock.by_name, *state.lock.omitted, *target.exclude, *target.omit}
    if target.torch.provided and not state.lock.header:
        accounted |= TORCH_FAMILY
    for demand in state.inputs.requirements:
        if demand.name not in accounted:
            accounted.add(demand.name)
            yield state.finding(
                "stale-lock",
                f"{target.output} lacks `{demand.name}`{describe([demand])}",
                hint=_RELOCK,
                package=demand.name,
                location=demand.origin,
            )


def _leftovers(state: TargetState) -> Iterator[Finding]:
    asked = {demand.name for demand in state.inputs.requirements}
    for pin in state.lock.pins:
        if pin.sources and not pin.parents and pin.name not in asked:
            message = f"no input asks for `{pin.name}` any more"
            yield state.finding("stale-lock", message, hint=_RELOCK, package=pin.name)


def meets(lock: Lock, pin: Pin, demand: Demand) -> bool:
    if pin in lock.provided or demand.note == "torch.provided":
        return demand.unlabelled.allows(pin.version)
    if demand.url is None:
        return demand.allows(pin.version)
    if pin.url is None:
        file = artifact_named(demand.url.partition("#")[0].rpartition("/")[2], demand.url)
        return file is not None and file.version == pin.version
    # A lock turns a branch into a commit, and other tools respell paths.
    is_archive = demand.url.startswith("http")
    return not is_archive or without_credentials(demand.url) == without_credentials(pin.url)


def find_runtime_violations(project: Project, state: TargetState) -> Iterator[Finding]:
    """Installing the lock over the runtime would replace what the runtime asked for."""
    reported = {demand.origin for demand in state.inputs.demands}
    for name, pin in state.lock.by_name.items():
        demands = [d for d in state.runtime.by_name.get(name, ()) if d.origin not in reported]
        if unmet := [demand for demand in demands if not meets(state.lock, pin, demand)]:
            yield state.finding(
                "runtime-conflict",
                f"`{pin}` is not what the runtime files ask for{describe(unmet)}",
                hint=f"add {unmet[0].origin.file} to the target's `constraints`, and lock again",
                package=name,
            )


def find_edits(project: Project, state: TargetState) -> Iterator[Finding]:
    """Bots and people edit one lock at a time, and nothing checks what they wrote."""
    if not state.lock.header or is_intact(state.lock):
        return
    pin = edited_pin(state.lock)
    what = f"`{pin}` or its hashes" if pin else f"the pins in {state.target.output}"
    yield state.finding(
        "edited-lock",
        f"{what} were not written by lockmatrix",
        hint=f"{_RELOCK}; to move a pin on every target, `lockmatrix lock -P NAME==VERSION`",
        package=pin.name if pin else None,
    )
