"""`lockmatrix verify`: run the probes in each target's environment."""

import shutil
from argparse import Namespace
from pathlib import Path

from lockmatrix.cli.arguments import demands_from
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import find_project, find_root, load_project
from lockmatrix.formats.state import read_project_files, state_to_verify
from lockmatrix.model.project import Project
from lockmatrix.model.results import TargetResult
from lockmatrix.reports.results import is_sweep, render_results
from lockmatrix.resolvers.session import Session
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact
from lockmatrix.verify.existing import target_for
from lockmatrix.verify.interpreter import inspect
from lockmatrix.verify.probes import DEFAULT_TIMEOUT, known_probes
from lockmatrix.verify.verifier import Verifier, VerifyOptions, combinations


def run(options: Namespace) -> ExitStatus:
    """Verify the locks, or the interpreter given with `--python`, and print the results."""
    with show_progress() as progress:
        if options.python:
            results = _verify_interpreter(options, progress)
        else:
            results = _verify_locks(options, progress)
    say(render_results(results, options.format))
    if options.output:
        output = options.directory / options.output
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(redact(render_results(results, "json")) + "\n", encoding="utf-8")
    return _exit_status(results, require_device=options.require_device)


def _exit_status(results: list[TargetResult], *, require_device: bool) -> ExitStatus:
    # In a grid, versions that do not resolve are an answer and not a fault.
    unresolved = [result for result in results if result.evidence is None]
    if any(result.status == "failed" for result in results):
        return ExitStatus.FINDING
    if unresolved and (not is_sweep(results) or len(unresolved) == len(results)):
        return ExitStatus.FINDING
    lacks_device = any(result.evidence not in ("device", None) for result in results)
    if (require_device and lacks_device) or any(result.unavailable for result in results):
        return ExitStatus.COULD_NOT_TELL
    return ExitStatus.OK


def _verifier(project: Project, options: Namespace, progress: Progress) -> Verifier:
    known_probes(project, options.probes)
    model = options.model
    if model and (options.directory / model).is_dir():
        model = str((options.directory / model).resolve())
    verify_options = VerifyOptions(
        tuple(options.probes),
        options.require_device,
        model,
        options.duration,
        options.timeout or DEFAULT_TIMEOUT,
    )
    return Verifier(Session(project.root, progress), project, verify_options)


def _verify_locks(options: Namespace, progress: Progress) -> list[TargetResult]:
    project = load_project(options.directory)
    verifier = _verifier(project, options, progress)
    tried = demands_from(options.tried, "--with", "requirement", project.root)
    files = read_project_files(project, progress)
    states = [state_to_verify(project, files, target) for target in project.select(options.targets)]
    results = []
    for state in states:
        for combination in combinations(tried):
            results.append(verifier.attempt(state, combination))
    return results


def _verify_interpreter(options: Namespace, progress: Progress) -> list[TargetResult]:
    if options.tried:
        raise InputError("--python probes an environment as it is, so it cannot go with --with")
    root = find_root(options.directory)
    configured = load_project(root) if options.targets else find_project(root)
    project = configured or Project(root, ())
    found = shutil.which(options.directory / options.python) or shutil.which(options.python)
    if found is None:
        raise InputError(f"--python {options.python}: there is no such program")
    # Not resolved: a virtual environment's interpreter is a symlink out of it.
    interpreter = inspect(Path(found).absolute())
    verifier = _verifier(project, options, progress)
    targets = (
        project.select(options.targets) if options.targets else [target_for(interpreter, project)]
    )
    files = read_project_files(project, progress)
    return [verifier.verify_interpreter(files, target, interpreter) for target in targets]
