"""Read files of requirements for a target, following `-r` and `-c`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import SpecifierSet

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.lock_header import has_header
from lockmatrix.formats.pyproject import AbsentError, Pyproject, has_uv_settings
from lockmatrix.formats.requirements import HASH_NAMES, Line, parse_lines
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs, Role
from lockmatrix.model.sources import LocalPath, parse_source
from lockmatrix.system.files import Files, line_of, relative_to
from lockmatrix.system.redaction import remember_url, without_credentials

MAX_INCLUDE_DEPTH = 32

INCLUDES = ("--requirement", "--constraint")
#: A lock has hashes by its target's `hashes`, and uv has neither of the other two.
UNUSED_OPTIONS = ("--require-hashes", "--no-require-hashes", "--use-feature", "--prefer-binary")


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
    """A URL that ends in `#sha256=`, or another such digest, says the same as `--hash`."""
    given = re.search(rf"[#&]({HASH_NAMES})=(\w+)", str(demand.source)) if demand.source else None
    return (f"{given[1]}:{given[2].lower()}",) if given else ()


def _entry(demand: Demand) -> tuple[object, ...]:
    """What a demand says and in which file. Entries of a pyproject.toml may share a line."""
    return demand.file, str(demand), str(demand.marker)


class Reader:
    """Gathers the demands and options of files, and of the files that they include."""

    def __init__(self, files: Files, target: Target, *, skips_dynamic: bool = False) -> None:
        self.files = files
        self.skips_dynamic = skips_dynamic
        self.root = files.root
        self.target = target
        self.demands: list[Demand] = []
        self.options: dict[tuple[str, str], None] = {}
        self.seen: set[tuple[str, Role]] = set()
        self.unused: list[tuple[str, Location]] = []
        self.pythons: list[tuple[SpecifierSet, Location]] = []

    def inputs(self) -> Inputs:
        """All that was read, sorted by whether it applies to the target."""
        # A file that is both required and used as constraints says each thing once.
        bounded = {demand.name for demand in self.demands if demand.role == "constraint"}
        required = {
            _entry(d) for d in self.demands if d.role == "requirement" and d.name in bounded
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
        inputs = Inputs(tuple(demands), tuple(dropped), tuple(self.options), files)
        return replace(inputs, unused=tuple(self.unused), pythons=tuple(self.pythons))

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
            if demand := line.demand:
                if chain or role != demand.role or demand.source:  # most are as they were parsed
                    hashes = demand.hashes or _hashes_in_url(demand)
                    demand = replace(
                        demand, role=role, origin=InputLine(line.location, chain), hashes=hashes
                    )
                self.demands.append(demand)
                if demand.source:
                    self.follow_source(demand)
            for option, value in line.options:
                remember_url(value)
                if option in INCLUDES:
                    included = self.included_file(value, line.location)
                    self.read(included, self.role_under(option, role), (line.location, *chain))
                elif option == "--find-links":
                    self.options[option, self.find_links(value, file)] = None
                elif option in UNUSED_OPTIONS:
                    self.unused.append((option, line.location))
                else:
                    self.options[option, value] = None

    def follow_source(self, demand: Demand) -> None:
        """Note a source's secrets, and the indexes that a folder names for its dependencies."""
        remember_url(str(demand.source))
        if format_of(self.target).is_uv_project or not isinstance(demand.source, LocalPath):
            return
        file = relative_to(self.root, self.root / demand.source.path / "pyproject.toml")
        if (file, "package") in self.seen or b"index" not in (self.files.data(file) or b""):
            return
        self.seen.add((file, "package"))
        package = Pyproject(self.files, file, skips_dynamic=True)
        extras = tuple(sorted(demand.extras & package.extras.keys()))
        for line in package.lines("requirement", replace(self.target, extras=extras, groups=())):
            if line.demand and line.demand.index:
                self.demands.append(replace(line.demand, role="constraint"))

    def lines_of(self, file: str, role: Role, chain: tuple[Location, ...]) -> Iterable[Line]:
        text = self.files.text(file)
        if text is None:
            who = f"{chain[0]}: includes" if chain else f"target `{self.target.name}` reads"
            raise AbsentError(
                f"{who} {file}, which does not exist", hint="create it or fix the path"
            )
        if has_uv_settings(file):
            project = Pyproject(self.files, file, skips_dynamic=self.skips_dynamic)
            if role == "requirement" and (pythons := project.requires_python):
                self.pythons.append((pythons, Location(file, line_of(text, "requires-python"))))
            return project.lines(role, self.target)
        if (file, text) not in self.files.parsed:
            self.files.parsed[file, text] = list(parse_lines(text, file, self.root))
        lines: list[Line] = self.files.parsed[file, text]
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
