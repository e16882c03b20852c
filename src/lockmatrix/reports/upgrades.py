"""The report of a refresh. In Markdown it is the body of a pull request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lockmatrix.formats.toml import toml_text
from lockmatrix.model.hints import FIX
from lockmatrix.model.project import Project
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.culprits import culprit_json, culprit_text, doubts_json, doubts_text
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import (
    block,
    bullets,
    counted,
    json_document,
    paragraphs,
    prose,
    section,
    table,
)
from lockmatrix.reports.plan import left_to_others, passed_over_json, passed_over_table
from lockmatrix.reports.results import evidence_text, result_json
from lockmatrix.reports.risks import other_changes, risk_sections, risks_json, tags_section
from lockmatrix.stack.wording import some
from lockmatrix.upgrade.holds import Hold
from lockmatrix.upgrade.refresh import RefreshReport
from lockmatrix.verify.curable import is_curable

#: GitHub takes 65,536 characters. The rest is left for the runners' matrix.
MAX_BODY = 45_000
KEPT_FOR_EACH_PART = 2_500

_CUT = "\n\nThe rest is left out for length: `lockmatrix diff` lists every change."


def render_refresh(report: RefreshReport, style: str) -> str:
    """The output of `refresh`. The Markdown form is cut to fit `MAX_BODY`."""
    if style == "json":
        return _json(report)
    parts = [part for part in _parts(report, style) if part]
    if style != "markdown":
        return paragraphs(*parts)
    # No part may crowd out those after it, and the last may take what is left.
    body = ""
    for number, part in enumerate(parts):
        room = MAX_BODY - len(body) - 2 - KEPT_FOR_EACH_PART * (len(parts) - number - 1)
        body = paragraphs(body, _within(part, room))
    return body


def _within(part: str, room: int) -> str:
    """Shorten a part to `room` characters.

    It is cut at the end of a line, outside any code block, and an open `<details>` is closed.
    """
    if len(part) <= room:
        return part
    ending = _CUT
    if part.endswith("</details>"):
        ending += "\n\n</details>"
    kept, length, fence = 0, 0, ""
    for line in part.splitlines(keepends=True):
        length += len(line)
        if length + len(ending) > room:
            break
        if line.startswith(fence or "```"):
            fence = "" if fence else line[: len(line) - len(line.lstrip("`"))]
        if not fence:
            kept = length
    return part[:kept].rstrip() + ending


def _parts(report: RefreshReport, style: str) -> Iterator[str]:
    """The report's sections in order. One that has nothing to say is empty."""
    outcome, plan = report.outcome, report.outcome.plan
    yield prose(style, _summary(report))
    if outcome.unsolved:
        yield culprit_text(outcome.unsolved, style)
        yield prose(style, f"hint: {FIX}") if is_curable(outcome.unsolved.fault.cause) else ""
    yield from risk_sections(plan.changes, report.risks, style)
    yield tags_section(report.changed_tags, style)
    holds = (_hold(hold, report, style) for hold in _merged(outcome.holds))
    yield section(style, "Held back", paragraphs(*holds))
    yield section(style, "Newer releases that do not load", passed_over_table(plan, style))
    yield section(style, "Not held", bullets(style, report.not_held))
    rows = [[str(each.line.location), str(each.line), str(each.newest)] for each in report.outdated]
    outdated = table(style, ["input", "pin", "newest"], rows)
    yield section(style, "Exact pins with newer releases", outdated)
    yield section(style, "Waiting on the cooldown", changes_table(report.waiting, style))
    yield section(style, "Evidence", evidence_text(outcome.results, style))
    yield doubts_text(outcome.known, report.flaky, style)
    yield section(style, "Findings", render_findings(plan.findings, style))
    remark = "" if outcome.is_sound else " that would have changed"
    yield other_changes(plan.changes, report.risks, style, remark)


def _summary(report: RefreshReport) -> str:
    outcome = report.outcome
    if outcome.unsolved:
        fault = outcome.unsolved.fault
        failure = f"{fault.name} fails on {fault.target}"
        return f"No lock was written: {failure}, and no hold mends it."
    if report.changed_meanwhile:
        changed = ", ".join(report.changed_meanwhile)
        return f"No lock was written: {changed} changed while the refresh ran. Run it again."
    if outcome.is_unread:
        return "No lock was written: the proof is incomplete, as a wheel could not be read."
    if not outcome.is_sound:
        return "No lock was written: see the findings."
    moved = counted(len({change.package for change in outcome.plan.changes}), "package")
    held = sorted({name for hold in outcome.holds for name in hold.packages})
    verb = "Changed" if report.was_written else "Would change"
    summary = f"{verb} {moved} in {counted(len(outcome.plan.texts), 'lock')}."
    if not outcome.plan.texts:
        is_whole = not (held or outcome.plan.read_only)
        summary = "There is nothing to upgrade." if is_whole else "No lock changes."
    if held:
        search = f", after {counted(report.runs, 'search run')}" if report.runs else ""
        summary += f" Held back {counted(len(held), 'package')}{search}: {some(held)}."
    if outcome.plan.texts and report.is_unproved:
        why = "the evidence is incomplete" if report.ran_probes else "no probe ran"
        summary += f" This is unproved: {why}."
    if outcome.known:
        failing = some(list(dict.fromkeys(probe.name for _, probe in outcome.known)))
        summary += f" Still failing, as with the old locks: {failing}."
    return f"{summary} {left_to_others(outcome.plan)}".strip()


def _merged(holds: Sequence[Hold]) -> Iterator[Hold]:
    """Join the holds of a culprit that breaks several targets, for one entry and one rule."""
    alike: dict[tuple[object, ...], list[Hold]] = {}
    for hold in holds:
        culprit = hold.culprit
        moves = (f"{change.old} {change.new}" for change in culprit.changes)
        fault = culprit.fault
        key = fault.name, fault.is_reported, culprit.is_certain, hold.packages, *moves
        alike.setdefault(key, []).append(hold)
    for group in alike.values():
        first = group[0]
        broken = ", ".join(hold.culprit.fault.target for hold in group)
        culprit = replace(first.culprit, fault=replace(first.culprit.fault, target=broken))
        targets = dict.fromkeys(target for hold in group for target in hold.targets)
        yield Hold(culprit, first.packages, tuple(targets))


def _hold(hold: Hold, report: RefreshReport, style: str) -> str:
    """The entry for one hold: its culprit, what is held where, and a rule to suggest."""
    everywhere = [name for name in hold.packages if name in report.project.same_version]
    here = [name for name in hold.packages if name not in everywhere]
    places = ((here, ", ".join(hold.targets)), (everywhere, "every target"))
    held = "; ".join(f"{', '.join(names)} on {where}" for names, where in places if names)
    advice = f"Held back: {held}."
    rule = _rule(hold, report.project)
    if rule:
        advice += " To spare the next refresh this search:"
    return paragraphs(
        culprit_text(hold.culprit, style),
        prose(style, advice),
        block(style, rule, "toml") if rule else "",
    )


def _rule(hold: Hold, project: Project) -> str:
    """The TOML of a rule that would keep the hold. Empty unless the culprit is a certain move."""
    culprit = hold.culprit
    held = next(change for change in culprit.changes if change.package in hold.packages)
    if not (culprit.is_certain and held.old and held.old.version and held.new):
        return ""
    operator = ">=" if held.kind == "downgraded" else "<="
    rule: dict[str, object] = {"require": f"{held.package}{operator}{held.old.version.public}"}
    other_pins = [change.new for change in culprit.changes if change is not held]
    partners = [pin for pin in other_pins if pin and pin.version]
    if len(partners) == 1:
        rule["when"] = str(partners[0])
    if held.package not in project.same_version:
        rule["targets"] = list(hold.targets)
    rule["reason"] = f"{held.new.release} breaks {culprit.fault.name}"
    return config_text(project, {"rules": [rule]})


def config_text(project: Project, document: dict[str, object]) -> str:
    """Some configuration as TOML, as it would stand in the project's file."""
    if project.config_file == "pyproject.toml":
        document = {"tool": {"lockmatrix": document}}
    return toml_text(document).strip()


def _json(report: RefreshReport) -> str:
    outcome = report.outcome
    return json_document(
        {
            "written": report.was_written,
            "read_only": outcome.plan.read_only,
            "unproved": report.is_unproved,
            "changed_meanwhile": list(report.changed_meanwhile),
            "files": list(outcome.plan.texts),
            "held": [
                {
                    "packages": list(hold.packages),
                    **culprit_json(hold.culprit),
                    "rule": _rule(hold, report.project) or None,
                }
                for hold in outcome.holds
            ],
            "unsolved": culprit_json(outcome.unsolved) if outcome.unsolved else None,
            "changes": list(map(change_json, outcome.plan.changes)),
            "passed_over": passed_over_json(outcome.plan),
            "changed_tags": list(map(str, report.changed_tags)),
            "risks": risks_json(outcome.plan.changes, report.risks),
            "not_held": report.not_held,
            "outdated": [
                {"line": str(each.line.location), "pin": str(each.line), "newest": str(each.newest)}
                for each in report.outdated
            ],
            "waiting": list(map(change_json, report.waiting)),
            **doubts_json(outcome.known, report.flaky),
            "search_runs": report.runs,
            "findings": list(map(finding_json, outcome.plan.findings)),
            "targets": list(map(result_json, outcome.results)),
        }
    )
