"""`lockmatrix bisect`: find which pins changed since a git revision break a probe."""

import sys
from argparse import Namespace
from dataclasses import replace

from lockmatrix.cli.console import output_file, save, say, show_progress
from lockmatrix.cli.search_options import trials_from
from lockmatrix.diagnose.diff import locks_at
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_project_files, readable_states, state_to_verify
from lockmatrix.model.hints import FIX
from lockmatrix.model.results import verdict
from lockmatrix.reports.culprits import render_bisection
from lockmatrix.upgrade.bisect import bisect


def run(options: Namespace) -> ExitStatus:
    """Search and print the culprits. A culprit or a known failure is a finding."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    output = options.output and output_file(options.directory, options.output)
    with show_progress() as progress:
        files = read_project_files(project, progress)
        states = [state_to_verify(project, files, target) for target in targets]
        bases = [base.target for state in states for base in state.bases]
        before = locks_at(project, [*targets, *bases], options.revision)
        if not before:
            raise InputError(
                f"{options.revision} has no lock to compare with",
                hint="name a revision in which the locks are committed",
            )
        trials = trials_from(options, project, progress, require_device=options.require_device)
        trials.verifier = replace(trials.verifier, beside=readable_states(project, files)[0])
        found = bisect(trials, states, before, verifies_all=bool(options.output))
    say(render_bisection(found, options.format))
    if found.culprits or not found.results:
        say(f"hint: if a probe fails, {FIX}", sys.stderr)
    if output:
        save(output, render_bisection(found, "json"))
    return verdict(statuses=[result.status for result in found.results])
