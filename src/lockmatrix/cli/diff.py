"""`lockmatrix diff`: list the pins that changed since a git revision."""

from argparse import Namespace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.diff import diff
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.state import read_project_files
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.markup import json_document


def run(options: Namespace) -> ExitStatus:
    """Print the changes. They do not fail the command."""
    project = load_or_infer(options.directory)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        changes = diff(project, files, project.select(options.targets), options.revision)
    if options.format == "json":
        say(json_document({"changes": [change_json(change) for change in changes]}))
    else:
        say(changes_table(changes, options.format) or "No pin has changed.")
    return ExitStatus.OK
