"""The few lines that say what is wrong with an environment, fit for a bug report."""

import re
from collections.abc import Iterator

from lockmatrix.installed.diagnosis import Diagnosis
from lockmatrix.model.locks import Pin
from lockmatrix.model.results import BINARIES, CHECK, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.stack.causes import without_paths
from lockmatrix.upgrade.clues import ClueReader
from lockmatrix.verify.curable import by_depth
from lockmatrix.verify.findings import errors_in

_MOST_CAUSES, _LONGEST_LINE = 8, 300


def summary_of(diagnosis: Diagnosis, result: TargetResult, name: str) -> str:
    """The verdict and the machine, and then each cause. `name` is what the user called it."""
    verdicts = {"failed": "is broken", "incomplete": "could be tested only in part"}
    verdict = verdicts.get(result.status, "has no fault that was looked for")
    verdict = "works" if result.status == "passed" and not result.left_out else verdict
    lines = [f"{name} {verdict}: {_machine_of(diagnosis.state, result)}"]
    causes = list(dict.fromkeys(_causes(diagnosis, result)))
    lines += [f"  - {each[:_LONGEST_LINE]}" for each in causes[:_MOST_CAUSES]]
    if more := causes[_MOST_CAUSES:]:
        lines.append(f"  - and {len(more)} more, below")
    lines += [f"  note: {line}" for line in result.note.splitlines()]
    for probe in result.probes:
        absent = (w for w in probe.facts.get("warnings", ()) if w.startswith("the project imports"))
        lines += [f"  warning: {each}" for each in absent]
    return "\n".join(lines)


def _machine_of(state: TargetState, result: TargetResult) -> str:
    target, lock = state.target, state.lock
    platform = target.platform
    system = f"glibc 2.{platform.glibc}" if platform.glibc else platform.name.partition("-")[2]
    parts = [f"Python {platform.python}", f"{platform.arch} with {system}"]
    parts.append(f"{len(lock.pins)} package{'s' * (len(lock.pins) != 1)}")
    if "torch" in lock.by_name:
        parts.append(f"torch {lock.version_of('torch')} for {target.accelerator}")
    if target.accelerator != "cpu":
        gpu = [result.device or "no GPU in use", *target.archs]
        parts += [*gpu, *([f"driver {target.driver}"] if target.driver else [])]
    return ", ".join(parts)


def _causes(diagnosis: Diagnosis, result: TargetResult) -> Iterator[str]:
    """A line for each, the deepest first. What an earlier line explains gets none."""
    reader = ClueReader(diagnosis.verifier.session, diagnosis.state)
    unloadable, seen = set(), set()
    for probe in by_depth(result.failures):
        if probe.name == BINARIES or probe.name.startswith(CHECK):
            for error in errors_in(probe):
                unloadable.update([error.package] * (probe.name == BINARIES))
                yield f"{error.message.splitlines()[0]}  [{error.code}]"
            continue
        for summary, clues in reader.each_cause(probe):
            pins = [each for each in clues.frames if isinstance(each, Pin)]
            is_link_error = re.search("undefined symbol|shared object|not load", summary)
            is_repeat = probe.name != "imports" and clues.signature[-1] in seen
            seen.add(clues.signature[-1])
            if is_repeat or (is_link_error and unloadable.intersection(pin.name for pin in pins)):
                continue
            names = dict.fromkeys([*(pin.name for pin in pins[:1]), *clues.suspects[:2]])
            known = [diagnosis.state.lock.by_name.get(name) for name in names]
            versions = ", ".join(f"{pin.name} {pin.version}" for pin in known if pin)
            line = re.sub(r" alone(?= )|( \[\d+ names\])?( \(and \d+ more\))?$", "", summary)
            line = without_paths(re.sub(r"(?<=[ `])/[^\s`]*/(?=[^/\s]+(\.so|`))", "", line))
            start = "" if probe.name == "imports" else f"{probe.name}: "
            yield start + line[: _LONGEST_LINE - 80] + (f"  ({versions})" if versions else "")
    for probe in result.probes:
        if probe.status == "incomplete":
            yield f"{probe.name}: {probe.summary}"
