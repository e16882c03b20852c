"""All the checks that need no network, and what is done with their findings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lockmatrix.checks import (
    agreement,
    builds,
    freshness,
    hashes,
    inputs,
    known_bad,
    toolkits,
    unmatched,
)
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import LockedCrate, Project, Target
from lockmatrix.model.state import TargetState

_PER_TARGET = (
    inputs.find_contradictions,
    inputs.find_unsupported_python,
    inputs.find_dropped_packages,
    inputs.find_forks,
    freshness.find_stale_locks,
    freshness.find_edits,
    hashes.find_unlisted_hashes,
    freshness.find_runtime_violations,
    agreement.find_broken_rules,
    agreement.find_split_groups,
    agreement.find_unexpected_packages,
    builds.find_wrong_builds,
    builds.find_mixed_builds,
    builds.find_foreign_runtimes,
    builds.find_two_tritons,
    toolkits.find_two_cuda_majors,
    toolkits.find_foreign_labels,
    toolkits.find_dropped_archs,
    toolkits.find_old_driver,
    known_bad.find_bad_combinations,
)


def check_offline(
    project: Project, states: Sequence[TargetState], crates: Sequence[LockedCrate]
) -> Iterator[Finding]:
    """Run every check that needs no network, on each target and across them."""
    yield from agreement.find_version_skew(project, states)
    yield from agreement.find_crate_skew(crates, states)
    for state in states:
        for check in _PER_TARGET:
            yield from check(project, state)
    yield from unmatched.find_unmatched(project, states)
    yield from agreement.find_drift(project, states)


def check_currency(project: Project, state: TargetState) -> list[Finding]:
    """The findings that say a lock is stale or edited, which matter to whoever installs it."""
    findings = [*freshness.find_stale_locks(project, state), *freshness.find_edits(project, state)]
    return to_report(findings, project, [state.target])


def to_report(
    findings: Iterable[Finding], project: Project, targets: Sequence[Target]
) -> list[Finding]:
    """The findings on these targets that are not accepted: each once, the gravest first."""
    names = {target.name for target in targets}
    merged: dict[Finding, tuple[str, ...]] = {}
    for finding in findings:
        at_fault = tuple(
            name for name in finding.targets if not _is_accepted(project, finding, name)
        )
        if finding.targets:
            is_shown = bool(at_fault) and not names.isdisjoint((*at_fault, *finding.compared_with))
        else:
            is_shown = not _is_accepted(project, finding, None)
        if is_shown:
            key = replace(finding, targets=())
            merged[key] = tuple(dict.fromkeys((*merged.get(key, ()), *at_fault)))
    report = [replace(finding, targets=targets) for finding, targets in merged.items()]
    return sorted(report, key=lambda finding: ("error", "warning", "note").index(finding.severity))


def _is_accepted(project: Project, finding: Finding, target: str | None) -> bool:
    return any(acceptance.covers(finding, target) for acceptance in project.accepted)
