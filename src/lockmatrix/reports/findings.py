"""Render findings in each format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lockmatrix.model.findings import Finding
from lockmatrix.reports.markup import annotation, annotations, counted, markdown_block, paragraphs
from lockmatrix.system.files import relative_to
from lockmatrix.system.git import top_of


def finding_json(finding: Finding) -> dict[str, Any]:
    """One finding as a JSON object."""
    location = finding.location
    return {
        "code": finding.code,
        "severity": finding.severity,
        "target": finding.targets[0] if finding.targets else None,
        "targets": [*finding.targets, *finding.compared_with],
        "package": finding.package,
        "file": location.file if location else None,
        "line": location.line if location else None,
        "message": finding.message,
        "hint": finding.hint,
    }


def render_findings(findings: Sequence[Finding], style: str) -> str:
    """The findings as text, as a Markdown code block or as GitHub Actions annotations."""
    if style == "github":
        return annotations(map(_annotation, findings))
    text = paragraphs(*map(_text, findings))
    return markdown_block(text) if text and style == "markdown" else text


def from_checkout(findings: Sequence[Finding], root: Path) -> list[Finding]:
    """Make the findings' paths relative to the top of the git checkout.

    That is where GitHub looks for an annotation's file.
    """
    moved = []
    for finding in findings:
        if location := finding.location:
            file = path_in_checkout(root, location.file)
            finding = replace(finding, location=replace(location, file=file))
        moved.append(finding)
    return moved


def path_in_checkout(root: Path, file: str) -> str:
    """The same for one path."""
    return relative_to(top_of(root), root / file)


def tally(findings: Sequence[Finding]) -> str:
    """Count the findings by severity, as in `2 errors, 1 note`."""
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(counted(number, severity) for severity, number in counts.items())


def _text(finding: Finding) -> str:
    summary, newline, details = finding.message.partition("\n")
    place = ""
    if finding.location and finding.location.file and str(finding.location) not in details:
        place = f"\n  at {finding.location}"
    lines = f"{finding.severity}: {summary}  [{finding.code}]{place}{newline}{details}"
    return f"{lines}\nhint: {finding.hint}"


def _annotation(finding: Finding) -> str:
    location = finding.location
    return annotation(
        "notice" if finding.severity == "note" else finding.severity,
        f"{finding.message}\nhint: {finding.hint}",
        file=location.file if location else None,
        line=location.line if location else None,
        title=finding.code,
    )
