"""Gather what a target's input files ask for, following `-r` and `-c`."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.lock_header import has_header
from lockmatrix.formats.pyproject import AbsentError, Pyproject, is_pyproject
from lockmatrix.formats.requirements import Line, parse_lines
from lockmatrix.formats.uv_config import index_options, omits_met_constraints
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs, Role
from lockmatrix.model.scope import scope_of
from lockmatrix.model.sources import LocalPath, parse_source
from lockmatrix.system.files import Files, relative_to
from lockmatrix.system.redaction import without_credentials

MAX_INCLUDE_DEPTH = 32

INCLUDES = ("--requirement", "--constraint")
_IGNORED_OPTIONS = (
    "--require-hashes",
    "--no-require-hashes",
    "--use-feature",
    "--hash",
    "--prefer-binary",
)


def read_inputs(files: Files, target: Target) -> Inputs:
    """Read a target's inputs, constraints and overrides."""
    if target.is_view:
        return _read_uv_project(files, target)
    reader = _Reader(files, target)
    reader.options.update(dict.fromkeys(("--extra-index-url", u) for u in target.extra_indexes))
    reader.read_all(target.inputs, "requirement")
    reader.read_all(target.constraints, "constraint")
    reader.read_all(target.overrides, "override")
    return reader.inputs()


def _read_uv_project(files: Files, target: Target) -> Inputs:
    """Read what a view of a uv.lock asks for: its projects' lists, and uv's own settings."""
    top = posixpath.join(target.lock_folder, "pyproject.toml")
    reader = _Reader(files, target, skips_dynamic=True)
    reader.options.update(dict.fromkeys(index_options(files.root, target.lock_folder)))
    wanted = list(target.inputs)
    if files.exists(top):
        reader.read(top, "constraint", ())
        reader.read(top, "override", ())
        root = Pyproject(files, top)
        root.require_support_of(target)
        if wanted == [top] and not root.table("project"):
            wanted += root.members
    # The lock can speak for a project that is not there, such as a submodule.
    has_lock = files.exists(target.output or "")
    projects = [Pyproject(files, file) for file in wanted if files.exists(file) or not has_lock]
    for project in projects:
        reader.target = target if len(wanted) == 1 else _as_far_as_in(project, target)
        reader.read(project.file, "requirement", ())
    unread = frozenset(wanted) - {each.file for each in projects if not each.hides_requirements}
    is_partly_recorded = omits_met_constraints(files.root / target.lock_folder)
    inputs = replace(reader.inputs(), unread=unread, is_partly_recorded=is_partly_recorded)
    if len(projects) < len(wanted) or any(each.hides_extras for each in projects):
        return inputs
    extras = [name for project in projects for name in project.extras]
    groups = [name for project in projects for name in project.groups]
    for name in (*target.extras, *target.groups):
        if name not in (*extras, *groups):
            raise InputError(
                f"no input of target `{target.name}` has the extra or group "
                f"`{name}`{did_you_mean(name, [*extras, *groups])}"
            )
    root = Pyproject(files, top)
    excluded = root.table("tool", "uv").get("exclude-dependencies", ())
    return replace(inputs, scope=scope_of(root.requires_python, extras, groups, excluded))


def read_local_packages(files: Files, target: Target, lock: Lock) -> dict[str, tuple[Demand, ...]]:
    """Read the requirements of a view's dependencies in folders, by pyproject.toml.

    One is left out if it is not checked out, or if only its build could tell them.
    """
    found = {}
    for file, extras in lock.local_packages.items():
        with suppress(InputError):  # uv, too, builds a package whose file it cannot read
            package = Pyproject(files, file)
            if package.table("project") and not package.hides_requirements:
                reader = _Reader(
                    files, _as_far_as_in(package, replace(target, extras=extras, groups=()))
                )
                reader.read(file, "requirement", ())
                found[file] = reader.inputs().demands
    return found


def _as_far_as_in(project: Pyproject, target: Target) -> Target:
    """The target with only those of its extras and groups that one member of a workspace has."""
    extras = tuple(name for name in target.extras if name in project.extras)
    groups = tuple(name for name in target.groups if name in project.groups)
    return replace(target, extras=extras, groups=groups)


def read_runtime(files: Files, target: Target) -> Inputs:
    """Read the files that must install beside a target's lock."""
    reader = _Reader(files, target)
    reader.read_all(target.runtime, "requirement")
    return reader.inputs()


def applies(demand: Demand, target: Target) -> bool:
    """Whether the demand's marker holds on the target."""
    try:
        return target.platform.matches(demand.marker)
    except (UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(
            f"{demand.location}: cannot evaluate `{demand.marker}`: {error}"
        ) from error


def is_relative_path(place: str) -> bool:
    """Whether the value of `--find-links` depends on the folder that it is seen from."""
    is_path = isinstance(parse_source(place), LocalPath) and "${" not in place
    return is_path and not Path(place).is_absolute()


def _without_hashes(line: Line) -> Line:
    """A line of one of our locks, whose hashes are for that lock's platform alone."""
    return replace(line, demand=replace(line.demand, hashes=())) if line.demand else line


def _hashes_in_url(demand: Demand) -> tuple[str, ...]:
    """A URL that ends in `#sha256=` says the same as `--hash`."""
    given = re.search(r"[#&]sha256=(\w+)", str(demand.source)) if demand.source else None
    return (f"sha256:{given[1].lower()}",) if given else ()


def _entry(demand: Demand) -> tuple[object, ...]:
    """What a demand says and in which file. Entries of a pyproject.toml may share a line."""
    return demand.file, str(demand), str(demand.marker)


class _Reader:
    def __init__(self, files: Files, target: Target, *, skips_dynamic: bool = False) -> None:
        self.files = files
        self.skips_dynamic = skips_dynamic
        self.root = files.root
        self.target = target
        self.demands: list[Demand] = []
        self.options: dict[tuple[str, str], None] = {}
        self.seen: set[tuple[str, Role]] = set()

    def inputs(self) -> Inputs:
        # A file that is both required and used as constraints says each thing once.
        bounding = {file for file, role in self.seen if role == "constraint"}
        required = {
            _entry(d) for d in self.demands if d.role == "requirement" and d.file in bounding
        }
        demands, dropped = [], []
        for demand in self.demands:
            if required and demand.role == "constraint" and _entry(demand) in required:
                continue
            if applies(demand, self.target):
                demands.append(demand)
            else:
                dropped.append(demand)
        files = frozenset(file for file, _ in self.seen)
        return Inputs(tuple(demands), tuple(dropped), tuple(self.options), files)

    def read_all(self, files: Iterable[str], role: Role) -> None:
        for file in files:
            self.read(file, role, ())

    def read(self, file: str, role: Role, chain: tuple[Location, ...]) -> None:
        if file in (location.file for location in chain):
            cycle = " -> ".join([*map(str, reversed(chain)), file])
            raise InputError(f"{chain[0]}: the includes form a cycle: {cycle}")
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise InputError(f"{chain[0]}: includes go deeper than {MAX_INCLUDE_DEPTH} files")
        if (file, role) in self.seen:
            return
        self.seen.add((file, role))
        for line in self.lines_of(file, role, chain):
            if line.demand is not None:
                origin = InputLine(line.location, chain)
                hashes = line.demand.hashes or _hashes_in_url(line.demand)
                self.demands.append(replace(line.demand, role=role, origin=origin, hashes=hashes))
            for option, value in line.options:
                if option in INCLUDES:
                    included = self.included_file(value, line.location)
                    self.read(included, self.role_under(option, role), (line.location, *chain))
                elif option == "--find-links":
                    self.options[option, self.find_links(value, file)] = None
                elif option not in _IGNORED_OPTIONS:
                    self.options[option, value] = None

    def lines_of(self, file: str, role: Role, chain: tuple[Location, ...]) -> Iterable[Line]:
        text = self.files.text(file)
        if text is None:
            who = f"{chain[0]}: includes" if chain else f"target `{self.target.name}` reads"
            raise AbsentError(
                f"{who} {file}, which does not exist", hint="create it or fix the path"
            )
        if is_pyproject(file):
            project = Pyproject(self.files, file, skips_dynamic=self.skips_dynamic)
            return project.lines(role, self.target)
        lines = parse_lines(text, file, self.root)
        return map(_without_hashes, lines) if has_header(text) else lines

    def included_file(self, value: str, location: Location) -> str:
        if not isinstance(parse_source(value), LocalPath):
            raise InputError(
                f"{location}: includes {without_credentials(value)}, which is not a local file",
                hint="keep a copy in the project, so that a lock depends on the checkout alone",
            )
        return relative_to(self.root, (self.root / location.file).parent / value)

    def role_under(self, option: str, outer: Role) -> Role:
        if option == "--constraint":
            return "constraint"
        # Under `-c`, pip takes an included file's lines as requirements, and uv does not.
        pip_rules = outer == "constraint" and self.target.resolver == "pip-tools"
        return "requirement" if pip_rules else outer

    def find_links(self, value: str, file: str) -> str:
        if not is_relative_path(value):
            return value
        beside = (self.root / file).parent / value
        return relative_to(self.root, beside if beside.exists() else self.root / value)
