"""Render what `lock` did, or would do."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

from lockmatrix.locking.merges import Choice
from lockmatrix.locking.plan import Plan
from lockmatrix.locking.reasons import MERGED
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import counted, json_document, paragraphs, prose, table


def render_plan(plan: Plan, style: str, *, dry_run: bool) -> str:
    """The output of `lock`: the pins that move, the findings, and the files written."""
    if style == "json":
        return json_document(
            {
                "findings": [finding_json(finding) for finding in plan.findings],
                "changes": [change_json(change) for change in plan.changes],
                "passed_over": passed_over_json(plan),
                "merged": [_choice_json(choice) for choice in plan.choices],
                "files": list(plan.texts),
                "written": bool(plan.texts) and not (plan.is_blocked or dry_run),
            }
        )
    findings = render_findings(plan.findings, style)
    if plan.is_blocked:
        return paragraphs(findings, "No lock was written.")
    moves = [change for change in plan.changes if change.target not in plan.created]
    moves = [change for change in moves if change.reason != MERGED]  # the choices have those
    summary = f"{_summary(plan, dry_run)} {left_to_others(plan)}".strip()
    choices = _choices_table(plan.choices, style)
    heading = "Beyond that, or to make the merged pins fit:" if choices and moves else ""
    return paragraphs(
        choices,
        heading,
        changes_table(moves, style),
        passed_over_table(plan, style),
        findings,
        prose(style, summary),
    )


def passed_over_json(plan: Plan) -> list[dict[str, str]]:
    """Each newer release that does not load, with the version that was taken instead."""
    return [
        {
            "target": each.target,
            "package": each.pin.name,
            "version": str(each.chosen),
            "passed_over": each.pin.release,
            "reason": each.reason,
        }
        for each in plan.passed_over
    ]


def passed_over_table(plan: Plan, style: str) -> str:
    """The same as a table, with all the targets that share a row."""
    targets = defaultdict(list)
    for each in sorted(plan.passed_over, key=lambda each: each.pin.name):
        targets[each.pin.name, str(each.chosen), each.reason].append(each.target)
    rows = [[*row, ", ".join(names), reason] for (*row, reason), names in targets.items()]
    return table(style, ["package", "locked", "targets", "why not newer"], rows)


def left_to_others(plan: Plan) -> str:
    """A sentence that names the chosen locks which lockmatrix may not write. Empty if none."""
    files = ", ".join(plan.read_only)
    return f'Left to another tool, by `resolver = "none"`: {files}.' if files else ""


def _choice_json(choice: Choice) -> dict[str, str | None]:
    pins = {"ours": choice.ours, "theirs": choice.theirs, "chosen": choice.chosen}
    releases = {key: pin.release if pin else None for key, pin in pins.items()}
    return {"target": choice.target, "package": choice.package, **releases, "reason": choice.reason}


def _choices_table(choices: Sequence[Choice], style: str) -> str:
    """A row for each package on which the sides of a merge differed."""
    targets = defaultdict(list)
    for choice in sorted(choices, key=lambda each: each.package):
        pins = choice.ours, choice.theirs, choice.chosen
        releases = [pin.release if pin else "-" for pin in pins]
        targets[choice.package, *releases, choice.reason].append(choice.target)
    rows = [[*row, ", ".join(names), reason] for (*row, reason), names in targets.items()]
    return table(style, ["package", "ours", "theirs", "chosen", "targets", "why"], rows)


def _summary(plan: Plan, dry_run: bool) -> str:
    if not plan.texts:
        locks = {state.target.output for state in plan.states}
        return f"Nothing to change in {counted(len(locks), 'lock')}." if locks else ""
    files = []
    for file in plan.texts:
        states = [state for state in plan.states if state.target.output == file]
        pins = {str(pin) for state in states for pin in state.lock.pins}
        is_new = states[0].target.name in plan.created
        files.append(f"{file} (new, {counted(len(pins), 'pin')})" if is_new else file)
    ending = "" if plan.changes or plan.created else " No pin moved."
    if plan.merged:
        ending = "" if dry_run else f" To go on: git add {shlex.join(plan.texts)}"
    if any(finding.severity == "error" for finding in plan.findings):
        ending += " The errors above remain."
    return f"{'Would write' if dry_run else 'Wrote'} {', '.join(files)}.{ending}"
