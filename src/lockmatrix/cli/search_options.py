"""The options that `fix`, `refresh` and `bisect` share."""

from argparse import Namespace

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
    verifier = Verifier(open_session(project, progress), project, verify_options)
    verifier.prober.check_settings()
    return Trials(verifier, options.budget)
