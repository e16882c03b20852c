"""Gather what a target's input files ask for, following `-r` and `-c`."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName

from lockmatrix.errors import InputError
from lockmatrix.formats.pyproject import parse_pyproject
from lockmatrix.formats.requirements import Line, parse_lines
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs, Role
from lockmatrix.system.files import read_text, relative_to
from lockmatrix.system.redaction import without_credentials

MAX_INCLUDE_DEPTH = 32

_INCLUDES = ("--requirement", "--constraint")
_IGNORED_OPTIONS = (
    "--require-hashes",
    "--no-require-hashes",
    "--use-feature",
    "--hash",
    "--prefer-binary",
)


def read_inputs(root: Path, target: Target, overlay: Mapping[str, str] | None = None) -> Inputs:
    """`overlay` stands in for files on disk: locks that are planned and not yet written."""
    reader = _Reader(root, target, overlay or {})
    reader.options.update(dict.fromkeys(("--extra-index-url", u) for u in target.extra_indexes))
    reader.read_all(target.inputs, "requirement")
    reader.read_all(target.constraints, "constraint")
    reader.read_all(target.overrides, "override")
    return reader.inputs()


def read_runtime(root: Path, target: Target, overlay: Mapping[str, str] | None = None) -> Inputs:
    reader = _Reader(root, target, overlay or {})
    reader.read_all(target.runtime, "requirement")
    return reader.inputs()


def applies(demand: Demand, target: Target) -> bool:
    try:
        return target.platform.matches(demand.marker)
    except (UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"{demand.origin}: cannot evaluate `{demand.marker}`: {error}") from error


class _Reader:
    def __init__(self, root: Path, target: Target, overlay: Mapping[str, str]) -> None:
        self.root = root
        self.target = target
        self.overlay = overlay
        self.demands: list[Demand] = []
        self.options: dict[tuple[str, str], None] = {}
        self.seen: set[tuple[str, Role]] = set()

    def inputs(self) -> Inputs:
        # A file that is both included and used as constraints says each thing once.
        required = {d.origin for d in self.demands if d.role == "requirement"}
        demands = [d for d in self.demands if d.role != "constraint" or d.origin not in required]
        return Inputs(
            tuple(demand for demand in demands if applies(demand, self.target)),
            tuple(demand for demand in demands if not applies(demand, self.target)),
            tuple(self.options),
            frozenset(file for file, _ in self.seen),
        )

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
                self.demands.append(replace(line.demand, role=role, included_at=chain))
            for option, value in line.options:
                if option in _INCLUDES:
                    included = self.included_file(value, line.location)
                    self.read(included, self.role_under(option, role), (line.location, *chain))
                elif option == "--find-links":
                    self.options[option, self.find_links(value, file)] = None
                elif option not in _IGNORED_OPTIONS:
                    self.options[option, value] = None

    def lines_of(self, file: str, role: Role, chain: tuple[Location, ...]) -> Iterator[Line]:
        if file not in self.overlay and not (self.root / file).is_file():
            who = f"{chain[0]}: includes" if chain else f"target `{self.target.name}` reads"
            raise InputError(
                f"{who} {file}, which does not exist", hint="create it or fix the path"
            )
        text = self.overlay[file] if file in self.overlay else read_text(self.root, file)
        if posixpath.basename(file) == "pyproject.toml":
            return parse_pyproject(text, file, role, self.target, self.root)
        return parse_lines(text, file, self.root)

    def included_file(self, value: str, location: Location) -> str:
        if "://" in value:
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
        if "://" in value or "${" in value or Path(value).is_absolute():
            return value
        beside = (self.root / file).parent / value
        return relative_to(self.root, beside if beside.exists() else self.root / value)
