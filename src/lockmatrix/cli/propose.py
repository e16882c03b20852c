"""`lockmatrix propose`: push the changed locks, and keep one pull request open for them."""

from argparse import Namespace
from pathlib import Path

from lockmatrix.ci.branch import Branch
from lockmatrix.ci.pull_request import close_if_open, compose_body, open_or_update
from lockmatrix.ci.tampering import refuse_tampered
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state, read_project_files
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import open_session
from lockmatrix.system.files import read_text
from lockmatrix.system.progress import silent
from lockmatrix.system.redaction import redact_foreign

_SUMMARIES = {
    "pushed": "Pushed the locks to {}.",
    "unchanged": "{} already has these locks.",
    "empty": "The locks are those of HEAD, so nothing was pushed to {}.",
}


def run(options: Namespace) -> ExitStatus:
    """Push the locks. With `--body`, also open, update or close the pull request."""
    project = load_project(options.directory)
    open_session(project, silent)  # the body may hold one of its secrets
    body = compose_body([_read_body_part(options.directory, file) for file in options.bodies])
    branch = Branch(project.root, options.remote, options.branch)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        states = [locked_state(files, target) for target in project.select(options.targets)]
        for state in states:
            committed = branch.committed(str(state.target.output))
            refuse_tampered(project, state, committed)
        push = branch.push([str(state.target.output) for state in states], options.title, progress)
    request: str | None = None
    if options.bodies and push == "empty":
        request = close_if_open(branch)
    elif options.bodies:
        request = open_or_update(branch, options.title, body)
    if options.format == "json":
        say(json_document({"branch": branch.name, "push": push, "pull_request": request}))
    else:
        say(_SUMMARIES[push].format(f"{branch.remote}/{branch.name}"))
        say(f"The pull request was {request}." if request else "")
    return ExitStatus.OK


def _read_body_part(directory: Path, file: str) -> str:
    # Without its matrix, a pull request would look as if nothing had failed.
    if not (text := read_text(directory, file).strip()):
        raise InputError(f"{file} is empty", hint="see why the command that writes it failed")
    return redact_foreign(text)
