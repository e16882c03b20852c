from argparse import Namespace

from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import Session
from lockmatrix.system.transaction import project_mutex
from lockmatrix.verify.sync import sync


def run(options: Namespace) -> ExitStatus:
    project = load_project(options.directory)
    target, *others = project.select(options.targets)
    if others:
        raise InputError("an environment holds one target", hint=f"choose one: -t {target.name}")
    if options.inexact and not options.env:
        raise InputError("--inexact needs --env: our own environments hold the lock alone")
    folder = options.env and (options.directory / options.env).absolute()
    with show_progress() as progress:
        with project_mutex(project.root, progress):
            state = locked_state(project, target)
        environment = sync(
            Session(project.root, progress), state, folder, exact=not options.inexact
        )
    if options.format == "json":
        facts = {"python": str(environment.python), "reused": environment.was_reused}
        say(json_document({"target": target.name, "environment": str(environment.folder), **facts}))
    else:
        when = "already" if environment.was_reused else "now"
        say(f"{environment.folder} {when} holds {target.output}.")
    return ExitStatus.OK
