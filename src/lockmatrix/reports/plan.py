"""Render what `lock` did, or would do."""

from lockmatrix.locking.plan import Plan
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import counted, json_document, markdown_text, paragraphs


def render_plan(plan: Plan, style: str, *, dry_run: bool) -> str:
    """The output of `lock`: the pins that move, the findings, and the files written."""
    if style == "json":
        return json_document(
            {
                "findings": [finding_json(finding) for finding in plan.findings],
                "changes": [change_json(change) for change in plan.changes],
                "files": list(plan.texts),
                "written": bool(plan.texts) and not (plan.is_blocked or dry_run),
            }
        )
    findings = render_findings(plan.findings, style)
    if plan.is_blocked:
        return paragraphs(findings, "No lock was written.")
    moves = [change for change in plan.changes if change.target not in plan.created]
    summary = _summary(plan, dry_run)
    summary = markdown_text(summary) if style == "markdown" else summary
    return paragraphs(changes_table(moves, style), findings, summary)


def _summary(plan: Plan, dry_run: bool) -> str:
    if not plan.texts:
        return f"Nothing to change in {counted(len(plan.states), 'lock')}."
    files = []
    for state in plan.states:
        if state.target.output not in plan.texts:
            continue
        entry = str(state.target.output)
        if state.target.name in plan.created:
            entry += f" (new, {counted(len(state.lock.pins), 'pin')})"
        files.append(entry)
    no_moves = "" if plan.changes or plan.created else " No pin moved."
    return f"{'Would write' if dry_run else 'Wrote'} {', '.join(files)}.{no_moves}"
