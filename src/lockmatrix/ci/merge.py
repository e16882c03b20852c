"""Merge runners' results, and judge each against the lock that it should speak for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lockmatrix.ci.jobs import has_gpu_runner
from lockmatrix.formats.state import read_lock
from lockmatrix.model.project import Project, Target
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.model.sources import is_on_disk
from lockmatrix.stack.protocol import Status
from lockmatrix.system.files import Files
from lockmatrix.verify.identity import Identity, matches_short_digest

#: Only a `current` result can pass.
Standing = Literal["current", "missing", "stale", "unconfirmed", "no-device"]

_WEAKEST_FIRST = ("skipped", "passed", "failed")


@dataclass(frozen=True)
class Row:
    result: TargetResult
    standing: Standing = "current"
    #: Why the standing is not `current`.
    doubt: str = ""
    #: The probes that failed on this target in the baseline.
    failed_before: frozenset[str] = frozenset()

    @property
    def status(self) -> Status:
        status = self.result.status
        return "skipped" if status == "passed" and self.standing != "current" else status

    @property
    def failures(self) -> list[ProbeResult]:
        """Those of another lock say nothing about this one."""
        probes = () if self.standing == "stale" else self.result.probes
        return [probe for probe in probes if probe.status == "failed"]

    @property
    def new_failures(self) -> list[ProbeResult]:
        return [probe for probe in self.failures if probe.name not in self.failed_before]


@dataclass(frozen=True)
class Report:
    rows: tuple[Row, ...]
    #: False outside a project, where there are no locks to hold the results against.
    has_locks: bool

    @property
    def has_new_failures(self) -> bool:
        return any(row.new_failures for row in self.rows)

    @property
    def is_complete(self) -> bool:
        return bool(self.rows) and all(row.standing == "current" for row in self.rows)


def build_report(
    project: Project | None,
    files: Files,
    names: Sequence[str],
    results: Iterable[TargetResult],
    baseline: Sequence[TargetResult] = (),
) -> Report:
    """`names` are the targets to show; none means all."""
    targets = {target.name: target for target in project.select(names)} if project else {}
    by_name: dict[str, list[TargetResult]] = {name: [] for name in targets or names}
    for result in _merged(results):
        if not names or result.name in names:
            by_name.setdefault(result.name, []).append(result)
    rows = []
    for name, found in by_name.items():
        target = targets.get(name)
        judged = [_judged(project, files, target, each) if project else Row(each) for each in found]
        failed_before = _failed_probes(each for each in baseline if each.name == name)
        rows += [replace(row, failed_before=failed_before) for row in judged]
        rows += [] if found else [_missing(name, target)]
    return Report(tuple(rows), has_locks=project is not None)


def _merged(results: Iterable[TargetResult]) -> list[TargetResult]:
    """Join the runs of one lock on one kind of machine. A second try does not erase a failure."""
    runs = defaultdict(list)
    for result in results:
        runs[result.name, result.lock, result.tried, result.evidence, result.device].append(result)
    merged = []
    for same in runs.values():
        probes: dict[str, ProbeResult] = {}
        for probe in (probe for result in same for probe in result.probes):
            rivals = (probes.get(probe.name, probe), probe)
            probes[probe.name] = max(rivals, key=lambda each: _WEAKEST_FIRST.index(each.status))
        note = "\n".join(dict.fromkeys(result.note for result in same if result.note))
        merged.append(replace(same[0], probes=tuple(probes.values()), note=note))
    return merged


def _judged(project: Project, files: Files, target: Target | None, result: TargetResult) -> Row:
    if target is None:
        return Row(result, "stale", "the project has no such target")
    if result.lock is None:
        return Row(result, "unconfirmed", f"the result is not tied to {target.output}")
    lock = read_lock(files, target)
    if lock is None:
        return Row(result, "stale", f"made from another lock: {target.output} does not exist")
    identity = Identity.of(project, target, lock)
    if result.lock != identity.digest:
        if not matches_short_digest(result, target, lock):
            doubt = f"made from another lock than {target.output}, or for another platform, "
            return Row(result, "stale", f"{doubt}Python, torch or local source")
        if folders := [pin.name for pin in lock.unhashable if is_on_disk(pin.source)]:
            doubt = f"the result does not record the state of {', '.join(folders)}"
            return Row(result, "unconfirmed", doubt)
    if has_gpu_runner(target) and result.device is None and not result.probes:
        return Row(result, "no-device", f"expected a device on runner {target.runner}")
    return Row(result)


def _missing(name: str, target: Target | None) -> Row:
    accelerator, platform = (target.accelerator, str(target.platform)) if target else ("", "")
    return Row(TargetResult(name, accelerator, platform, None), "missing", "no result was given")


def _failed_probes(baseline: Iterable[TargetResult]) -> frozenset[str]:
    # What failed under `--with` was never the state of the project.
    probes = (probe for result in baseline if not result.tried for probe in result.probes)
    return frozenset(probe.name for probe in probes if probe.status == "failed")
