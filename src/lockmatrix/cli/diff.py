"""`lockmatrix diff`: list the pins that changed since a git revision."""

from argparse import Namespace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.diff import crate_changes, diff
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.state import read_project_files
from lockmatrix.reports.changes import change_json, changes_table, crate_change_json
from lockmatrix.reports.markup import json_document


def run(options: Namespace) -> ExitStatus:
    """Print the changes. They do not fail the command."""
    project = load_or_infer(options.directory)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        changes = diff(project, files, project.select(options.targets), options.revision)
    crates = crate_changes(project, options.revision, changes)
    if options.format == "json":
        document = {"changes": list(map(change_json, changes))}
        say(json_document(document | {"crates": list(map(crate_change_json, crates))}))
    else:
        say(changes_table(changes, options.format, crates) or "No pin has changed.")
    return ExitStatus.OK
