"""What is known of a target: all that a check may look at."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.version import Version

from lockmatrix.model.artifacts import Artifact, ProjectStatus
from lockmatrix.model.locks import Freshness, Lock, Pin
from lockmatrix.model.project import LockedCrate, Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState

if TYPE_CHECKING:  # an offline `check` need not load them
    from lockmatrix.checks.linker import Linked, Linker
    from lockmatrix.model.binaries import Listing, NativeCode


@dataclass(frozen=True)
class Release:
    """A pin, and its files on the index."""

    pin: Pin
    files: Sequence[Artifact]
    #: The wheels that fit the target, and the sdist.
    installable: Sequence[Artifact]
    status: ProjectStatus | None = None

    @property
    def is_quarantined(self) -> bool:
        """Whether the index holds the project to be unsafe."""
        return self.status is not None and self.status.word == "quarantined"

    @property
    def has_wheel(self) -> bool:
        """Whether one of its wheels installs on the target."""
        return any(file.tags for file in self.installable)


@dataclass(frozen=True)
class Conflict:
    """Why a target does not resolve."""

    #: A smallest set of the project's own demands that fails.
    lines: tuple[Demand, ...]
    #: Those, with the overrides and the packages' own requirements that are involved.
    demands: tuple[Demand, ...]
    #: The package that is left with no version, if one stands out.
    package: str | None
    #: In the resolver's own words.
    resolver_message: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Facts(TargetState):
    """A target's state, and what has been gathered about it. The mappings are by package."""

    project: Project
    #: Every target that could be read.
    states: Sequence[TargetState] = ()
    #: For a view, uv's word on the file. None for a text that uv has just made.
    freshness: Freshness | None = None
    crates: Sequence[LockedCrate] = ()
    releases: Sequence[Release] = ()
    #: The hashes of the file that a pin's URL or path leads to now.
    archives: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: For a package from a repository, its files on the index that the target could install.
    upstream: Mapping[str, Sequence[Artifact]] = field(default_factory=dict)
    #: The requirements of an overlay's pins, where its lock does not note them.
    requirements: Mapping[str, Sequence[Demand]] = field(default_factory=dict)
    #: What the pins of a view ask of each other.
    needs: Sequence[Demand] = ()
    #: What the pins resolve to by themselves, and what was in the way of that.
    resolved: Lock = field(default_factory=Lock)
    conflicts: Sequence[Conflict] = ()
    runtime_conflicts: Sequence[Conflict] = ()
    listings: Mapping[str, "Listing"] = field(default_factory=dict)
    code: Mapping[str, "NativeCode"] = field(default_factory=dict)
    #: Why a wheel could not be fetched.
    unread: Mapping[str, str] = field(default_factory=dict)
    #: The packages whose native code is judged. None for all.
    judged: Collection[str] | None = None
    #: For an extension of torch, what it and its dependents require of it and of torch.
    torch_needs: Mapping[str, Sequence[Demand]] = field(default_factory=dict)
    #: For the same, the newest torch when it was uploaded. None if no dates tell.
    torch_at_upload: Mapping[str, Version | None] = field(default_factory=dict)

    def judges(self, package: str) -> bool:
        """Whether a package's native code is to be judged."""
        return self.judged is None or package in self.judged

    @cached_property
    def linker(self) -> "Linker":
        """The linker for the code that was read."""
        from lockmatrix.checks.linker import Linker

        return Linker(self, self.code, self.unread)

    @cached_property
    def linked(self) -> dict[str, "Linked"]:
        """The outcome for each package that is judged, and has libraries for the target."""
        return self.linker.link(filter(self.judges, self.code))
