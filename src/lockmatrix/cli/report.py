"""`lockmatrix report`: merge the results of `verify` into the compatibility matrix."""

from argparse import Namespace

from lockmatrix.ci.merge import build_report
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import find_project, find_root
from lockmatrix.formats.results import read_results
from lockmatrix.formats.state import read_project_files
from lockmatrix.model.project import Project
from lockmatrix.model.results import verdict
from lockmatrix.reports.compatibility import (
    render_github,
    render_json,
    render_markdown,
    render_text,
)
from lockmatrix.reports.compatibility_html import render_page
from lockmatrix.reports.compatibility_junit import render_junit
from lockmatrix.resolvers.session import open_session
from lockmatrix.system.files import Files
from lockmatrix.system.progress import silent

_RENDERERS = {
    "text": render_text,
    "json": render_json,
    "markdown": render_markdown,
    "github": render_github,
    "html": render_page,
    "junit": render_junit,
}


def run(options: Namespace) -> ExitStatus:
    """Print the matrix. Only a failure that the baseline lacks is a finding."""
    root = find_root(options.directory)
    project = find_project(root)
    open_session(project or Project(root, ()), silent)  # a result may hold one of their secrets
    results, known = read_results(options.directory, options.results)
    baseline, _ = read_results(options.directory, options.baseline)
    with show_progress() as progress:
        files = read_project_files(project, progress) if project else Files(root)
    report = build_report(
        project,
        files,
        options.targets,
        results,
        [*baseline, *known],
        default_runners=options.default_runners,
    )
    say(_RENDERERS[options.format](report))
    return verdict(statuses=report.statuses)
