"""The probe `binaries`: read the native code that a lock installs, and see if it would load."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lockmatrix.checks.architectures import cover_table, find_missing_gpu_code, gpu_code_by_package
from lockmatrix.checks.binaries import find_link_errors, find_new_glibcxx
from lockmatrix.checks.linker import Linked, Linker
from lockmatrix.checks.offline import to_report
from lockmatrix.checks.toolkits import find_dropped_archs, find_old_driver
from lockmatrix.model.binaries import owner_of_symbol
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project
from lockmatrix.model.results import BINARIES, ProbeResult
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import NOTE, Status
from lockmatrix.stack.wording import some
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.verify.wheel_code import CodeReader, LockCode

#: How many of the things that were not read fit in the first line.
_NAMED_FIRST = 3


def probe_binaries(session: Session, project: Project, state: TargetState) -> ProbeResult:
    """Read a lock's wheels and judge them. Nothing is installed or run."""
    started = time.monotonic()
    target = state.target
    if target.platform.system != "linux":
        reason = f"only Linux's libraries are read, and the platform is {target.platform.name}"
        return ProbeResult(BINARIES, "skipped", reason)
    reader = CodeReader(session, state)
    reader.read_pins()
    if target.torch.provided and Linker(state, reader.found.code).links_torch():
        reader.read_provided_torch()
    result = _judge(project, state, reader.found)
    seconds = round(time.monotonic() - started, 1)
    return replace(result, detail=redact_foreign(result.detail), seconds=seconds)


def _judge(project: Project, state: TargetState, found: LockCode) -> ProbeResult:
    linker = Linker(state, found.code)
    linked = linker.link()
    gpu_code = gpu_code_by_package(linked)
    made = [
        *find_link_errors(state, linked, linker.suppliers),
        *find_missing_gpu_code(state, linked),
        *([] if "torch" in gpu_code else find_dropped_archs(project, state)),
        *find_old_driver(project, state),
        *find_new_glibcxx(state, linked),
    ]
    findings = to_report(made, project, [state.target])
    errors = [finding for finding in findings if finding.severity == "error"]
    accepted = [each for each in made if each.severity == "error" and each not in errors]
    not_read = _not_read(state, found)
    count = sum(len(outcome.libraries) for outcome in linked.values())
    facts = {
        "libraries": count,
        "faults": [fault for error in errors for fault in _faults_in(error, linked)],
        "findings": [_as_fact(finding) for finding in findings],
        "archs": cover_table(state.target, gpu_code),
        "gpu_code": gpu_code,
        "not_read": not_read,
        "out_of_reach": sorted(found.out_of_reach),
    }
    status, summary = _verdict(found, errors, accepted, count)
    unread = [f"{name} ({reason})" for name, reason in not_read.items()]
    if unread and status == "passed":
        summary += f"; not read: {', '.join(unread[:_NAMED_FIRST])}"
        unread = unread[_NAMED_FIRST:]
        summary += f" and {len(unread)} more" if unread else ""
    notes = [
        *(f"{each.message.splitlines()[0]}  [{each.code}, accepted]" for each in accepted),
        *(_in_one_line(finding) for finding in findings if finding.severity != "error"),
        *_not_judged(linked),
        *_for_other_processors(state, found),
        *([f"not read: {some(unread, 20)}"] if unread else []),
    ]
    # The summary of a failure is the first error's own first line.
    details = "\n".join(map(_in_full, errors)).splitlines()[1:]
    lines = [summary, *details, *(NOTE + note for note in notes)]
    return ProbeResult(BINARIES, status, "\n".join(lines), facts=facts)


def _verdict(
    found: LockCode, errors: Sequence[Finding], accepted: Sequence[Finding], count: int
) -> tuple[Status, str]:
    """The status and the first line. A fault stands even if other wheels were out of reach."""
    if errors:
        more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
        return "failed", _in_full(errors[0]).splitlines()[0] + more
    if found.out_of_reach:
        names = sorted(found.out_of_reach)
        return "skipped", f"could not read {some(names, 3)}: {found.out_of_reach[names[0]]}"
    libraries = "1 library" if count == 1 else f"{count} libraries"
    beyond = f", beyond {len(accepted)} accepted" if accepted else ""
    return "passed", f"no link error found in {libraries}{beyond}"


def _faults_in(error: Finding, linked: Mapping[str, Linked]) -> list[str]:
    """A name for each file that an error keeps from loading, by which to tell it is an old one."""
    lacks = linked.get(error.package or "", Linked()).lacks
    files = {lack.needed_by for lack in lacks if lack.is_certain and lack.code == error.code}
    return [f"{error.code} {name}" for name in sorted(files) or [error.package or ""]]


def _not_read(state: TargetState, found: LockCode) -> dict[str, str]:
    """By package or library, why it was not read."""
    reasons = dict(found.without_wheel)
    if state.target.torch.provided:
        for name in {"torch", *(pin.name for pin in state.lock.provided)} - found.code.keys():
            reasons[name] = "provided"
    reasons |= dict.fromkeys(found.out_of_reach, "out of reach or damaged")
    for code in found.code.values():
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


def _for_other_processors(state: TargetState, found: LockCode) -> Iterator[str]:
    arch = state.target.platform.arch
    for package, code in sorted(found.code.items()):
        if code.libraries and all(library.processor != arch for library in code.libraries):
            yield f"`{package}` has libraries, and none of them is for {arch}"


def _in_full(finding: Finding) -> str:
    summary, newline, details = finding.message.partition("\n")
    return f"{summary}  [{finding.code}]{newline}{details}\n  hint: {finding.hint}"


def _in_one_line(finding: Finding) -> str:
    summary, *details = finding.message.split("\n  ")
    return summary + "".join(f" ({detail})" for detail in details)


def _as_fact(finding: Finding) -> dict[str, str | None]:
    keys = ("code", "severity", "package", "message", "hint")
    return {key: getattr(finding, key) for key in keys}
