"""Who made a demand. Code asks for an origin's type, and `checks.wording` puts it in words."""

from dataclasses import dataclass
from enum import Enum, auto

from packaging.version import Version


@dataclass(frozen=True)
class Location:
    """A place in one of the project's files. The path is relative to the root."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class InputLine:
    """A line of a requirements file, or an entry of a pyproject.toml."""

    location: Location
    #: The `-r` and `-c` lines that lead here, innermost first.
    included_at: tuple[Location, ...] = ()


@dataclass(frozen=True)
class RuntimeLine:
    """A line of a `runtime` file, where it bounds a lock that it is no input of."""

    location: Location
    included_at: tuple[Location, ...] = ()


@dataclass(frozen=True)
class ConfiguredRule:
    """An entry of `[[rules]]`."""

    location: Location
    reason: str = ""


@dataclass(frozen=True)
class ProvidedTorch:
    """A target's `torch.provided`."""

    location: Location | None


@dataclass(frozen=True)
class SameVersion:
    """The version that `same-version` is trying on every target."""

    location: Location


@dataclass(frozen=True)
class UnchosenTarget:
    """The pin of a `same-version` package on a target that is not being locked."""

    location: Location | None
    target: str
    #: Its lock is left to another tool. Otherwise `-t` left it out.
    is_read_only: bool = False


@dataclass(frozen=True)
class LayeredTarget:
    """What a target needs of a lock that it reads, with its own line for that if it has one."""

    location: Location | None
    target: str


@dataclass(frozen=True)
class LockedPin:
    """A pin of a lock. It has no location until the lock is written."""

    location: Location | None


@dataclass(frozen=True)
class PackageMetadata:
    """A release's own list of requirements."""

    package: str
    version: Version
    #: The release comes with the `runtime` files, and not from the lock.
    in_runtime: bool = False


@dataclass(frozen=True)
class CommandLine:
    """An option such as `-P` or `--with`."""

    option: str


class Strategy(Enum):
    """A step of lockmatrix's own that adds demands."""

    COOLDOWN = auto()
    FURTHEST_UPGRADE = auto()
    FEWEST_MOVES = auto()
    ALIGNMENT = auto()
    HOLD = auto()
    SEARCH = auto()
    FIX = auto()
    STAND_IN = auto()
    DRIVER = auto()
    LOADING = auto()
    MERGE = auto()
    BUILD = auto()
    NEARNESS = auto()


Origin = (
    InputLine
    | RuntimeLine
    | ConfiguredRule
    | ProvidedTorch
    | SameVersion
    | UnchosenTarget
    | LayeredTarget
    | LockedPin
    | PackageMetadata
    | CommandLine
    | Strategy
)
