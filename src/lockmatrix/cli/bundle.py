"""`lockmatrix bundle`: carry the locks from one CI job to another in one file."""

from argparse import Namespace

from lockmatrix.ci.bundle import apply_bundle, gather_locks
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_project_files
from lockmatrix.reports.markup import counted, json_document


def run(options: Namespace) -> ExitStatus:
    """Save or apply a bundle, and print which files were written."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        if options.save is None:
            written = apply_bundle(files, targets, options.directory, options.apply, progress)
        else:
            bundle = json_document({"locks": gather_locks(files, targets)})
            path = options.directory / options.save
            # Not `console.save`: its redaction would change the URLs in another tool's lock.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{bundle}\n", encoding="utf-8")
            written = [options.save]
    if options.format == "json":
        say(json_document({"files": written}))
    elif written:
        say(f"Wrote {', '.join(written)}.")
    else:
        say(f"Nothing to change in {counted(len({t.output for t in targets}), 'lock')}.")
    return ExitStatus.OK
