"""`lockmatrix verify`: run the probes in each target's environment."""

import logging
import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from lockmatrix.cli.arguments import demands_from
from lockmatrix.cli.console import output_file, save, say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import find_project, find_root, load_project
from lockmatrix.formats.state import read_project_files, readable_states, state_to_verify
from lockmatrix.model.project import Project
from lockmatrix.model.results import TargetResult, unless_run, verdict
from lockmatrix.reports.results import is_sweep, render_results
from lockmatrix.resolvers.session import open_session
from lockmatrix.system.progress import Progress
from lockmatrix.verify.conformance import write_wrong_cases
from lockmatrix.verify.existing import target_for
from lockmatrix.verify.interpreter import inspect
from lockmatrix.verify.options import DEFAULT_TIMEOUT, VerifyOptions
from lockmatrix.verify.verifier import Verifier, combinations

_log = logging.getLogger(__name__)


def run(options: Namespace) -> ExitStatus:
    """Verify the locks, or the interpreter given with `--python`, and print the results."""
    project = _project(options)
    output = options.output and output_file(options.directory, options.output)
    with show_progress() as progress:
        verifier = _verifier(project, options, progress)
        verify = _verify_interpreter if options.python else _verify_locks
        results = unless_run(verify(verifier, options), options.probes)
    say(render_results(results, options.format, project.root))
    if output:
        save(output, render_results(results, "json"))
    statuses = [result.status for result in results]
    # In a grid, versions that do not resolve are an answer and not a fault.
    unresolved = [result for result in results if result.evidence is None]
    if unresolved and (not is_sweep(results) or len(unresolved) == len(results)):
        statuses.append("failed")
    if options.record and not write_wrong_cases(project, results):
        _log.warning("`conformance` gave no answers on any target, so nothing was recorded")
        statuses.append("incomplete")
    return verdict(statuses=statuses)


def _project(options: Namespace) -> Project:
    """The project. With `--python` and no target, there need not be one."""
    if options.targets or not options.python:
        return load_project(options.directory)
    root = find_root(options.directory)
    return find_project(root) or Project(root, ())


def _verifier(project: Project, options: Namespace, progress: Progress) -> Verifier:
    model = options.model
    if model and (options.directory / model).is_dir():
        model = str((options.directory / model).resolve())
    verify_options = VerifyOptions(
        probes=tuple(options.probes),
        require_device=options.require_device,
        model=model,
        duration=options.duration,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        stand_in=options.stand_in,
        record=options.record,
    )
    verifier = Verifier(open_session(project, progress), project, verify_options)
    verifier.prober.check_settings()
    return verifier


def _verify_locks(verifier: Verifier, options: Namespace) -> list[TargetResult]:
    project, progress = verifier.project, verifier.session.progress
    tried = demands_from(options.tried, "--with", "requirement", project.root)
    files = read_project_files(project, progress)
    states = [state_to_verify(project, files, target) for target in project.select(options.targets)]
    verifier = replace(verifier, beside=readable_states(project, files)[0])
    rounds = [verifier.attempt(states, combination) for combination in combinations(tried)]
    return [result for of_target in zip(*rounds, strict=True) for result in of_target]


def _verify_interpreter(verifier: Verifier, options: Namespace) -> list[TargetResult]:
    if options.tried:
        raise InputError("--python probes an environment as it is, so it cannot go with --with")
    project, progress = verifier.project, verifier.session.progress
    found = shutil.which(options.directory / options.python) or shutil.which(options.python)
    if found is None:
        raise InputError(f"--python {options.python}: there is no such program")
    # Not resolved: a virtual environment's interpreter is a symlink out of it.
    interpreter = inspect(Path(found).absolute())
    targets = (
        project.select(options.targets) if options.targets else [target_for(interpreter, project)]
    )
    files = read_project_files(project, progress)
    verifier = replace(verifier, beside=readable_states(project, files)[0])
    is_named = bool(options.targets)
    return [verifier.verify_interpreter(files, t, interpreter, is_named=is_named) for t in targets]
