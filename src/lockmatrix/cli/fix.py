"""`lockmatrix fix`: move pins until the locks pass, and write them."""

from argparse import Namespace
from dataclasses import replace

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.adopt.unconfigured import for_tree, leaving_no_trace
from lockmatrix.cli.console import say, show_progress
from lockmatrix.cli.environments import diagnoses, project_around
from lockmatrix.cli.search_options import trials_from
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.model.results import verdict
from lockmatrix.reports.environments import summary_of
from lockmatrix.reports.fixes import render_fix
from lockmatrix.reports.prescriptions import render_prescription
from lockmatrix.upgrade.fix import fix
from lockmatrix.upgrade.installed_fix import prescribe
from lockmatrix.upgrade.trials import Trials


def run(options: Namespace) -> ExitStatus:
    """Search, and print what was found. A cure that may not be written fails the command."""
    project = project_around(options) if options.python else load_or_infer(options.directory)
    command, asked = None, list(options.probes)
    if words := tuple(options.command):
        name = "smoke"
        while name in project.commands:
            name += "2"
        command = name, words
        project = replace(project, commands={name: words, **project.commands})
        asked.append(name)
        options.probes = options.probes and asked
    with show_progress() as progress, leaving_no_trace(project):
        trials = trials_from(options, project, progress)
        if options.python:
            return _fix_environment(trials, options)
        trials.verifier = for_tree(trials.verifier, options.targets)
        targets = trials.verifier.project.select(options.targets)
        found = fix(trials, targets, asked=asked, dry_run=options.dry_run)
    say(render_fix(found, options.format, command))
    return verdict(statuses=found.statuses)


def _fix_environment(trials: Trials, options: Namespace) -> ExitStatus:
    """Print the command that cures an environment. Once that is proved, all is well."""
    with diagnoses(trials.verifier, options) as [diagnosis, *others]:
        if others:
            raise InputError("--python is one environment, so it goes with at most one target")
        found = prescribe(trials, diagnosis)
        summary = summary_of(diagnosis, found.before, options.python)
        say(render_prescription(found, diagnosis, summary, options.format))
    return verdict(statuses=found.statuses(options.probes))
