"""`lockmatrix bundle`: carry the locks from one CI job to another in one file."""

import json
from argparse import Namespace

from lockmatrix.ci.bundle import apply_bundle
from lockmatrix.cli.console import output_file, save, say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state, read_project_files
from lockmatrix.reports.markup import Serialised, counted, json_document


def run(options: Namespace) -> ExitStatus:
    """Save or apply a bundle, and print which files were written."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        if options.save is None:
            written = apply_bundle(
                project, files, targets, options.directory, options.apply, progress
            )
        else:
            locks = {target.name: locked_state(files, target).text for target in targets}
            # A lock must arrive byte for byte, and redaction would change another tool's URLs.
            bundle = json.dumps({"schema": 1, "locks": locks}, indent=2)
            save(output_file(options.directory, options.save), Serialised(bundle))
            written = [options.save]
    if options.format == "json":
        say(json_document({"files": written}))
    elif written:
        say(f"Wrote {', '.join(written)}.")
    else:
        say(f"Nothing to change in {counted(len({t.output for t in targets}), 'lock')}.")
    return ExitStatus.OK
