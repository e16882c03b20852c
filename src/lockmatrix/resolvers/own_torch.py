"""Find the torch that belongs to a target, where its lock does not say which file that is."""

from collections.abc import Sequence
from dataclasses import replace

from lockmatrix.index.catalog import Catalog
from lockmatrix.index.indexes import Index
from lockmatrix.index.settings import Settings
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Url
from lockmatrix.model.vendors import torch_build


def in_find_links(
    settings: Settings, catalog: Catalog, family: Sequence[Pin], accelerator: str
) -> tuple[Index, list[Pin]] | None:
    """The first of the user's places that has torch for the accelerator, and the builds there."""
    for index in settings.find_links:
        catalog = catalog.only(index)
        builds = {}
        for pin in family:
            for file in catalog.all_artifacts(pin.name):
                is_candidate = catalog.fits(file) and pin.as_demand().allows(file.version)
                if is_candidate and build_of_wheel(catalog, pin.name, file) == accelerator:
                    builds[pin.name] = replace(pin, version=file.version)
        if "torch" in builds:
            return index, list(builds.values())
    return None


def build_of_wheel(catalog: Catalog, name: str, wheel: Artifact) -> str:
    """The accelerator that a wheel of the torch family is for, by its label and requirements."""
    needs = catalog.demands_in(name, [wheel])
    names = [need.name for need in needs if catalog.platform.matches(need.marker)]
    return torch_build(wheel.version, names) or "cpu"


def cpu_index(settings: Settings, target: Target, torch: Pin | None = None) -> Index | None:
    """The index that has the CPU twin of a target's torch. None if that is the default one."""
    channel = target.torch.channel
    if not channel and torch and torch.version and torch.version.is_devrelease:
        channel = "nightly/"
    if target.platform.system != "linux" and not channel:
        return None
    return settings.torch_index(f"{channel}cpu")


def as_build_constraint(catalog: Catalog, pin: Pin, index: Index | None) -> Demand:
    """A constraint that only the pin's own file meets. `index` is its only one, if it has one."""
    constraint = replace(pin.as_demand("constraint"), origin=Strategy.BUILD)
    if index is None or pin.source:
        return constraint
    files = catalog.only(index).artifacts_of(pin)
    file = catalog.best_wheel(files) or next(iter(catalog.installable(files)), None)
    return replace(constraint, source=Url(index.with_login(file.url))) if file else constraint
