"""The options that `refresh` and `bisect` share."""

from argparse import Namespace

from lockmatrix.errors import InputError
from lockmatrix.progress import Progress
from lockmatrix.project import Project
from lockmatrix.resolvers.session import Session
from lockmatrix.running.probes import DEFAULT_TIMEOUT, known_probes
from lockmatrix.workflows.refreshing.trials import Trials
from lockmatrix.workflows.verify import Verifier, VerifyOptions


def trials_from(options: Namespace, project: Project, progress: Progress) -> Trials:
    if options.budget < 0:
        raise InputError(f"--budget is a number of probe runs, so it cannot be {options.budget}")
    known_probes(project, options.probes)
    wishes = VerifyOptions(tuple(options.probes), timeout=options.timeout or DEFAULT_TIMEOUT)
    return Trials(Verifier(Session(project.root, progress), project, wishes), options.budget)
