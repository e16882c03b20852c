"""All the checks that need no network, and what is done with their findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lockmatrix.checks import agreement, builds, freshness, inputs, known_bad
from lockmatrix.formats.cargo import LockedCrate
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import TargetState

_PER_TARGET = (
    inputs.find_contradictions,
    inputs.find_dropped_packages,
    inputs.find_forks,
    freshness.find_stale_locks,
    freshness.find_edits,
    freshness.find_runtime_violations,
    agreement.find_broken_rules,
    agreement.find_unexpected_packages,
    builds.find_wrong_builds,
    builds.find_mixed_builds,
    builds.find_foreign_runtimes,
    builds.find_two_tritons,
    builds.find_two_cuda_majors,
    known_bad.find_bad_combinations,
)


def check_offline(
    project: Project, states: Sequence[TargetState], crates: Sequence[LockedCrate]
) -> Iterator[Finding]:
    yield from agreement.find_version_skew(project, states)
    yield from agreement.find_crate_skew(crates, states)
    for state in states:
        for check in _PER_TARGET:
            yield from check(project, state)
    yield from agreement.find_drift(project, states)


def to_report(
    findings: Iterable[Finding], project: Project, targets: Sequence[Target]
) -> list[Finding]:
    """Those that concern the targets and are not accepted: each once, the gravest first."""
    names = {target.name for target in targets}
    merged: dict[Finding, tuple[str, ...]] = {}
    for finding in findings:
        is_elsewhere = finding.targets and names.isdisjoint(finding.targets)
        if not is_elsewhere and not any(each.covers(finding) for each in project.accepted):
            key = replace(finding, targets=())
            merged[key] = tuple(dict.fromkeys((*merged.get(key, ()), *finding.targets)))
    report = [replace(finding, targets=targets) for finding, targets in merged.items()]
    return sorted(report, key=lambda finding: ("error", "warning", "note").index(finding.severity))
