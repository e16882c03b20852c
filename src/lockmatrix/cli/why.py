"""`lockmatrix why`: show who needs a package, and what keeps it from a newer release."""

from argparse import Namespace

from packaging.utils import canonicalize_name

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.cli.console import say, show_progress
from lockmatrix.diagnose.why import why
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.cargo import read_crates
from lockmatrix.reports.explanations import render_why
from lockmatrix.resolvers.session import open_session


def run(options: Namespace) -> ExitStatus:
    """Print each target's explanation of the package."""
    project = load_or_infer(options.directory)
    targets, name = project.select(options.targets), canonicalize_name(options.package)
    with show_progress() as progress:
        explanations = why(open_session(project, progress), project, targets, name)
    crates = [crate for crate in read_crates(project) if crate.tracks == name]
    say(render_why(name, explanations, crates, options.format))
    return ExitStatus.OK
