"""Merge runners' results, and judge each against the lock that it should speak for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, get_args

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.formats.state import readable_states
from lockmatrix.model.project import Project, Target
from lockmatrix.model.results import BINARIES, Evidence, ProbeResult, TargetResult, unless_run
from lockmatrix.stack.protocol import Status
from lockmatrix.system.files import Files
from lockmatrix.verify.findings import with_findings
from lockmatrix.verify.identity import result_identity
from lockmatrix.verify.overlays import as_verified

#: Whether a row's result speaks for the present lock. Only a `current` result can pass.
Standing = Literal["current", "missing", "stale", "unconfirmed", "no-device", "incomplete"]

_WEAKEST_FIRST = ("incomplete", "skipped", "passed", "failed")
_EVIDENCE = (None, *get_args(Evidence))


@dataclass(frozen=True)
class Row:
    """One row of the compatibility matrix: a result, and how far it can be trusted."""

    result: TargetResult
    standing: Standing = "current"
    #: Why the standing is not `current`.
    doubt: str = ""
    #: The faults of each probe that failed on this target in the baseline.
    failed_before: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: For a cell of a `matrix`, the name of its table.
    family: str | None = None

    @property
    def status(self) -> Status:
        """The result's status, except that a pass counts as skipped unless it is current."""
        status = self.result.status
        if self.standing == "incomplete" and status != "failed":
            return "incomplete"
        return "skipped" if status == "passed" and self.standing != "current" else status

    @property
    def failures(self) -> list[ProbeResult]:
        """The probes that failed. A stale row has none: they say nothing about this lock."""
        return [] if self.standing == "stale" else self.result.failures

    @property
    def new_failures(self) -> list[ProbeResult]:
        """The failures that the baseline does not have.

        Where a probe names its modules, libraries or tests, it must have failed on the same ones.
        """
        return [
            probe
            for probe in self.failures
            if probe.fails_beyond(self.failed_before.get(probe.name, frozenset()))
        ]


@dataclass(frozen=True)
class Report:
    """The compatibility matrix."""

    rows: tuple[Row, ...]
    #: False outside a project, where there are no locks to compare the results with.
    has_locks: bool

    @property
    def groups(self) -> list[tuple[str | None, list[Row]]]:
        """The rows in their order, in runs: those of one family, or those of none."""
        return [(family, list(rows)) for family, rows in groupby(self.rows, lambda row: row.family)]

    @property
    def statuses(self) -> list[Status]:
        """What the rows mean for the verdict. A failure that the baseline has is none."""
        failed: list[Status] = ["failed" for row in self.rows if row.new_failures]
        return failed if self.is_complete else [*failed, "incomplete"]

    @property
    def is_complete(self) -> bool:
        """Whether there are rows, and every one is current."""
        return bool(self.rows) and all(row.standing == "current" for row in self.rows)


def build_report(
    project: Project | None,
    files: Files,
    names: Sequence[str],
    results: Iterable[TargetResult],
    baseline: Sequence[TargetResult] = (),
    *,
    default_runners: bool = False,
) -> Report:
    """Merge the results into rows, with a `missing` row for each target that has none.

    `names` are the targets to show; none means all. With `default_runners`, none needs a GPU.
    """
    targets = {target.name: target for target in project.select(names)} if project else {}
    by_name: dict[str, list[TargetResult]] = {name: [] for name in targets or names}
    for result in unless_run([r for r in _merged(results) if not names or r.name in by_name]):
        by_name.setdefault(result.name, []).append(result)
    # The inputs, the rules and the other locks may have changed since the results were made.
    states = readable_states(project, files)[0] if project else []
    errors = audit(project, states, Need.FILES).errors if project else []
    rows = []
    for name, found in by_name.items():
        target = targets.get(name)
        before = [result for result in baseline if result.name == name]
        judged = [_judged(project, files, target, each) if project else Row(each) for each in found]
        family = target.family if target else None
        runner = target.runner if target and target.has_gpu_runner and not default_runners else None
        for row in judged or [_missing(name, target)]:
            if row.standing == "current":
                own = [error for error in errors if name in error.targets]
                row = replace(row, result=_unless_hiding(with_findings(row.result, own), before))
            row = replace(row, failed_before=_failed_probes(before), family=family)
            rows.append(_unless_too_little(row, judged, runner))
    return Report(tuple(rows), has_locks=project is not None)


def _merged(results: Iterable[TargetResult]) -> list[TargetResult]:
    """Join the runs of one lock on one kind of machine. A second try does not erase a failure."""
    runs = defaultdict(list)
    for result in results:
        runs[result.name, result.lock, result.tried, result.evidence, result.device].append(result)
    merged = []
    for same in runs.values():
        probes: dict[str, ProbeResult] = {}
        for result in same:
            for probe in result.probes:
                rivals = (probes.get(probe.name, probe), probe)
                probes[probe.name] = max(rivals, key=lambda run: _WEAKEST_FIRST.index(run.status))
        note = "\n".join(dict.fromkeys(result.note for result in same if result.note))
        incomplete = any(result.incomplete for result in same)
        joined = replace(same[0], probes=tuple(probes.values()), note=note, incomplete=incomplete)
        merged.append(replace(joined, unavailable=all(result.unavailable for result in same)))
    return merged


def _judged(project: Project, files: Files, target: Target | None, result: TargetResult) -> Row:
    """The result's row, with the standing that a comparison with the target's lock gives it."""
    if target is None:
        return Row(result, "stale", "the project has no such target")
    if result.lock is None:
        return Row(result, "unconfirmed", f"the result is not tied to {target.output}")
    verified = as_verified(project, files, target)
    if verified is None:
        return Row(result, "stale", f"made from another lock: {target.output} does not exist")
    target, lock = verified
    if result.lock != result_identity(project, target, lock):
        doubt = f"made from another lock than {target.output}, or with other settings or source"
        return Row(result, "stale", doubt)
    return Row(result)


def _unless_hiding(result: TargetResult, baseline: Sequence[TargetResult]) -> TargetResult:
    """Doubt a result with a failure that could hide anything, and is not the baseline's own."""
    for probe in filter(lambda each: each.hides_faults, result.failures):
        old = [(each, p) for each in baseline for p in each.failures if p.name == probe.name]
        if old and not any(each.lock == result.lock or p.detail == probe.detail for each, p in old):
            note = f"unproved: {probe.name} fails otherwise than in the baseline, and may hide more"
            result = result.noting(note, incomplete=True)
    return result


def _unless_too_little(row: Row, rows: Sequence[Row], runner: str | None) -> Row:
    """Doubt a row unless its target's rows together show it all, on the GPU of any `runner`."""
    if row.standing != "current":
        return row
    result, results = row.result, [each.result for each in rows if each.standing == "current"]
    if runner and not row.new_failures and all(each.evidence != "device" for each in results):
        return replace(row, standing="no-device", doubt=f"expected a device on runner {runner}")
    ran: set[str] = set()
    for other in results:
        is_as_strong = _EVIDENCE.index(other.evidence) >= _EVIDENCE.index(result.evidence)
        ran.update(probe.name for probe in other.probes if is_as_strong or probe.name == BINARIES)
    doubts = [f"{p.name}: {p.summary}" for p in result.probes if p.status == "incomplete"]
    if missing := [name for name in result.left_out if name not in ran]:
        doubts.append(f"`--probe` left out {', '.join(missing)}")
    if doubts or result.incomplete or result.unavailable:
        return replace(row, standing="incomplete", doubt="\n".join(doubts))
    return row


def _missing(name: str, target: Target | None) -> Row:
    accelerator, platform = (target.accelerator, str(target.platform)) if target else ("", "")
    runner = f" by runner {target.runner}" if target and target.runner else ""
    doubt = f"no result was given{runner}"
    return Row(TargetResult(name, accelerator, platform, None), "missing", doubt)


def _failed_probes(baseline: Iterable[TargetResult]) -> dict[str, frozenset[str]]:
    faults: dict[str, frozenset[str]] = {}
    # What failed under `--with` was never the state of the project.
    for probe in (probe for result in baseline if not result.tried for probe in result.probes):
        if probe.faults:
            faults[probe.name] = probe.faults | faults.get(probe.name, frozenset())
    return faults
