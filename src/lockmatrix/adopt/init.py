"""Write a project's first configuration."""

from lockmatrix.adopt.existing_locks import adopt, hook_commands
from lockmatrix.adopt.new_project import scaffold
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.adopt.scan import scan_tree
from lockmatrix.errors import InputError
from lockmatrix.formats.config import CONFIG_FILE, build_project, find_project
from lockmatrix.formats.toml import parse_toml
from lockmatrix.resolvers.session import Session
from lockmatrix.system.transaction import read_files, write_files


def init(session: Session, only: list[str], *, dry_run: bool) -> Proposal:
    """Propose a configuration for the targets named in `only`, or all, and write it."""
    root = session.root
    files = read_files(root, [CONFIG_FILE], session.progress)
    if existing := find_project(root):
        raise InputError(
            f"{existing.config_file} already configures this project",
            hint="edit it, or remove it to start again",
        )
    proposal = adopt(root, scan_tree(root), hook_commands(root))
    if not proposal.targets:
        notes, proposal = proposal.notes, scaffold(session)
        proposal.notes[:0] = notes
    text = proposal.text()
    project = build_project(root, parse_toml(text, CONFIG_FILE), text, CONFIG_FILE)
    proposal.targets = {
        target.name: proposal.targets[target.name] for target in project.select(only)
    }
    if not dry_run:
        write_files(files, {CONFIG_FILE: proposal.text(), **proposal.files}, session.progress)
    return proposal
