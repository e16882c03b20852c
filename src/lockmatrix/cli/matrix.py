"""`lockmatrix matrix`: print one CI job per target."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lockmatrix.ci.jobs import on_answering_runners
from lockmatrix.cli.console import say
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.results import saved_files
from lockmatrix.reports.jobs import render_jobs


def run(options: Namespace) -> ExitStatus:
    """Print the jobs in the chosen format."""
    targets = load_project(options.directory).select(options.targets)
    if options.default_runners:
        targets = tuple(replace(target, runner=None) for target in targets)
    if options.answered:
        if not (options.directory / options.answered).is_dir():
            raise InputError(
                f"--answered takes a folder of results, and {options.answered} is none"
            )
        targets = on_answering_runners(targets, saved_files(options.directory, options.answered))
    # An absolute path means nothing on another machine.
    directory = Path() if options.directory.is_absolute() else options.directory
    say(render_jobs(targets, options.format, directory, options.run))
    return ExitStatus.OK
