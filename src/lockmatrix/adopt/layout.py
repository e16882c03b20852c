"""The targets that a project with no locks gives signs of, and the inputs of each."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lockmatrix.adopt.guesses import Candidate, likely_python, requires_python_around
from lockmatrix.adopt.infer import Tree
from lockmatrix.adopt.lock_inputs import includes_another
from lockmatrix.adopt.names import accelerator_in, is_named_for_accelerator
from lockmatrix.adopt.scan import SHARED_FILES
from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.pyproject import Pyproject, is_pyproject
from lockmatrix.model.project import Skipped
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import (
    ACCELERATORS,
    TORCH_FAMILY,
    accelerator_of,
    index_name,
    vendor_of,
)

_FILLERS = re.compile(r"requirements?|pyproject")
#: A part of the project for an accelerator, and not the project itself on it.
_ON_THE_SIDE = re.compile(r"\b(tests?|dev|docs?|lint|build|ci|constraints?)\b")


class Layout:
    """Reads the project's extras, groups and files for what they say about accelerators."""

    def __init__(self, tree: Tree, locks: Iterable[str]) -> None:
        self._tree = tree
        self._files = tree.files
        self._locks = set(locks)
        requires = requires_python_around(tree.files, "pyproject.toml")
        self._python = likely_python(tree.files, "pyproject.toml", requires)[0]
        #: The inputs that are for no accelerator in particular. Empty if there are none.
        self.shared = self._shared_inputs()
        #: Whether some accelerator's file stands in place of those.
        self._has_alternative = False

    def candidate(self, accelerator: str, inputs: list[str], **keys: Any) -> Candidate:
        """A target that has no lock yet."""
        table = {"accelerator": accelerator, "python": self._python, "inputs": inputs}
        return Candidate(table | keys)

    def signs(self) -> dict[str, Candidate]:
        """By name, a target for each accelerator or toolkit that something is named for.

        A name such as `onnx-cuda` counts only if no plainer one is there for its accelerator.
        """
        found: dict[str, Candidate] = {}
        named = [*self._variants(), *self._lists("pyproject.toml"), *self._requirement_files()]
        for label, candidate in named:
            if re.fullmatch(r"[a-z]+[\d.-]*", label):
                found.setdefault(label, candidate)
        for file in self._variant_files():
            named += self._lists(file) if not accelerator_in(file) else ()
        for label, candidate in named:
            accelerator = candidate.table["accelerator"]
            if accelerator not in _accelerators(found) and not _ON_THE_SIDE.search(label):
                found[accelerator] = candidate
        own = self._accelerator_of_shared()
        if own and own not in _accelerators(found):
            found[own] = self.candidate(own, self.shared)
        return dict(sorted(found.items(), key=lambda item: _place(item[1])))

    def _shared_inputs(self) -> list[str]:
        """pyproject.toml or the files that it names, or else the usual requirement file."""
        project = Pyproject(self._files, "pyproject.toml")
        declared = _inputs_of(project, project.dependencies) if project.table("project") else []
        # A pyproject.toml with no dependencies may be there for its tools alone.
        choices = [
            declared if project.dependencies else [],
            *([f] for f in SHARED_FILES),
            declared,
        ]
        for files in choices:
            if files and all(self._files.exists(f) and f not in self._locks for f in files):
                return files
        return []

    def _variant_files(self) -> list[str]:
        names = sorted(path.name for path in self._files.root.glob("*pyproject*.toml"))
        return [name for name in names if name != "pyproject.toml" and is_pyproject(name)]

    def _variants(self) -> Iterator[tuple[str, Candidate]]:
        """Files such as pyproject_cpu.toml."""
        for file in self._variant_files():
            if accelerator := accelerator_in(file):
                self._has_alternative = True
                yield _label_of(file), self.candidate(accelerator, [file])

    def _lists(self, file: str) -> Iterator[tuple[str, Candidate]]:
        """Extras and groups such as `rocm`, each on top of the project's dependencies."""
        project = Pyproject(self._files, file)
        base = _inputs_of(project, project.dependencies)
        for extra, entries in project.extras.items():
            if (accelerator := accelerator_in(extra)) and is_named_for_accelerator(extra):
                inputs = list(
                    dict.fromkeys([*(base or self.shared), *_inputs_of(project, entries)])
                )
                keys = {"extras": [extra]} if file in inputs else {}
                yield extra, self.candidate(accelerator, inputs, **keys)
        for group in project.groups:
            accelerator = accelerator_in(group)
            if accelerator and is_named_for_accelerator(group) and project.dependencies is not None:
                yield group, self.candidate(accelerator, [file], groups=[group])

    def _requirement_files(self) -> Iterator[tuple[str, Candidate]]:
        """Files such as requirements-rocm.txt and requirements/rocm.in."""
        files = [file for file in self._tree.scan.requirement_files if file not in self._locks]
        for file in sorted(files, key=lambda each: not each.endswith(".in")):
            accelerator = accelerator_in(posixpath.basename(file))
            if accelerator and posixpath.dirname(file) in ("", "requirements"):
                inputs = [file] if self._stands_alone(file) else [*self.shared, file]
                yield _label_of(file), self.candidate(accelerator, inputs)

    def _stands_alone(self, file: str) -> bool:
        """Whether an accelerator's file is whole, and not an addition to the shared inputs."""
        if includes_another(self._files.text(file) or ""):
            return True
        shared = {demand.name for demand in self._requirements(self.shared)}
        repeated = shared & {demand.name for demand in self._requirements([file])}
        is_alternative = bool(shared) and 2 * len(repeated) >= len(shared)
        self._has_alternative = self._has_alternative or is_alternative
        return is_alternative

    def _requirements(self, inputs: list[str]) -> list[Demand]:
        if not inputs:
            return []
        try:
            target = self.candidate("cpu", inputs).target(self._files.root)
            return read_inputs(self._files, target).requirements
        except InputError as error:
            self._tree.skipped.append(Skipped(inputs[0], str(error)))
            return []

    def _accelerator_of_shared(self) -> str | None:
        """The accelerator that the shared inputs are for by themselves, if they show one."""
        demands = self._requirements(self.shared)
        for demand in demands:
            if demand.name == "torch" and (named := accelerator_of(toolkit_named_by(demand))):
                return named
        if vendor := next(filter(None, (vendor_of(demand.name) for demand in demands)), None):
            return vendor
        if not self._has_alternative:
            return None
        # The default index's torch is CUDA's.
        return "cuda" if any(demand.name in TORCH_FAMILY for demand in demands) else "cpu"


def toolkit_named_by(demand: Demand) -> str:
    """The build that a line asks for, by its label or its index: `cu128`. Empty if none."""
    version = demand.exact_version
    return (version and version.local) or index_name(demand.index or "")


def _inputs_of(project: Pyproject, entries: Any) -> list[str]:
    """The files that hold one of a project's lists. Empty if only a build could tell."""
    if isinstance(entries, dict):
        return [posixpath.normpath(file) for file in project.files_in(entries)]
    return [] if entries is None else [project.file]


def _label_of(file: str) -> str:
    stem = posixpath.splitext(posixpath.basename(file))[0].lower()
    return "-".join(re.findall(r"[a-z0-9]+(?:\.\d+)*", _FILLERS.sub("", stem)))


def _accelerators(candidates: dict[str, Candidate]) -> set[str]:
    return {candidate.table["accelerator"] for candidate in candidates.values()}


def _place(candidate: Candidate) -> int:
    return ACCELERATORS.index(candidate.table["accelerator"])
