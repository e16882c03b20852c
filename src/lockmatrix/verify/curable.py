"""Tell the failures that other versions may cure, and name `fix` in their hints."""

from collections.abc import Iterable
from dataclasses import replace

from lockmatrix.model.findings import CURABLE
from lockmatrix.model.hints import FIX
from lockmatrix.model.project import Project, Target
from lockmatrix.model.results import BINARIES, CHECK, ProbeResult, TargetResult
from lockmatrix.stack.lacks import what_is_lacking
from lockmatrix.stack.protocol import Request

#: The fault of an environment that no install cures.
SHADOWED = f"{CHECK}shadowed"
#: These findings explain failures of the others, and of the probes.
_DEEPEST = ("shadowed", "damaged-install", "two-tritons", "file-clash", "mixed-builds")


def by_depth(failures: Iterable[ProbeResult]) -> list[ProbeResult]:
    """The failures, with those first that are the likeliest to cause the rest."""
    order = [*(CHECK + code for code in _DEEPEST), BINARIES, f"{CHECK}unmet-requirement"]
    return sorted(failures, key=lambda each: [*order, each.name].index(each.name))


def is_curable(failure: ProbeResult) -> bool:
    """Whether it is of a kind that some version may cure. Most findings are not."""
    return not failure.name.startswith(CHECK) or failure.name.removeprefix(CHECK) in CURABLE


def lack_of_machine(
    project: Project, target: Target, failure: ProbeResult, *, stand_in: bool
) -> str | None:
    """What a command has failed for want of, if that is nothing that a lock supplies."""
    if failure.name not in project.commands:
        return None
    if failure.detail.startswith("cannot run ") or ": can't open file '" in failure.summary:
        return "its program"
    request = Request(
        failure.name,
        stand_in=stand_in,
        is_swapped=stand_in and target.stand_in == "cpu-torch",
        system_libraries=list(target.system_libraries),
    )
    return what_is_lacking(failure.summary, request)


def with_hints(project: Project, target: Target, result: TargetResult) -> TargetResult:
    """The result, with `fix` as the next step for each failure that it may cure."""
    probes = []
    for probe in result.probes:
        is_hinted = probe.status == "failed" and is_curable(probe)
        if is_hinted and not lack_of_machine(project, target, probe, stand_in=not result.device):
            probe = replace(probe, detail=f"{probe.detail}\nhint: {FIX}")
        probes.append(probe)
    return replace(result, probes=tuple(probes))
