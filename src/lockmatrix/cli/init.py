"""`lockmatrix init`: write a project's first configuration."""

import sys
from argparse import Namespace

from lockmatrix.adopt.init import init
from lockmatrix.cli.console import say, show_progress
from lockmatrix.errors import ExitStatus
from lockmatrix.formats.config import CONFIG_FILE, find_root
from lockmatrix.reports.markup import json_document
from lockmatrix.resolvers.session import Session


def run(options: Namespace) -> ExitStatus:
    """Write the configuration, or print it in a dry run, and print the notes on it."""
    root = find_root(options.directory)
    with show_progress() as progress:
        proposal = init(Session(root, progress), options.targets, dry_run=options.dry_run)
    notes = "\n".join(f"note: {note}" for note in proposal.notes)
    if options.format == "json":
        facts = {"targets": list(proposal.targets), "notes": proposal.notes}
        say(json_document({"config": proposal.text(), **facts, "written": not options.dry_run}))
    elif options.dry_run:
        say(proposal.text().rstrip())
        say(notes, sys.stderr)
    else:
        say(f"Wrote {CONFIG_FILE}, with the targets {', '.join(proposal.targets)}.")
        say(notes)
        if all(table.get("resolver") == "none" for table in proposal.targets.values()):
            say("Next: `lockmatrix check` checks the locks, which other tools go on writing.")
        else:
            say("Next: `lockmatrix lock --dry-run` shows what locking would change.")
    return ExitStatus.OK
