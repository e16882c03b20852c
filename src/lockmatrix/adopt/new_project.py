"""Propose the four usual targets for a project that has no locks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from lockmatrix.adopt.infer import oldest_python, targets_of
from lockmatrix.adopt.lock_inputs import has_static_dependencies
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.errors import UnavailableError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import ACCELERATORS, KEY_PACKAGES, TORCH_FAMILY, public
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.files import Files, read_text

_TORCH_INDEXES = {"cpu": "cpu", "rocm": "rocm7.2", "xpu": "xpu"}


def scaffold(session: Session) -> Proposal:
    """Propose a target for each accelerator, with the inputs that the project already has."""
    root = session.root
    proposal = Proposal({})
    inputs = {name: _inputs_for(root, name) for name in ACCELERATORS}
    taken = any((root / "requirements" / f"{name}.txt").exists() for name in ACCELERATORS)
    lock_folder = "requirements/locks" if taken else "requirements"
    for name, files in inputs.items():
        proposal.targets[name] = {
            "python": oldest_python(root),
            "inputs": files or ["requirements/common.in"],
            "output": f"{lock_folder}/{name}.txt",
        }
    if not all(inputs.values()):
        proposal.files["requirements/common.in"] = "# One requirement a line, as pip reads them.\n"
        proposal.notes.append("list the project's dependencies in requirements/common.in")
    names: set[str] = set()
    for target in targets_of(root, proposal.targets):
        demands = read_inputs(Files(root).with_planned(proposal.files), target).demands
        with session.progress(f"finding out whether {target.name} needs torch"):
            versions = _foreseen(session, target, demands)
        names.update(versions)
        if target.name in _TORCH_INDEXES and versions.keys() & {*TORCH_FAMILY, "xgrammar"}:
            # Provided, at the version that the default index gives, so that it alone locks all.
            torch = {}
            if version := versions.get("torch"):
                torch["provided"] = str(public(version))
            torch["index"] = _TORCH_INDEXES[target.name]
            proposal.targets[target.name]["torch"] = torch
    if any("torch" in table for table in proposal.targets.values()):
        proposal.notes.append("check each target's `torch` against the images that you ship")
    key_packages = list(KEY_PACKAGES) if "xgrammar" in names else []
    proposal.top = {"same-version": key_packages, "require-wheels": key_packages}
    proposal.top["cooldown"] = "7 days"
    return proposal


def _inputs_for(root: Path, name: str) -> list[str]:
    """The first of the usual inputs that exists: the target's own, declared, then shared."""
    own = [f"requirements/{name}.in", f"requirements/{name}.txt"]
    shared = ["requirements.in", "requirements.txt"]
    shared += ["requirements/common.in", "requirements/common.txt"]
    choices = [*([file] for file in own), _declared_inputs(root), *([file] for file in shared)]
    for files in choices:
        if files and all((root / file).is_file() for file in files):
            return files
    return []


def _declared_inputs(root: Path) -> list[str]:
    """pyproject.toml, or the files in which it tells setuptools to find the dependencies."""
    if not (root / "pyproject.toml").is_file():
        return []
    if has_static_dependencies(root, "pyproject.toml"):
        return ["pyproject.toml"]
    with suppress(KeyError, TypeError):
        tools = parse_toml(read_text(root, "pyproject.toml"), "pyproject.toml")["tool"]
        files = tools["setuptools"]["dynamic"]["dependencies"]["file"]
        return [files] if isinstance(files, str) else list(files)
    return []


def _foreseen(
    session: Session, target: Target, demands: tuple[Demand, ...]
) -> dict[str, Version | None]:
    """The versions that the default index would give, or failing that those in the inputs."""
    said = {demand.name: demand.exact_version for demand in demands if demand.role == "requirement"}
    released = tuple(demand.unlabelled for demand in demands if not demand.source)
    # Targets with the same inputs pose the same problem, which is resolved once.
    problem = Problem(replace(target, name="cuda", accelerator="cuda", output=None), released)
    if said:
        with suppress(ResolutionError, UnavailableError):
            return said | {pin.name: pin.version for pin in session.resolve(problem).pins}
    return said
