"""`lockmatrix sync`: make an environment equal to a target's lock."""

import sys
from argparse import Namespace
from dataclasses import replace

from lockmatrix.checks.offline import check_currency
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state, read_project_files
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import Session
from lockmatrix.verify.sync import sync


def run(options: Namespace) -> ExitStatus:
    """Install the one chosen target's lock, with a warning if the lock is out of date."""
    project = load_project(options.directory)
    target, *others = project.select(options.targets)
    if others:
        raise InputError("an environment holds one target", hint=f"choose one: -t {target.name}")
    if options.inexact and not options.env:
        raise InputError("--inexact needs --env: our own environments hold the lock alone")
    folder = (options.directory / options.env).absolute() if options.env else None
    with show_progress() as progress:
        state = locked_state(read_project_files(project, progress), target)
        # The lock is installed as it is, so these do not fail the command.
        findings = [
            replace(finding, severity="warning") for finding in check_currency(project, state)
        ]
        say(render_findings(findings, "text"), sys.stderr)
        environment = sync(
            Session(project.root, progress), project, state, folder, exact=not options.inexact
        )
    if options.format == "json":
        facts = {"python": str(environment.python), "reused": environment.was_reused}
        facts["findings"] = [finding_json(finding) for finding in findings]
        say(json_document({"target": target.name, "environment": str(environment.folder), **facts}))
    else:
        when = "already" if environment.was_reused else "now"
        say(f"{environment.folder} {when} holds {target.output}.")
    return ExitStatus.OK
