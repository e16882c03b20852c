"""Propose a project's first configuration."""

from collections.abc import Sequence

from lockmatrix.adopt.certainty import soften_offline
from lockmatrix.adopt.existing_locks import HOOKS_FILE, adopt, hook_commands
from lockmatrix.adopt.guesses import Candidate
from lockmatrix.adopt.infer import Tree, read_tree
from lockmatrix.adopt.names import target_names
from lockmatrix.adopt.new_project import add_targets, scaffold
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.formats.config import CONFIG_FILE, build_project
from lockmatrix.formats.pyproject import is_pyproject
from lockmatrix.formats.state import read_states
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project
from lockmatrix.resolvers.session import Session


def first_configuration(session: Session, only: list[str]) -> tuple[Proposal, Project]:
    """A configuration for the targets named in `only`, or all, and the project that it gives."""
    proposal = _propose(session)
    chosen = _project_of(session, proposal).select(only)
    proposal.targets = {target.name: proposal.targets[target.name] for target in chosen}
    return proposal, _project_of(session, proposal)


def _project_of(session: Session, proposal: Proposal) -> Project:
    text = proposal.text()
    return build_project(session.root, parse_toml(text, CONFIG_FILE), text, CONFIG_FILE)


def _propose(session: Session) -> Proposal:
    hooks = hook_commands(session.root)
    tree = read_tree(session.root, hooks)
    errors = _errors_in(tree)
    proposal = adopt(session, tree, errors)
    # A lock that does not say what it is of leaves the project's own inputs unserved.
    described = {*tree.scan.uv_locks, *hooks, *(f for f, each in tree.scan.locks.items() if each)}
    if not any(
        t["output"] in described and t.get("inputs", True) for t in proposal.targets.values()
    ):
        scaffold(session, tree, proposal)
    _keep_faulty_files(session, tree, proposal, errors)
    locks = {*tree.scan.locks, *tree.scan.uv_locks, *hooks}
    for skipped in dict.fromkeys(tree.skipped):
        if skipped.is_fault or skipped.file in locks or skipped.file.endswith(".lock"):
            proposal.notes.append(f"{skipped.file} is left out: {skipped.reason}")
        elif is_pyproject(skipped.file):
            proposal.notes.append(f"{skipped.file}: {skipped.reason}")
    if hooks:
        proposal.notes.append(f"replace the pip-compile hooks in {HOOKS_FILE} with lockmatrix's")
    return proposal


def _errors_in(tree: Tree) -> list[Finding]:
    """The errors that `check` finds while there is no configuration."""
    project = tree.project
    states = read_states(project, tree.files)
    found = audit(project, states, Need.FILES).made
    findings = soften_offline(found, project, tree.files, states)
    return [finding for finding in findings if finding.severity == "error"]


def _keep_faulty_files(
    session: Session, tree: Tree, proposal: Proposal, errors: Sequence[Finding]
) -> None:
    """Add a target for each file with an error that no target reads, so that it stays an error."""
    at_fault = {name for error in errors for name in error.targets}
    read = {file for table in proposal.targets.values() for file in table.get("inputs", ())}
    loose = [target for target in tree.loose if target.name in at_fault - read]
    names = target_names([target.name for target in loose], taken=proposal.targets)
    candidates = {}
    for name, target in zip(names, loose, strict=True):
        table = {"accelerator": target.accelerator, "python": target.platform.python}
        candidates[name] = Candidate({**table, "inputs": [target.name]})
        proposal.notes.append(f"{name}: `check` finds an error in {target.name}, so it is a target")
    add_targets(session, tree.files, proposal, candidates)
