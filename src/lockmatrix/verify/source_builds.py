"""Set up the builds of one environment, and give a build that fails what it lacked."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.version import Version

from lockmatrix.formats.checksums import digest
from lockmatrix.model.builds import Builds
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand
from lockmatrix.resolvers.builds import uv_build_settings

#: uv keeps a wheel that it built until such a variable changes. Constraints alone do not count.
_BUILT_WITH = "LOCKMATRIX_BUILT_WITH"


@dataclass
class SourceBuilds:
    """The builds of one environment, as far as their needs are known by now."""

    builds: Builds
    #: All that the environment is to hold.
    pins: Sequence[Pin]
    #: The packages that are built in the environment itself.
    unisolated: set[str]
    #: Gives the constraints for the target's own torch.
    own_torch: Callable[[], tuple[Demand, ...]]
    #: The version of a torch that the environment's image supplies.
    image_torch: Version | None = None
    _needing_torch: set[str] = field(default_factory=set)

    def uv_settings(self) -> dict[str, Any]:
        """The keys of a uv.toml, under which no wheel is reused that was built on another torch."""
        builds = self.builds
        torch = [self.image_torch, *(str(pin) for pin in self.pins if pin.name == "torch")]
        variables = {}
        for pin in self.pins:
            facts: list[object] = [sorted(map(str, builds.constraints))]
            if pin.name in self.unisolated:
                facts.append(torch)
            elif pin.name in self._needing_torch:
                facts.append(builds.torch)
            variables[pin.name] = {**builds.variables.get(pin.name, {}), _BUILT_WITH: digest(facts)}
        versions = {pin.name: pin.version for pin in self.pins if pin.version}
        settings = uv_build_settings(replace(builds, variables=variables), versions)
        return settings | {"no-build-isolation-package": sorted(self.unisolated)}

    def give_torch(self, names: Collection[str]) -> bool:
        """Let these builds have the target's torch. False if they have had it already."""
        if self._needing_torch.issuperset(names):
            return False
        self._needing_torch.update(names)
        if self.image_torch:  # which cannot be put anywhere else
            self.unisolated.update(names)
        elif self.builds.torch is None:
            self.builds = replace(self.builds, torch=self.own_torch())
        return True
