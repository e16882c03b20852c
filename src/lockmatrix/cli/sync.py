"""`lockmatrix sync`: make an environment equal to a target's lock."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.check import settle_freshness
from lockmatrix.errors import ExitStatus, InputError, InstallError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state, read_project_files, read_states
from lockmatrix.model.results import verdict
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import open_session
from lockmatrix.verify.fitting import Machine, choose_target
from lockmatrix.verify.hardware import detect_devices, nvidia_driver
from lockmatrix.verify.interpreter import inspect, python_in
from lockmatrix.verify.sync import sync


def run(options: Namespace) -> ExitStatus:
    """Install the lock of the target that is named or fits, unless it is stale or edited."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    if len(set(options.targets)) > 1:
        hint = f"choose one: -t {targets[0].name}"
        raise InputError("an environment holds one target", hint=hint)
    if options.inexact and not options.env:
        raise InputError("--inexact needs --env: our own environments hold the lock alone")
    folder = (options.directory / options.env).absolute() if options.env else None
    with show_progress() as progress:
        files = read_project_files(project, progress)
        target, reason = targets[0], None
        if len(targets) > 1:
            states = [state for state in read_states(project, files) if state.target in targets]
            chosen, reason = choose_target(states, _this_machine(folder))
            target = chosen.target
            say(reason, sys.stderr)
        state = locked_state(files, target)
        settle_freshness(project, files, [] if options.frozen else [state], progress)
        findings = audit(project, [state], Need.TEXT).findings
        if options.frozen:
            findings = [replace(finding, severity="warning") for finding in findings]
        say(render_findings(findings, "text"), sys.stderr)
        if verdict(findings):
            raise InstallError(
                f"nothing was installed, because of `{findings[0].code}` in {target.output}",
                hint="`--frozen` installs the lock as it is",
            )
        environment = sync(
            open_session(project, progress), project, state, folder, exact=not options.inexact
        )
    if options.format == "json":
        facts = {"python": str(environment.python), "reused": environment.was_reused}
        facts["chosen_because"] = reason
        facts["findings"] = [finding_json(finding) for finding in findings]
        say(json_document({"target": target.name, "environment": str(environment.folder), **facts}))
    else:
        when = "already" if environment.was_reused else "now"
        say(f"{environment.folder} {when} holds {target.output}.")
    return ExitStatus.OK


def _this_machine(folder: Path | None) -> Machine:
    interpreter = inspect(python_in(folder)) if folder and python_in(folder).exists() else None
    return Machine(detect_devices(), nvidia_driver(), interpreter)
