"""The options that the verbs which run probes share."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from lockmatrix.adopt.unconfigured import as_verifiable, without_guessed_errors
from lockmatrix.errors import InputError
from lockmatrix.model.project import Project
from lockmatrix.resolvers.session import open_session
from lockmatrix.system.progress import Progress
from lockmatrix.upgrade.trials import Trials
from lockmatrix.verify.options import DEFAULT_TIMEOUT, VerifyOptions
from lockmatrix.verify.verifier import Verifier


def trials_from(
    options: Namespace, project: Project, progress: Progress, *, require_device: bool = False
) -> Trials:
    """Build the trials that `--probe`, `--timeout` and `--budget` ask for."""
    if options.budget is not None and options.budget < 0:
        raise InputError(f"--budget is a number of probe runs, so it cannot be {options.budget}")
    verify_options = VerifyOptions(
        tuple(options.probes),
        require_device,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        keep_tags=True,
    )
    return Trials(open_verifier(project, options, verify_options, progress), options.budget)


def open_verifier(
    project: Project, options: Namespace, verify_options: VerifyOptions, progress: Progress
) -> Verifier:
    """A verifier for the project; or for what can be made of its locks, if it is not configured."""
    verifier = Verifier(open_session(project, progress), project, verify_options)
    verifier.prober.check_settings()
    if project.config_file or options.python:
        return verifier
    project = as_verifiable(verifier.session, project, options.targets)
    return replace(verifier, project=project, soften=partial(without_guessed_errors, project))
