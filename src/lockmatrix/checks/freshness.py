"""Whether a lock is still the answer to its inputs."""

from collections.abc import Iterator, Sequence

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.inputs import provided_torch
from lockmatrix.checks.needs import find_deleted_pins, find_unmet_needs, find_unneeded
from lockmatrix.checks.wording import describe
from lockmatrix.formats import format_one
from lockmatrix.formats.checksums import asked_digest
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.locks import edited_pins, has_settings_of, options_for_lock
from lockmatrix.formats.requirements import extras_in
from lockmatrix.model.artifacts import artifact_named, filename_in
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location, ProvidedTorch
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Url, is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.stack.wording import some
from lockmatrix.system.files import line_of
from lockmatrix.system.redaction import without_credentials

_MOST_EDITS_NAMED = 10


def find_stale_locks(state: TargetState) -> Iterator[Finding]:
    """Report a lock that is missing, or that no longer answers its inputs."""
    target = state.target
    if target.output is None:
        return
    if state.text is None:
        yield state.finding(
            "missing-lock", f"{target.output} does not exist", hint=relock(state.target)
        )
        return
    if state.lock.misfit and not state.lock.header:  # our own record of the settings tells more
        message = f"{target.output} is not for target `{target.name}`: {state.lock.misfit}"
        yield state.finding("stale-lock", message, hint=f"correct the target, or {relock(target)}")
    findings = list(_violations(state))  # which an older uv does not look for
    said = state.freshness if isinstance(state, Facts) else None
    if state.lock.whole_text is None or (said and said.status != "current"):
        findings += [*_missing(state), *_leftovers(state)]
    yield from findings
    if not findings and state.lock.header:
        yield from _by_own_record(state)
    elif not findings and said and said.status == "stale":
        yield state.finding(
            "stale-lock",
            f"{target.output} fails `uv lock --check`: {said.reason}",
            hint=relock(target),
            package=said.package,
            location=said.location,
        )


def find_dead_lines(state: TargetState) -> Iterator[Finding]:
    """Report what a `pip freeze` has from conda's builds, the system, or a folder that is gone."""
    if dead := state.lock.dead_lines:
        lines = [f"line {number}: {what}" for number, what in dead.items()]
        more = [f"and {len(lines) - _MOST_EDITS_NAMED} more"] * bool(lines[_MOST_EDITS_NAMED:])
        summary = f"{state.target.output} names what only the machine that froze it had"
        yield state.finding(
            "dead-path",
            "\n  ".join([summary, *lines[:_MOST_EDITS_NAMED], *more]),
            hint="`pip list --format=freeze` has versions for paths; leave out the system's own",
            location=Location(state.target.output or "", min(dead)),
        )


def _by_own_record(state: TargetState) -> Iterator[Finding]:
    """Report what our own lock's digests and needs show, where its pins meet the inputs."""
    target, lock = state.target, state.lock
    if not has_settings_of(lock, target, state.inputs):
        message = f"the inputs or settings of `{target.name}` have changed since it was locked"
        yield state.finding("stale-lock", message, hint=relock(target))
        return
    if format_one.is_format_one(lock):
        return
    extras = extras_in(pin.needs for pin in lock.pins)
    names = []
    for pin in lock.pins:
        asked = asked_digest(target, state.inputs, pin.name, extras[pin.name])
        if pin.checksum and pin.asked_digest != asked:  # with no checksum, it is an edit
            names.append(pin.name)
    if names:
        message = f"the inputs of `{target.name}` have changed since it was locked: {some(names)}"
        yield state.finding("stale-lock", message, hint=relock(target), package=names[0])
    yield from find_unmet_needs(state)
    yield from find_unneeded(state)


def _violations(state: TargetState) -> Iterator[Finding]:
    """Report pins that the inputs do not allow."""
    asked = dict(state.inputs.by_name)
    asked["torch"] = [*asked.get("torch", ()), *provided_torch(state.target)]
    for name, pin in state.lock.by_name.items():
        demands = asked.get(name)
        if demands and (unmet := [each for each in demands if not meets(state.lock, pin, each)]):
            message = f"`{pin}` is not what the inputs ask for{describe(unmet)}"
            yield state.finding("stale-lock", message, hint=relock(state.target), package=name)


def _missing(state: TargetState) -> Iterator[Finding]:
    """Report packages that the inputs ask for and the lock lacks."""
    target = state.target
    covered = {*state.lock.by_name, *state.lock.omitted, *target.left_out}
    covered.update(project.name for project in state.lock.projects)
    if target.torch.provided and not state.lock.header:
        covered |= TORCH_FAMILY
    for demand in state.inputs.requirements:
        if demand.name not in covered:
            covered.add(demand.name)
            yield state.finding(
                "stale-lock",
                f"{target.output} lacks `{demand.name}`{describe([demand])}",
                hint=relock(state.target),
                package=demand.name,
                location=demand.location,
            )


def _leftovers(state: TargetState) -> Iterator[Finding]:
    """Report pins that only an input needed, and that no input asks for any more."""
    asked = {demand.name for demand in state.inputs.requirements}
    for pin in state.lock.pins:
        if pin.named_in and not pin.parents and pin.name not in asked:
            message = f"no input asks for `{pin.name}` any more"
            yield state.finding("stale-lock", message, hint=relock(state.target), package=pin.name)


def meets(lock: Lock, pin: Pin, demand: Demand) -> bool:
    """Whether a pin of the lock is what the demand asks for."""
    if pin in lock.provided or isinstance(demand.origin, ProvidedTorch):
        return demand.unlabelled.allows(pin.version)
    if demand.source is None:
        return demand.allows(pin.version)
    asked = str(demand.source)
    if pin.source is None:
        file = artifact_named(filename_in(asked), asked)
        return file is not None and file.version == pin.version
    # A lock turns a branch into a commit, and other tools respell paths and expand variables.
    is_download = isinstance(demand.source, Url) and not is_on_disk(demand.source)
    is_download = is_download and not asked.endswith(".git")  # uv takes that for a repository
    if not is_download or (asked.startswith("${") and not lock.header):
        return True
    return without_credentials(asked) == without_credentials(pin.release)


def find_runtime_violations(state: TargetState) -> Iterator[Finding]:
    """Report pins that a runtime file rules out.

    Installing the lock over the runtime would replace what the runtime asked for.
    """
    for name, pin in state.lock.by_name.items() if state.runtime.demands else ():
        unmet = [d for d in state.runtime.by_name.get(name, ()) if not meets(state.lock, pin, d)]
        for line in state.inputs.all_by_name.get(name, ()) if unmet else ():  # these are stale
            unmet = [d for d in unmet if (d.location, str(d)) != (line.location, str(line))]
        if unmet:
            yield state.finding(
                "runtime-conflict",
                f"`{pin}` is not what the runtime files ask for{describe(unmet)}",
                hint=f"add {unmet[0].file} to the target's `constraints`, and lock again",
                package=name,
            )


def _edits(lock: Lock) -> Sequence[Pin | None]:
    """The edited pins; or None alone, where there are many or nothing tells which."""
    if format_one.is_format_one(lock):
        return [] if format_one.is_intact(lock) else [format_one.edited_pin(lock)]
    edited = edited_pins(lock)
    return [None] if len(edited) > _MOST_EDITS_NAMED else edited


def find_edits(state: TargetState) -> Iterator[Finding]:
    """Report pins, hashes and options in our own lock that lockmatrix did not write."""
    lock, target = state.lock, state.target
    if not lock.header:
        return
    for pin in _edits(lock):
        what = f"`{pin}` or its hashes" if pin else f"the pins in {target.output}"
        yield state.finding(
            "edited-lock",
            f"{what} were not written by lockmatrix",
            hint=f"{relock(target)}; to move a pin on every target, "
            "`lockmatrix lock -P NAME==VERSION`",
            package=pin.name if pin else None,
        )
    yield from find_deleted_pins(state)
    # The checksums leave the options out. They are those of the inputs, unless the lock is stale.
    expected = () if format_of(target).lists_files else options_for_lock(state.inputs.options)
    found = options_for_lock(lock.options)
    if found != expected and has_settings_of(lock, target, state.inputs):
        added = [option for option, value in found if (option, value) not in expected]
        line = line_of(state.text or "", f"\n{added[0]}", added[0]) if added else None
        what = f"`{added[0]}`" if added else "the list of options"
        yield state.finding(
            "edited-lock",
            f"{what} in {target.output} was not written by lockmatrix",
            hint=f"options belong in an input of `{target.name}`; "
            f"put them there and {relock(target)}",
            location=Location(target.output or "", line),
        )
