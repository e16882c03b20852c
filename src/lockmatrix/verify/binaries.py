"""The probe `binaries`: read the native code that a lock installs, and see if it would load."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lockmatrix.audit.runner import Audit, audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.architectures import cover_table, gpu_code_by_package
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import Linked
from lockmatrix.loading.advice import with_versions_that_load
from lockmatrix.model.binaries import owner_of_symbol
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.project import Project
from lockmatrix.model.results import BINARIES, ProbeResult, status_of
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import NOTE
from lockmatrix.stack.wording import some
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.verify.findings import as_facts, as_probe

#: How many of the things that were not read fit in the first line.
_NAMED_FIRST = 3


def probe_binaries(
    session: Session, project: Project, state: TargetState, *, names_cures: bool
) -> ProbeResult:
    """Read a lock's wheels and judge them. Nothing is installed or run.

    With `names_cures`, other releases are read too, for a hint that names one which loads.
    """
    started, platform = time.monotonic(), state.target.platform
    is_linux = platform.system == "linux"
    found = audit(
        project, [state], Need.LIBRARIES | Need.LARGE if is_linux else Need.LISTINGS, session
    )
    if names_cures:
        found = replace(found, made=with_versions_that_load(session, project, [state], found.made))
    known = found.targets[state.target.name]
    unread = [finding for finding in found.findings if finding.code == UNREAD]
    if is_linux:
        result = as_result(found, known)
    elif unread:
        result = as_probe(BINARIES, unread)
    else:
        reason = f"only Linux's libraries are read, and the platform is {platform.name}"
        result = ProbeResult(BINARIES, "skipped", reason)
    facts = {**result.facts, "out_of_reach": [finding.package for finding in unread]}
    if not platform.runs_here():  # so nothing shows whether a build would work
        wheels = {*known.code, *known.listings, *known.unread}
        facts["wheels"] = sorted(wheels)
        facts["unbuilt"] = [pin.name for pin in state.lock.pins if pin.name not in wheels]
    seconds = round(time.monotonic() - started, 1)
    return replace(result, detail=redact_foreign(result.detail), seconds=seconds, facts=facts)


def as_result(found: Audit, known: Facts) -> ProbeResult:
    """The probe's result for an audit of a target's libraries."""
    linked, gpu_code = known.linked, gpu_code_by_package(known)
    grave = [finding for finding in found.findings if status_of(finding) != "passed"]
    accepted = [each for each in found.made if status_of(each) != "passed" and each not in grave]
    not_read, borrowed = _not_read(known), known.linker.borrowed_libraries(linked)
    replaced = {name: instead for name, instead in borrowed.items() if instead}
    count = sum(len(outcome.libraries) for outcome in linked.values())
    facts = {
        "libraries": count,
        "faults": [fault for error in found.errors for fault in _faults_in(error, linked)],
        "findings": as_facts(found.findings),
        "archs": cover_table(known, gpu_code),
        "gpu_code": gpu_code,
        "not_read": not_read,
        "borrowed": [name for name in borrowed if name not in replaced],
        "not_shown": replaced,
    }
    unread = [f"{name} ({reason})" for name, reason in not_read.items()]
    if grave:  # a fault stands even if other wheels were out of reach
        result = as_probe(BINARIES, found.errors or grave)
    else:
        summary = f"no link error found in {'1 library' if count == 1 else f'{count} libraries'}"
        summary += f", beyond {len(accepted)} accepted" if accepted else ""
        summary += f"; not read: {some(unread, _NAMED_FIRST)}" if unread else ""
        result, unread = ProbeResult(BINARIES, "passed", summary), unread[_NAMED_FIRST:]
    notes = [
        *(f"{each.message.splitlines()[0]}  [{each.code}, accepted]" for each in accepted),
        *(_in_one_line(finding) for finding in found.findings if finding not in grave),
        *_not_judged(linked),
        *(f"not judged: {name} ({reason})" for name, reason in replaced.items()),
        *_for_other_processors(known),
        *([f"not read: {some(unread, 20)}"] if unread else []),
    ]
    lines = [result.detail, *(NOTE + note for note in notes)]
    return replace(result, detail="\n".join(lines), facts=facts)


def _faults_in(error: Finding, linked: Mapping[str, Linked]) -> list[str]:
    """A name for each file that an error keeps from loading, by which to tell it is an old one."""
    lacks = linked.get(error.package or "", Linked()).lacks
    files = {lack.needed_by for lack in lacks if lack.is_certain and lack.code == error.code}
    return [f"{error.code} {name}" for name in sorted(files) or [error.package or ""]]


def _not_read(known: Facts) -> dict[str, str]:
    """By package or library, why it was not read."""
    reasons = {
        pin.name: "built from source" for pin in known.lock.pins if pin.name not in known.code
    }
    if known.target.torch.provided:
        for name in {"torch", *(pin.name for pin in known.lock.provided)} - known.code.keys():
            reasons[name] = "provided"
    reasons |= dict.fromkeys(known.unread, "out of reach or damaged")
    for code in known.code.values():
        reasons |= code.damaged
        for library in code.libraries:
            if library.gpu_code_error:
                reasons[f"the GPU code of {library.path}"] = library.gpu_code_error
    return dict(sorted(reasons.items()))


def _not_judged(linked: Mapping[str, Linked]) -> Iterator[str]:
    """A line for each package that needs what only an image, or an unread wheel, can supply."""
    for package, outcome in linked.items():
        names = set()
        for lack in outcome.lacks:
            if not lack.is_certain:
                owner = owner_of_symbol(lack.name)
                names.add(f"{owner}'s symbols" if owner else lack.name)
        if names:
            yield f"not judged: `{package}` needs {some(sorted(names))}, from outside what was read"


def _for_other_processors(known: Facts) -> Iterator[str]:
    arch = known.target.platform.arch
    for package, code in sorted(known.code.items()):
        if code.libraries and all(library.processor != arch for library in code.libraries):
            yield f"`{package}` has libraries, and none of them is for {arch}"


def _in_one_line(finding: Finding) -> str:
    summary, *details = finding.message.split("\n  ")
    details += [finding.hint] if finding.severity == "warning" else []
    return summary + "".join(f" ({detail})" for detail in details)
