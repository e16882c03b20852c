"""`lockmatrix fix`: move pins until the locks pass, and write them."""

from argparse import Namespace
from dataclasses import replace

from lockmatrix.cli.console import say, show_progress
from lockmatrix.cli.search_options import trials_from
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import load_project
from lockmatrix.model.results import verdict
from lockmatrix.reports.fixes import render_fix
from lockmatrix.upgrade.fix import fix


def run(options: Namespace) -> ExitStatus:
    """Search, and print what was found. A cure that may not be written fails the command."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    command, asked = None, list(options.probes)
    if words := tuple(options.command):
        name = "smoke"
        while name in project.commands:
            name += "2"
        command = name, words
        project = replace(project, commands={name: words, **project.commands})
        asked.append(name)
        options.probes = options.probes and asked
    with show_progress() as progress:
        trials = trials_from(options, project, progress)
        found = fix(trials, targets, asked=asked, dry_run=options.dry_run)
    say(render_fix(found, options.format, command))
    return verdict(statuses=found.statuses)
