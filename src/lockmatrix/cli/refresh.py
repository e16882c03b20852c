"""`lockmatrix refresh`: upgrade, verify, hold back what breaks, and write the rest."""

from argparse import Namespace

from lockmatrix.cli.arguments import demands_from
from lockmatrix.cli.console import hint_at_fix, say, show_progress
from lockmatrix.cli.search_options import trials_from
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.bisections import read_bisections
from lockmatrix.formats.config import load_project
from lockmatrix.model.results import verdict
from lockmatrix.reports.upgrades import render_refresh
from lockmatrix.upgrade.refresh import RefreshOptions, refresh


def run(options: Namespace) -> ExitStatus:
    """Refresh the locks and print the report. Holds do not fail the command."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    urgent = demands_from(options.packages, "-P", "constraint", project.root)
    if options.no_probes and options.probes:
        raise InputError("--no-probes runs nothing, so it cannot go with --probe")
    bisections = [
        each for file in options.hold for each in read_bisections(options.directory, file)
    ]
    asked = RefreshOptions(
        urgent,
        bisections if options.hold else None,
        runs_probes=not options.no_probes,
        dry_run=options.dry_run,
    )
    with show_progress() as progress:
        trials = trials_from(options, project, progress)
        report = refresh(trials, targets, asked)
    say(render_refresh(report, options.format))
    hint_at_fix(report.outcome.plan.findings)
    return verdict(report.outcome.plan.findings, report.statuses)
