"""Propose targets for a project whose accelerators have no locks yet."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockmatrix.adopt.guesses import Candidate
from lockmatrix.adopt.indexes import add_torch_packages, carry_machine_indexes, carry_sources
from lockmatrix.adopt.infer import Tree
from lockmatrix.adopt.layout import Layout, toolkit_named_by
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target, TorchSource
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.model.vendors import (
    ACCELERATORS,
    KEY_PACKAGES,
    TORCH_FAMILY,
    comes_with_torch,
    is_torch_index_for,
    public,
    pytorch_index_in,
)
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.stack.gpu_facts import FIRST_INDEXES
from lockmatrix.system.files import Files

_FIRST_INPUT = "requirements/common.in"


def scaffold(session: Session, tree: Tree, proposal: Proposal) -> None:
    """Add the targets that the project gives signs of. With no sign and no lock, the usual four."""
    layout = Layout(tree, [table["output"] for table in proposal.targets.values()])
    signs = {name: each for name, each in layout.signs().items() if name not in proposal.targets}
    if not signs and not proposal.targets:
        inputs = layout.shared or [_FIRST_INPUT]
        signs = {name: layout.candidate(name, inputs) for name in ACCELERATORS}
        if not layout.shared:
            if not tree.files.exists(_FIRST_INPUT):
                proposal.files[_FIRST_INPUT] = "# One requirement a line, as pip reads them.\n"
            proposal.notes.append(f"list the project's dependencies in {_FIRST_INPUT}")
    if signs:
        names = add_targets(session, tree.files.with_planned(proposal.files), proposal, signs)
        key_packages = [name for name in KEY_PACKAGES if name in names and "xgrammar" in names]
        same_version = dict.fromkeys([*proposal.top["same-version"], *key_packages])
        proposal.top |= {"same-version": list(same_version), "require-wheels": key_packages}
        proposal.top["cooldown"] = "7 days"


def add_targets(
    session: Session, files: Files, proposal: Proposal, candidates: Mapping[str, Candidate]
) -> set[str]:
    """Give each candidate a lock to write and a torch, and add it. Gives the packages they need."""
    is_taken = any(files.exists(f"requirements/{name}.txt") for name in candidates)
    folder = "requirements/locks" if is_taken else "requirements"
    needed: set[str] = set()
    for name, candidate in candidates.items():
        table = proposal.targets[name] = candidate.table
        table["output"] = f"{folder}/{name}.txt"
        inputs = read_inputs(files, candidate.target(files.root, name))
        carry_sources(session, candidate, inputs)
        names = [
            Pin(each.name, None, each.source, index=each.index) for each in inputs.requirements
        ]
        carry_machine_indexes(session, files, candidate, names)
        with session.progress("finding out whether the project needs torch"):
            target = candidate.configured(files.root, name)
            versions = _foreseen(session, target, read_inputs(files, target))
        needed.update(versions)
        if "torch" not in table and versions.keys() & {*TORCH_FAMILY, "xgrammar"}:
            _choose_torch(candidate, name, inputs.requirements, versions.get("torch"))
        proposal.notes += [f"{name}: {note}" for note in candidate.notes]
    torches = [each.table["torch"] for each in candidates.values() if "torch" in each.table]
    if torches:
        proposal.notes.append("check each target's `torch` against the images that you ship")
    if any("provided" in torch for torch in torches):
        proposal.notes.append(
            "a `provided` torch stays out of the lock: your image or `lockmatrix sync` supplies "
            "it. To lock it too, delete `provided`"
        )
    return needed


def _choose_torch(
    candidate: Candidate, name: str, requirements: list[Demand], version: Version | None
) -> None:
    """Take torch from the index that a label or the name states, or else have it provided."""
    table = candidate.table
    stated = [toolkit_named_by(each) for each in requirements if each.name == "torch"]
    if name not in ACCELERATORS:
        stated.append(name)
    for index in stated:
        if is_torch_index_for(index, table["accelerator"]):
            table["torch"] = {"index": index}
            add_torch_packages(
                table, (d.name for d in requirements if toolkit_named_by(d) == index)
            )
            return
    if table["accelerator"] in FIRST_INDEXES:
        # At the version that the default index gives, so that it alone locks all.
        provided = {"provided": str(public(version))} if version else {}
        table["torch"] = {**provided, "index": FIRST_INDEXES[table["accelerator"]]}


def _foreseen(session: Session, target: Target, inputs: Inputs) -> dict[str, Version | None]:
    """The versions that the default index would give, or failing that those in the inputs."""
    said = {demand.name: demand.exact_version for demand in inputs.requirements}
    released = tuple(
        replace(each.unlabelled, index=None) if comes_with_torch(each.name) else each.unlabelled
        for each in inputs.demands
        if not each.source
    )
    # PyTorch's indexes are for one target each, and `init` does without them.
    options = tuple(each for each in inputs.options if pytorch_index_in(each[1]) is None)
    # Targets with the same inputs pose the same problem, which is resolved once.
    plain = replace(target, name="cuda", accelerator="cuda", output=None, torch=TorchSource())
    problem = Problem(plain, released, options)
    if said:
        with suppress(ResolutionError, UnavailableError, InputError):
            return said | {pin.name: pin.version for pin in session.resolve(problem).pins}
    return said
