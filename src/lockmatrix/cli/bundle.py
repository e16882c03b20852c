from argparse import Namespace

from lockmatrix.ci.bundle import apply_bundle, gather_locks
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import load_project
from lockmatrix.reports.markup import counted, json_document
from lockmatrix.system.transaction import project_mutex


def run(options: Namespace) -> ExitStatus:
    project = load_project(options.directory)
    targets = project.select(options.targets)
    with show_progress() as progress, project_mutex(project.root, progress):
        if options.save is None:
            files = apply_bundle(project, targets, options.directory, options.apply)
        else:
            bundle = json_document({"locks": gather_locks(project, targets)})
            path = options.directory / options.save
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{bundle}\n", encoding="utf-8")
            files = [options.save]
    if options.format == "json":
        say(json_document({"files": files}))
    elif files:
        say(f"Wrote {', '.join(files)}.")
    else:
        say(f"Nothing to change in {counted(len(targets), 'lock')}.")
    return ExitStatus.OK
