"""Tell which torch was the newest when a release was uploaded. It was nearly always built on it.

Dates tell nothing of a pre-release or of somebody's own build. Nor do they on an index that has
none, or that has two minor releases of torch within a day, as a fresh mirror does. Only linking is
judged then.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import pairwise

from packaging.version import Version

from lockmatrix.index.catalog import Catalog
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.vendors import accelerator_of, minor_of, public


class UploadDates:
    """The dates on one target's indexes, as they bear on the torch that the target has."""

    def __init__(self, catalog: Catalog, torch: Version) -> None:
        self._catalog = catalog
        self._torch = torch

    def torch_at_upload(self, pin: Pin) -> Version | None:
        """The newest torch when this release was uploaded. None if the dates do not tell."""
        if pin.version is None or pin.version.is_prerelease or not self._torch_dates:
            return None
        if pin.version.local and not accelerator_of(pin.version.local):  # somebody's own build
            return None
        # PyTorch's indexes give few dates, and their builds are made with those on the default one.
        is_borrowed = pin.version.local or pin.from_torch_index
        twin = Pin(pin.name, public(pin.version)) if is_borrowed else pin
        uploaded = _first_uploads(self._catalog.artifacts_of(twin)).get(public(pin.version))
        if uploaded is None:
            return None
        return max((v for v, date in self._torch_dates.items() if date <= uploaded), default=None)

    @cached_property
    def _torch_dates(self) -> dict[Version, datetime]:
        """By release of torch. Empty if they are when a mirror copied it, or lack the target's."""
        dates = _first_uploads(self._catalog.all_artifacts("torch"))
        minors: dict[Version, datetime] = {}
        for version in sorted(dates):
            minors.setdefault(minor_of(version), dates[version])
        own = minor_of(self._torch)
        for older, newer in pairwise(minors):
            if own in (older, newer) and minors[newer] - minors[older] < timedelta(days=1):
                return {}
        return dates if own in minors and not self._torch.is_prerelease else {}


def _first_uploads(files: Iterable[Artifact]) -> dict[Version, datetime]:
    dates: dict[Version, datetime] = {}
    for file in files:
        if file.uploaded and not file.version.is_prerelease:
            version = public(file.version)
            dates[version] = min(file.uploaded, dates.get(version, file.uploaded))
    return dates
