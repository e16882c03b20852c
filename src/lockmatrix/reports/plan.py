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
    if plan.read_only:
        left = f'Left to another tool, by `resolver = "none"`: {", ".join(plan.read_only)}.'
        summary = f"{summary} {left}".strip()
    summary = markdown_text(summary) if style == "markdown" else summary
    return paragraphs(changes_table(moves, style), findings, summary)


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
    no_moves = "" if plan.changes or plan.created else " No pin moved."
    return f"{'Would write' if dry_run else 'Wrote'} {', '.join(files)}.{no_moves}"
