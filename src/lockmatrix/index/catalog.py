"""The indexes that one target draws on, and what they offer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

from lockmatrix.formats.requirements import demand_from
from lockmatrix.index.client import IndexClient
from lockmatrix.index.indexes import Index
from lockmatrix.model.artifacts import Artifact, ProjectStatus
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Url
from lockmatrix.model.vendors import TORCH_FAMILY


@dataclass(frozen=True)
class Catalog:
    """Looks up packages' files and requirements on one target's indexes."""

    client: IndexClient
    platform: Platform
    #: None under `--no-index`.
    default: Index | None
    #: Extra indexes and find-links that the project's own files name.
    extras: tuple[Index, ...] = ()
    torch: Index | None = None
    #: Gives the index behind a pin's or a demand's `index`.
    index_at: Callable[[str], Index] = field(kw_only=True, compare=False)
    #: Gives the requirements of a release that the project's settings take the place of.
    replaced_below: Callable[[str, Version], set[str]] = field(kw_only=True, compare=False)

    @property
    def indexes(self) -> tuple[Index, ...]:
        """The indexes other than torch's, in the order of asking: the extra ones first."""
        return (*self.extras, self.default) if self.default else self.extras

    def only(self, index: Index | None) -> "Catalog":
        """A catalog that asks this index alone, for every package. With None, this catalog."""
        return replace(self, default=index, extras=(), torch=index) if index else self

    def all_artifacts(self, name: str, *, from_torch_index: bool = False) -> list[Artifact]:
        """A package's files, of every version and platform, from all the indexes or torch's."""
        files: list[Artifact] = []
        for index in self._indexes_to_ask(from_torch_index):
            files += self.client.artifacts(index, name)
        return files

    def releases_beside(self, pin: Pin) -> list[Artifact]:
        """A pinned package's files, of every version and platform, from where the pin is from."""
        if pin.index:
            return self.client.artifacts(self.index_at(pin.index), pin.name)
        return self.all_artifacts(pin.name, from_torch_index=pin.from_torch_index)

    def artifacts_of(self, pin: Pin) -> list[Artifact]:
        """The files of exactly this build: on the indexes, or else where a pylock file says."""
        files = self._on_indexes(pin)
        return list(pin.artifacts) if self._own_file(pin, files) else files

    def status_of(self, pin: Pin) -> ProjectStatus | None:
        """How a pin's project is marked, on its own index or on one that is asked before that."""
        own = [self.index_at(pin.index)] if pin.index else []
        for index in own or self._indexes_to_ask(pin.from_torch_index):
            has_release = self.client.release(index, pin.name, pin.version)
            status = self.client.status(index, pin.name)
            if has_release or (status and status.word != "active"):
                return status
        return None

    def located(self, pin: Pin) -> Pin:
        """The pin as a resolver or an installer can find it: by URL, if no index has its files."""
        file = self._own_file(pin, self._on_indexes(pin)) if _has_own_files(pin) else None
        return replace(pin, version=None, source=Url(file.url), index=None) if file else pin

    def _own_file(self, pin: Pin, indexed: list[Artifact]) -> Artifact | None:
        if not _has_own_files(pin):
            return None
        urls = {file.url for file in pin.artifacts}
        if any(not each.sha256 or pin.lists(each) or each.url in urls for each in indexed):
            return None
        file = self.best_wheel(pin.artifacts) or pin.artifacts[-1]
        return file if self.client.has_file(file.url) else None

    def _on_indexes(self, pin: Pin) -> list[Artifact]:
        """The files of a pin on the first index that has any.

        PyTorch's indexes hold partial copies, so the next index adds the files that they lack.
        """
        own = [self.index_at(pin.index)] if pin.index else []
        files: dict[str, Artifact] = {}
        for index in own or self._indexes_to_ask(pin.from_torch_index):
            found = self.client.release(index, pin.name, pin.version)
            for file in found:
                files.setdefault(file.filename, file)
            is_copy = index.is_torch_index and not (pin.version and pin.version.local)
            if found and not (is_copy and pin.name not in TORCH_FAMILY):
                break
        return list(files.values())

    def first_index_of(self, name: str) -> Index | None:
        """The first index that has a package. Folders of links hide no index, so none counts."""
        indexes = (index for index in self.indexes if not index.flat)
        return next((index for index in indexes if self.client.artifacts(index, name)), None)

    def demands_of(self, pin: Pin) -> list[Demand]:
        """A release's own requirements, markers and all. Empty if only a build could tell."""
        wheels = [] if pin.source else [file for file in self.artifacts_of(pin) if file.tags]
        return self.demands_in(pin.name, wheels)

    def demands_in(self, name: str, wheels: list[Artifact]) -> list[Demand]:
        """The requirements of one of the wheels: one that fits, or else one for Linux."""
        if not wheels:
            return []
        wheel = max(wheels, key=lambda file: (self.fits(file), "linux" in file.filename))
        origin = PackageMetadata(name, wheel.version)
        demands = [demand_from(each, origin, "package") for each in self.client.requirements(wheel)]
        replaced = self.replaced_below(name, wheel.version)
        return [demand for demand in demands if demand.name not in replaced]

    def fits(self, file: Artifact) -> bool:
        """Whether this is a wheel that installs on the target."""
        return not file.tags.isdisjoint(self.platform.tags) and self._allows_python(file)

    def best_wheel(self, files: Iterable[Artifact]) -> Artifact | None:
        """The wheel that an installer prefers among one release's files. None if none fits."""
        ranks = self.platform.tag_ranks

        def preference(wheel: Artifact) -> tuple[int, BuildTag]:
            best_rank = min(ranks[tag] for tag in wheel.tags if tag in ranks)
            return -best_rank, parse_wheel_filename(wheel.filename)[2]

        return max(filter(self.fits, files), key=preference, default=None)

    def installable(self, files: Iterable[Artifact]) -> list[Artifact]:
        """The wheels that fit the target, and the sdists that allow its Python."""
        return [
            file
            for file in files
            if self.fits(file) or (not file.tags and self._allows_python(file))
        ]

    def _indexes_to_ask(self, from_torch_index: bool) -> tuple[Index, ...]:
        return (self.torch,) if from_torch_index and self.torch else self.indexes

    def _allows_python(self, file: Artifact) -> bool:
        """Whether the file's `Requires-Python` allows the target's. An invalid one does."""
        try:
            return self.platform.has_python_in(SpecifierSet(file.requires_python or ""))
        except InvalidSpecifier:
            return True


def _has_own_files(pin: Pin) -> bool:
    """Whether a pin lists its files, and is not one that lockmatrix took from an index."""
    return not pin.checksum and any(file.version == pin.version for file in pin.artifacts)
