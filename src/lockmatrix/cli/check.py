"""`lockmatrix check`: report findings and write nothing."""

import sys
from argparse import Namespace
from dataclasses import replace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import error_json, hint_at_fix, report_error, say, show_progress
from lockmatrix.diagnose.check import check
from lockmatrix.errors import ExitStatus
from lockmatrix.model.results import verdict
from lockmatrix.reports.coverage import coverage_json, render_coverage, render_summary
from lockmatrix.reports.findings import finding_json, from_checkout, render_findings
from lockmatrix.reports.markup import json_document, markdown_text, paragraphs


def run(options: Namespace) -> ExitStatus:
    """Check the targets and print the findings. Errors fail it, and so does an unreadable lock."""
    project = load_or_infer(options.directory)
    targets = project.select(options.targets)
    with show_progress() as progress:
        report = check(project, targets, progress, online=options.online)
    if not (options.verbose or options.format == "json"):  # a note asks for nothing
        report = replace(report, findings=[f for f in report.findings if f.severity != "note"])
    findings, error = report.findings, report.error
    if options.format == "github":
        findings = from_checkout(findings, project.root)
    if options.format == "json":
        document = {"findings": [finding_json(each) for each in findings], **coverage_json(report)}
        say(json_document(document | (error_json(error) if error else {})))
    else:
        # A configuration says what is read, and leaves nothing to guess.
        lines = [] if project.config_file else render_coverage(report)
        if options.format == "markdown":
            lines = [f"- {markdown_text(line)}" for line in lines]
        text = render_findings(findings, options.format)
        say(paragraphs(text, "\n".join(lines), render_summary(report)))
    hint_at_fix(findings if project.config_file or report.locks else ())
    if error:
        report_error(error, "text" if options.format == "json" else options.format, project.root)
        return error.status
    is_unreadable = any(each.is_fault for each in report.skipped)
    if report.unchecked and not options.online:
        say("hint: `lockmatrix check --online` lets uv fetch and build, to find out", sys.stderr)
    status = verdict(findings, ["incomplete"] if report.unchecked else [])
    return ExitStatus.BAD_INPUT if is_unreadable and not verdict(findings) else status
