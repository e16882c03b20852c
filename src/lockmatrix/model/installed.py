"""What an environment that someone else built holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from lockmatrix.model.binaries import Listing, NativeCode
from lockmatrix.model.requirements import Demand


@dataclass(frozen=True)
class Distribution:
    """One installed package, as its metadata and its files on disk show it."""

    name: str
    #: None if it is no valid version, as some of Debian's are not.
    version: Version | None
    #: Its `.dist-info` or `.egg-info`, which lies in the folder that it is installed in.
    info: Path
    #: The first word of its INSTALLER, in lower case: `pip`, `uv`, `conda` and so on.
    installer: str = ""
    #: pip was asked for it by name.
    is_requested: bool = False
    #: The URL, repository or folder that it is from, unless that was an index.
    origin: str = ""
    #: That is a folder, whose requirements the user has written.
    is_in_source: bool = False
    #: Its requirements, whatever their markers.
    requires: tuple[Demand, ...] = ()
    #: Those that apply here, with the extras that other packages ask of it.
    needs: tuple[Demand, ...] = ()
    #: The files that its RECORD lists, by their paths in the wheel.
    listing: Listing = field(default_factory=dict)
    #: Where each library is on disk.
    library_files: Mapping[str, Path] = field(default_factory=dict)
    code: NativeCode = field(default_factory=NativeCode)
    #: The code that it has lost, as paths.
    missing: tuple[str, ...] = ()
    #: The versions of other copies of it: in the same folder, and in folders later on the path.
    leftovers: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    @property
    def site(self) -> Path:
        """The folder that it is installed in."""
        return self.info.parent

    @property
    def is_of_system(self) -> bool:
        """Whether conda or the system installed it. They go by requirements of their own."""
        return self.installer in ("conda", "debian", "rpm", "brew") or self.site.match(
            "/usr/lib/python3/dist-packages"
        )


class Intruder(NamedTuple):
    """Something outside an environment that takes the place of a part of it."""

    #: The package whose place it takes, if there is one.
    package: str | None
    message: str
    hint: str
    #: The variables under which it has no effect.
    without: Mapping[str, str]
