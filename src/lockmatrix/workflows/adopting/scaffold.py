"""Propose the four usual targets for a project that has no locks."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.version import Version

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.config import DEFAULTS
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.text import read_text
from lockmatrix.model import Demand, window_of
from lockmatrix.project import Target
from lockmatrix.resolvers.session import Session
from lockmatrix.vendors import ACCELERATORS, KEY_PACKAGES, TORCH_FAMILY, public
from lockmatrix.workflows.adopting.infer import targets_of
from lockmatrix.workflows.adopting.proposal import Proposal
from lockmatrix.workflows.adopting.translate import has_static_dependencies

_TORCH_INDEXES = {"cpu": "cpu", "rocm": "rocm7.2", "xpu": "xpu"}


def scaffold(session: Session) -> Proposal:
    root = session.root
    proposal = Proposal({})
    inputs = {name: _input_for(root, name) for name in ACCELERATORS}
    taken = any((root / "requirements" / f"{name}.txt").exists() for name in ACCELERATORS)
    for name, file in inputs.items():
        proposal.targets[name] = {
            "python": _oldest_python(root),
            "inputs": [file or "requirements/common.in"],
            "output": f"requirements/{'locks/' * taken}{name}.txt",
        }
    if None in inputs.values():
        proposal.files["requirements/common.in"] = "# One requirement a line, as pip reads them.\n"
        proposal.notes.append("list the project's dependencies in requirements/common.in")
    names: set[str] = set()
    for target in targets_of(root, proposal.targets):
        demands = read_inputs(root, target, proposal.files).demands
        names.update(demand.name for demand in demands)
        if target.name in _TORCH_INDEXES and names & {*TORCH_FAMILY, "xgrammar"}:
            proposal.targets[target.name]["torch"] = _torch(session, target, demands)
    if any("torch" in table for table in proposal.targets.values()):
        proposal.notes.append("check each target's `torch` against the images that you ship")
    key_packages = list(KEY_PACKAGES) if "xgrammar" in names else []
    proposal.top = {"same-version": key_packages, "require-wheels": key_packages}
    proposal.top["cooldown"] = "7 days"
    return proposal


def _input_for(root: Path, name: str) -> str | None:
    own = [f"requirements/{name}.in", f"requirements/{name}.txt"]
    has_pyproject = (root / "pyproject.toml").is_file()
    static = (
        ["pyproject.toml"]
        if has_pyproject and has_static_dependencies(root, "pyproject.toml")
        else []
    )
    if static and "[project]" not in read_text(root, "pyproject.toml"):
        static = []
    shared = [
        "requirements.in",
        "requirements.txt",
        "requirements/common.in",
        "requirements/common.txt",
    ]
    return next((file for file in (*own, *static, *shared) if (root / file).is_file()), None)


def _oldest_python(root: Path) -> str:
    """The project's floor, unless that is older than our default."""
    text = read_text(root, "pyproject.toml") if (root / "pyproject.toml").is_file() else ""
    floor = re.search(r"requires-python\s*=.*?[>~=]=\s*(3\.\d+)", text)
    return str(max(Version(DEFAULTS["python"]), Version(floor[1] if floor else "0")))


def _torch(session: Session, target: Target, demands: tuple[Demand, ...]) -> dict[str, Any]:
    """Provided, at the version that the CUDA target will take, so that one index locks all."""
    wishes = [demand.unlabelled for demand in demands if demand.name == "torch"]
    versions = [wish.exact_version for wish in wishes if wish.exact_version]
    if not versions:
        catalog = session.catalog(target)
        with suppress(UnavailableError), session.progress("looking up torch's releases"):
            files = [file for file in catalog.all_artifacts("torch") if not file.yanked]
            versions = list(window_of(wishes).filter(f.version for f in files if catalog.fits(f)))
    provided = {"provided": str(public(max(versions)))} if versions else {}
    return {**provided, "index": _TORCH_INDEXES[target.name]}
