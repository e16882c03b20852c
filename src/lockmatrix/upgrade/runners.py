"""Decide which of the culprits that other machines report may be held, and name the rest.

A runner has run untrusted packages. All that is taken from it is which packages to keep where the
project's own locks have them: never a version, a path or a command.
"""

from collections.abc import Iterator, Mapping, Sequence

from lockmatrix.formats.bisections import ReportedCulprit, SavedBisection
from lockmatrix.locking.changes import Change
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.upgrade.comparison import Fault
from lockmatrix.upgrade.culprits import Culprit


def hear_runners(
    saved: Sequence[SavedBisection], written: Mapping[str, TargetState]
) -> tuple[list[ReportedCulprit], list[str]]:
    """The culprits that apply, and a sentence for each runner or culprit that holds nothing."""
    culprits, passed_over = [], [each.error for each in saved if each.error]
    for bisection in saved:
        passed_over += _loose_ends(bisection)
        for culprit in bisection.culprits:
            if doubt := _doubt_about(culprit, written):
                passed_over.append(f"{bisection.file}: {doubt}")
            elif culprit not in culprits:
                culprits.append(culprit)
    passed_over += _absent_runners(saved, written)
    return culprits, list(dict.fromkeys(passed_over))


def as_planned(reported: ReportedCulprit, planned: Sequence[Change]) -> Culprit | None:
    """A reported culprit in terms of a plan's own changes. None if the plan does not have it.

    The plan may take a package to a later release than the runner tried. That is held too, since
    nothing shows it to be mended.
    """
    names = {name for name, _ in reported.moved_from}
    changes = tuple(c for c in planned if c.package in names and c.kind != "hashes-changed")
    if not changes or (reported.is_certain and len(changes) < len(names)):
        return None
    fault = Fault(reported.target, reported.failure, is_reported=True)
    return Culprit(fault, changes, reported.is_certain)


def _loose_ends(bisection: SavedBisection) -> Iterator[str]:
    """Name what went wrong on a runner and has no culprit to be held."""
    blamed = {(culprit.target, culprit.failure.name) for culprit in bisection.culprits}
    for target, probe in bisection.flaky:
        if (target, probe) not in blamed:
            yield f"{target}: {probe} is flaky on its runner, and holds nothing"
    for result in bisection.results:
        for failure in result.failures:
            if (result.name, failure.name) not in blamed:
                yield f"{result.name}: {failure.name} fails on its runner, and no move is blamed"
    if not bisection.is_complete:
        yield f"{bisection.file}: the search ran out of budget, so more pins may be at fault"


def _doubt_about(culprit: ReportedCulprit, written: Mapping[str, TargetState]) -> str:
    """Why a culprit does not apply to the written locks. Empty if it does."""
    if culprit.target not in written:
        return f"`{culprit.target}` is not among the targets being refreshed"
    pins = over_base(written[culprit.target]).lock.by_name
    for name, old in culprit.moved_from:
        locked = pins[name].release if name in pins else None
        if old is not None and locked != old:
            return (
                f"it blames a move of {name} from {old}, and the lock of `{culprit.target}` has "
                f"{locked or 'no such package'}; refresh from the revision that `bisect` was given"
            )
    return ""


def _absent_runners(
    saved: Sequence[SavedBisection], written: Mapping[str, TargetState]
) -> Iterator[str]:
    """Name each target with a `runner` that gave no result, or none from its GPU."""
    blamed = {culprit.target for each in saved for culprit in each.culprits}
    for name, state in written.items():
        runner = state.target.runner
        if runner is None or name in blamed:
            continue
        results = [result for each in saved for result in each.results if result.name == name]
        if not results:
            yield f"{name}: runner `{runner}` gave no result"
        elif state.target.has_gpu_runner and all(each.evidence != "device" for each in results):
            yield f"{name}: nothing ran on the GPU of runner `{runner}`"
