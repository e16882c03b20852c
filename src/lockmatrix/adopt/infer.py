"""The project that a tree's files describe, when it has no configuration."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from lockmatrix.adopt.guesses import Candidate, settle_accelerator, settle_system
from lockmatrix.adopt.lock_inputs import includes_another
from lockmatrix.adopt.names import accelerator_in, is_named_for_accelerator, target_names
from lockmatrix.adopt.scan import SHARED_FILES, Scan, inside, scan_tree
from lockmatrix.adopt.translate import translate
from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.errors import InputError
from lockmatrix.formats.cargo import crates_in
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.config import DEFAULTS
from lockmatrix.formats.inputs import read_inputs, read_runtime
from lockmatrix.formats.lock_format import format_named, format_of
from lockmatrix.formats.pyproject import AbsentError
from lockmatrix.formats.state import read_lock, read_state
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Crate, Guess, Project, Skipped, Target
from lockmatrix.model.vendors import is_torch_index_for
from lockmatrix.system.files import Files


@dataclass
class Tree:
    """What was made of a tree's files."""

    files: Files
    scan: Scan
    #: By target name.
    candidates: dict[str, Candidate] = field(default_factory=dict)
    #: The requirement files that nobody locks, and that no other file includes.
    loose: list[Target] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def locked(self) -> list[Target]:
        """A target for each lock, or each view of one."""
        return [each.target(self.files.root, name) for name, each in self.candidates.items()]

    @property
    def project(self) -> Project:
        """All of it as a project, which holds xgrammar to one version."""
        locked = self.locked
        return Project(
            self.files.root,
            (*locked, *self.loose),
            same_version=("xgrammar",),
            crates=tuple(_tracking_crates(self, locked)),
            skipped=tuple(dict.fromkeys(self.skipped)),
        )

    def add(self, by_path: Mapping[str, Candidate]) -> None:
        """Name the candidates after their paths, and add them."""
        names = target_names(list(by_path), taken=self.candidates)
        self.candidates.update(zip(names, by_path.values(), strict=True))


def infer_project(root: Path) -> Project:
    """Make a project from a tree's locks and requirement files, or raise InputError."""
    project = read_tree(root).project
    if not project.targets:
        reasons = "".join(f"\n  skipped {each.file}: {each.reason}" for each in project.skipped)
        raise InputError(
            f"{root} has no configuration, and no lock or requirement file was read{reasons}",
            hint="run `lockmatrix init` to start from pyproject.toml",
        )
    return project


def read_tree(root: Path, hooks: Mapping[str, CompileCommand] = {}) -> Tree:
    """Find a tree's locks and work out a target for each. `hooks` describe locks, by path."""
    files = Files(root)
    scan = scan_tree(files)
    tree = Tree(files, scan, skipped=list(scan.skipped))
    commands = dict(scan.locks)
    # A hook is what would run next, so it wins; only a header knows pip-compile's Python.
    for output, hook in hooks.items():
        python = (scan.locks.get(output) or hook).last("python-version")
        commands[output] = hook.over({"python-version": python})
    # Those that are surest to be the project's own come first, and get the short names.
    compiled = {file: each for file, each in commands.items() if each and not each.is_export}
    tree.add(_candidates(tree, compiled))
    for file in scan.uv_locks:
        _add_views(tree, file)
    tree.add(_candidates(tree, {file: commands[file] for file in commands if file not in compiled}))
    _add_requirement_files(tree)
    return tree


def _add_views(tree: Tree, file: str) -> None:
    from lockmatrix.adopt.views import Views  # other projects need not load it

    try:
        views = Views(tree.files, file)
        tree.add(views.candidates())
        tree.skipped += views.skipped
    except InputError as error:
        tree.skipped.append(Skipped(file, str(error), is_fault=True))


def _candidates(tree: Tree, commands: Mapping[str, CompileCommand | None]) -> dict[str, Candidate]:
    """A candidate for each lock that can be read, by path. The others are noted as skipped."""
    found: dict[str, Candidate] = {}
    for file, command in commands.items():
        try:
            if includes_another(tree.files.text(inside(tree.files.root, "", file)) or ""):
                tree.skipped.append(Skipped(file, "it is not whole, but includes another lock"))
            else:
                found |= {
                    path: _candidate(tree, file, command, keys)
                    for path, keys in _parts_of(tree.files, file).items()
                }
        except InputError as error:
            tree.skipped.append(Skipped(file, str(error), is_fault=file in tree.scan.locks))
    return found


def _parts_of(files: Files, file: str) -> dict[str, dict[str, Any]]:
    """The keys of each target in a lock. A whole project's has one for each accelerator's extra."""
    parts = format_named(file).projects_parts(files, file)
    if parts is None:
        return {file: {}}
    pyproject, extras = parts
    return {
        posixpath.join(posixpath.dirname(file), extra): {"inputs": [pyproject], "extras": [extra]}
        for extra in filter(is_named_for_accelerator, extras)
    } or {file: {"inputs": [pyproject]}}


def _candidate(
    tree: Tree, file: str, command: CompileCommand | None, keys: Mapping[str, Any]
) -> Candidate:
    files = tree.files
    candidate = translate(files, file, command)
    if not format_named(file).is_writable:
        candidate.table |= keys
        candidate.obstacle, candidate.is_universal = "it is in that tool's own format", True
    if command is None:
        candidate.obstacle = candidate.obstacle or "no header says how it was made"
    if not _has_readable_inputs(tree, candidate):
        candidate.drop_inputs()
    lock = settle_system(files, candidate, _python_stated_in(files, file))
    assert candidate.command is not None
    backend = candidate.command.last("torch-backend") or ""
    settle_accelerator(candidate, lock, *keys.get("extras", ()), file, backend)
    if is_torch_index_for(backend, candidate.table["accelerator"]):
        candidate.table["torch"] = {"index": backend}
    elif backend:
        candidate.notes.append(f"`--torch-backend {backend}` does not carry over")
    is_told = candidate.command.inputs and "default-index" not in candidate.command.options
    if not is_told and "--index-url" not in dict(lock.options):
        candidate.guesses.append(Guess("index", "your own", "the lock does not name its index"))
    return candidate


def _python_stated_in(files: Files, file: str) -> SpecifierSet | None:
    """The Pythons that a lock is for, if it says."""
    try:
        return format_named(file).requires_python(files.text(file) or "", file)
    except (KeyError, TypeError, ValueError):
        return None  # reading the lock reports any fault


def _has_readable_inputs(tree: Tree, candidate: Candidate) -> bool:
    """Whether the candidate's inputs can be read. If not, that is noted, as its obstacle too."""
    try:
        target = candidate.target(tree.files.root)
        read_inputs(tree.files, target)
        read_runtime(tree.files, target)
    except InputError as error:
        candidate.obstacle = str(error)
        is_fault = not isinstance(error, AbsentError)
        file = next(iter(candidate.table["inputs"]), candidate.table["output"])
        tree.skipped.append(Skipped(file, str(error), is_fault))
        return False
    return True


def _add_requirement_files(tree: Tree) -> None:
    """Add the files that people wrote: as locks if they are fully pinned, and else as inputs."""
    files, locked = tree.files, tree.locked
    default = Platform.parse(DEFAULTS["platform"], DEFAULTS["python"])
    platform = locked[0].platform if locked else default
    read_for_locks = {target.output for target in locked}
    compiled = [target for target in locked if not format_of(target).is_uv_project]
    for target in compiled:
        read_for_locks |= read_inputs(files, target).files | read_runtime(files, target).files
    loose = []
    included: set[str] = set()
    for file in tree.scan.requirement_files:
        target = Target(file, accelerator_in(file) or "cpu", platform, (file,), None)
        try:
            included |= read_inputs(files, target).files - {file}
        except InputError as error:
            tree.skipped.append(Skipped(file, str(error)))
        else:
            loose.append(target)
    # A pinned file that another includes is a part of it, unless it is for an accelerator.
    pinned = [file for file in tree.scan.pinned if file not in read_for_locks]
    pinned = [file for file in pinned if file not in included or accelerator_in(file)]
    found = _candidates(tree, dict.fromkeys(pinned))
    shared = _shared_requirements(files, loose, pinned)
    tree.add({file: each for file, each in found.items() if not _is_addition(files, each, shared)})

    covered = {target.output for target in tree.locked}
    for target in (*compiled, *loose):
        requirements = read_inputs(files, target).requirements
        covered.update(demand.file for demand in requirements if demand.file != target.name)
    tree.loose = [target for target in loose if target.name not in covered]
    used = covered | read_for_locks | included
    tree.skipped = [s for s in tree.skipped if s.file not in used or s not in tree.scan.skipped]


def _shared_requirements(files: Files, loose: list[Target], pinned: list[str]) -> set[str]:
    """The packages that the project asks for on every accelerator, where it does not pin them."""
    plain = [each for each in loose if each.name in SHARED_FILES and each.name not in pinned]
    with suppress(InputError):
        for target in (*plain, *(replace(each, inputs=("pyproject.toml",)) for each in loose[:1])):
            if names := {each.name for each in read_inputs(files, target).requirements}:
                return names
    return set()


def _is_addition(files: Files, candidate: Candidate, shared: set[str]) -> bool:
    """Whether a pinned file lacks most of those, and so is an input that goes on top of them.

    One that has an error, or a version to hold against the other locks, stays a lock.
    """
    target = candidate.target(files.root)
    state = read_state(files, target)
    names = state.lock.by_name.keys()
    if (
        target.output in SHARED_FILES
        or 2 * len(shared & names) >= len(shared)
        or "xgrammar" in names
    ):
        return False
    return not audit(Project(files.root, (target,)), [state], Need.PINS | Need.TEXT).errors


def _tracking_crates(tree: Tree, locked: list[Target]) -> Iterator[Crate]:
    """Crates whose version names a locked package's release: `0.3.0+xgrammar.0.2.7`."""
    for lockfile in tree.scan.cargo_locks:
        try:
            crates = crates_in(tree.files.text(lockfile) or "", lockfile)
        except InputError:
            continue  # nobody has said that this file matters
        for name, version in crates:
            tracks = re.search(r"\+([a-z][\w-]*)\.\d+\.\d+\.\d+", version)
            if tracks and any(_has_pin(tree.files, target, tracks[1]) for target in locked):
                yield Crate(lockfile, name, tracks[1])


def _has_pin(files: Files, target: Target, name: str) -> bool:
    # Most such crates name a C library, and looking for the word spares reading every lock.
    if name not in (files.text(target.output or "") or ""):
        return False
    lock = read_lock(files, target)
    return lock is not None and name in lock.by_name
