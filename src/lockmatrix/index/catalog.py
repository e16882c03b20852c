"""The indexes that one target draws on, and what they hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from lockmatrix.formats.requirements import demand_from
from lockmatrix.index.client import IndexClient
from lockmatrix.index.settings import Index
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand


@dataclass(frozen=True)
class Catalog:
    client: IndexClient
    platform: Platform
    #: None under `--no-index`.
    default: Index | None
    #: Extra indexes and find-links that the project's own files name.
    extras: tuple[Index, ...] = ()
    torch: Index | None = None

    @property
    def indexes(self) -> tuple[Index, ...]:
        return (*self.extras, self.default) if self.default else self.extras

    def all_artifacts(self, name: str, *, from_torch_index: bool = False) -> list[Artifact]:
        indexes = [self.torch] if from_torch_index and self.torch else self.indexes
        return [file for index in indexes for file in self.client.artifacts(index, name)]

    def artifacts_of(self, pin: Pin) -> list[Artifact]:
        """The files of exactly this build, from the first index that has any."""
        for index in [self.torch] if pin.from_torch_index and self.torch else self.indexes:
            files = [f for f in self.client.artifacts(index, pin.name) if f.version == pin.version]
            if files:
                return files
        return []

    def demands_of(self, pin: Pin) -> list[Demand]:
        """A release's own requirements, markers and all. Empty if only a build could tell."""
        wheels = [] if pin.source else [file for file in self.artifacts_of(pin) if file.tags]
        return self.demands_in(pin.name, wheels)

    def demands_in(self, name: str, wheels: list[Artifact]) -> list[Demand]:
        if not wheels:
            return []
        wheel = max(wheels, key=lambda file: (self.fits(file), "linux" in file.filename))
        origin = PackageMetadata(name, wheel.version)
        return [demand_from(each, origin, "package") for each in self.client.requirements(wheel)]

    def fits(self, file: Artifact) -> bool:
        """Whether this is a wheel that installs on the target."""
        return not file.tags.isdisjoint(self.platform.tags) and self._allows_python(file)

    def installable(self, files: Iterable[Artifact]) -> list[Artifact]:
        return [f for f in files if self.fits(f) or (not f.tags and self._allows_python(f))]

    def _allows_python(self, file: Artifact) -> bool:
        try:
            # Like uv, take "3.11" to stand for any of its patch releases.
            wanted = SpecifierSet(f"=={self.platform.python}.*")
            return not SpecifierSet(file.requires_python or "").is_disjoint(wanted)
        except InvalidSpecifier:
            return True
