"""`lockmatrix check`: report findings and write nothing."""

from argparse import Namespace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.check import check
from lockmatrix.errors import ExitStatus
from lockmatrix.reports.findings import finding_json, from_checkout, render_findings, tally
from lockmatrix.reports.markup import counted, json_document, paragraphs


def run(options: Namespace) -> ExitStatus:
    """Check the targets and print the findings. Only errors fail the command."""
    project = load_or_infer(options.directory)
    targets = project.select(options.targets)
    with show_progress() as progress:
        findings = check(project, targets, progress, online=options.online)
    if options.format == "github":
        findings = from_checkout(findings, project.root)
    if options.format == "json":
        say(json_document({"findings": [finding_json(finding) for finding in findings]}))
    else:
        loose = len([target for target in targets if target.output is None])
        scope = counted(len(targets) - loose, "lock")
        if loose:
            scope += f" and {counted(loose, 'other requirement file')}"
        summary = f"{tally(findings) or 'No findings'} in {scope}."
        say(paragraphs(render_findings(findings, options.format), summary))
    has_errors = any(finding.severity == "error" for finding in findings)
    return ExitStatus.FINDING if has_errors else ExitStatus.OK
