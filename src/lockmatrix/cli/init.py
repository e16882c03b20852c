"""`lockmatrix init`: write a project's first configuration, and its CI files."""

import sys
from argparse import Namespace

from lockmatrix.adopt.init import first_configuration
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.ci.workflows import Setup, plan_setup, write_wheels
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.config import CONFIG_FILE, find_project, find_root
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import Session
from lockmatrix.system.transaction import read_files, write_files


def run(options: Namespace) -> ExitStatus:
    """Write the files, or show them in a dry run, and print the notes on them."""
    root = find_root(options.directory)
    proposal, texts, setup = None, {}, Setup({}, {}, [], [])
    with show_progress() as progress:
        session, files = Session(root, progress), read_files(root, [CONFIG_FILE], progress)
        project = find_project(root)
        if project is None:
            proposal, project = first_configuration(session, options.targets)
            texts = {CONFIG_FILE: proposal.text(), **proposal.files}
        elif options.targets or not options.ci:
            raise InputError(
                f"{project.config_file} already configures this project",
                hint="edit it, or remove it to start again; `init --ci` with no `-t` adds CI files",
            )
        if options.ci:
            setup = plan_setup(session, project, files.with_planned(texts), options.ci)
        if not options.dry_run:
            write_files(files, texts | setup.texts, progress)
            write_wheels(root, setup.wheels)
    notes = [*(proposal.notes if proposal else ()), *setup.notes]
    if options.format == "json":
        document = {
            "config": proposal.text() if proposal else None,
            "targets": [target.name for target in project.targets],
            "files": [*texts, *setup.texts, *setup.wheels],
            "secrets": setup.secrets,
            "notes": notes,
            "written": not options.dry_run,
        }
        say(json_document(document))
    else:
        wheels = [file if data else f"{file} (removed)" for file, data in setup.wheels.items()]
        _show(options, proposal, [*setup.texts, *wheels], notes)
    return ExitStatus.OK


def _show(
    options: Namespace, proposal: Proposal | None, files: list[str], notes: list[str]
) -> None:
    """Say what was written. In a dry run, stdout has the configuration and nothing else."""
    stream = sys.stderr if options.dry_run else sys.stdout
    if proposal and options.dry_run:
        say(proposal.text().rstrip())
    elif proposal:
        say(f"Wrote {CONFIG_FILE}, with the targets {', '.join(proposal.targets)}.")
    if files:
        heading = "Would write for CI:" if options.dry_run else "Wrote for CI, to be committed:"
        say("\n  ".join([heading, *sorted(files)]), stream)
    elif options.ci:
        say("The CI files are up to date.", stream)
    say("\n".join(f"note: {note}" for note in notes), stream)
    if proposal and not options.dry_run:
        say(f"Next: {_next_step(proposal, options)}")


def _next_step(proposal: Proposal, options: Namespace) -> str:
    tables, root = proposal.targets.values(), find_root(options.directory)
    if all(table.get("resolver") == "none" for table in tables):
        return "`lockmatrix check` checks the locks, which other tools go on writing."
    if any((root / table["output"]).exists() for table in tables):
        return "`lockmatrix lock --dry-run` shows what locking would change."
    return "`lockmatrix lock` writes the locks, and `lockmatrix fix` moves pins until they pass."
