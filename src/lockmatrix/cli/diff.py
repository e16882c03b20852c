"""`lockmatrix diff`: list the pins that changed since a git revision."""

from argparse import Namespace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.diff import crate_changes, diff, states_since
from lockmatrix.diagnose.risks import assess
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.state import read_project_files
from lockmatrix.reports.changes import change_json, changes_table, crate_change_json
from lockmatrix.reports.markup import json_document
from lockmatrix.reports.risks import render_diff
from lockmatrix.resolvers.session import open_session

_UNCHANGED = "No pin has changed."


def run(options: Namespace) -> ExitStatus:
    """Print the changes. They do not fail the command."""
    project = load_or_infer(options.directory)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        targets = project.select(options.targets)
        changes = diff(project, files, targets, options.revision)
    crates = crate_changes(project, options.revision, changes)
    if options.format == "json":
        document = {"changes": list(map(change_json, changes))}
        say(json_document(document | {"crates": list(map(crate_change_json, crates))}))
    elif options.format == "markdown":
        with show_progress() as progress:
            upgrades = states_since(project, files, targets, options.revision)
            risks = assess(open_session(project, progress), project, upgrades)
        say(render_diff(changes, risks, crates, options.revision) or _UNCHANGED)
    else:
        say(changes_table(changes, options.format, crates) or _UNCHANGED)
    return ExitStatus.OK
