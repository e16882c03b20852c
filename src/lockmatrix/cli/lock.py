"""`lockmatrix lock`: regenerate the locks together."""

import sys
from argparse import Namespace
from dataclasses import replace

from lockmatrix.cli.arguments import demands_from
from lockmatrix.cli.console import hint_at_fix, say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import load_project
from lockmatrix.locking.lock import lock
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.results import verdict
from lockmatrix.reports.findings import from_checkout
from lockmatrix.reports.plan import render_plan
from lockmatrix.resolvers.session import Session


def run(options: Namespace) -> ExitStatus:
    """Lock the targets and print the plan, and name any `-P` package that did not move."""
    project = load_project(options.directory)
    targets = project.select(options.targets)
    packages = demands_from(options.packages, "-P", "constraint", project.root)
    lock_options = LockOptions(options.upgrade, packages, options.align, options.resolve_only)
    with show_progress() as progress:
        session = Session(project.root, progress, project.pass_env)
        plan = lock(session, project, targets, lock_options, dry_run=options.dry_run)
    if options.format == "github":
        plan = replace(plan, findings=from_checkout(plan.findings, project.root))
    say(render_plan(plan, options.format, dry_run=options.dry_run))
    if options.resolve_only and not plan.is_blocked:
        say("The locks are unproved: `--resolve-only` read no wheel.", sys.stderr)
    elif plan.is_blocked and verdict(plan.findings) == ExitStatus.COULD_NOT_TELL:
        say("The proof is incomplete. `--resolve-only` writes the locks without it.", sys.stderr)
    unmoved = {demand.name for demand in packages} - {change.package for change in plan.changes}
    for name in [] if plan.is_blocked else sorted(unmoved):
        say(f"`{name}` did not move; `lockmatrix why {name}` shows what binds it", sys.stderr)
    hint_at_fix(plan.findings)
    return verdict(plan.findings)
