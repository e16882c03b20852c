"""The one meaning of "the same lock": all that an environment, and so a result, depends on.

Reusing an environment, judging a saved result and remembering a probe's run all go by it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from lockmatrix.formats.builds import read_builds
from lockmatrix.formats.checksums import digest
from lockmatrix.model.builds import BuildKeys
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.vendors import index_name, toolkit_of
from lockmatrix.verify.local_sources import local_digest


@dataclass(frozen=True)
class Identity:
    """A target's platform, Python and torch source, and each pin's version, hashes and source.

    Names, comments and the reasons for a pin play no part, nor does the machine.
    """

    #: A digest of all but the pins. When it changes, no installed package can stay.
    setting: str
    pins: tuple[Pin, ...]
    #: By package, the digest of its folder or archive on disk.
    local_sources: Mapping[str, str | None]

    @classmethod
    def of(cls, project: Project, target: Target, lock: Lock) -> Self:
        """The identity of a target with this lock, and with its local sources as they are now."""
        platform = target.platform
        setting: list[object] = [
            [target.accelerator, platform.python, platform.arch, platform.system, platform.glibc],
            platform.macos if platform.system == "darwin" else None,
            [target.torch.provided, target.torch.index, sorted(map(str, lock.provided))],
            lock.options,
        ]
        # Only a target's own keys count, so that a result which is older than them stays current.
        if replace(target.builds, no_build=None) != BuildKeys():
            setting.append(read_builds(project.root, target).facts)
        pins = (*lock.pins, *lock.projects)
        local = [pin for pin in pins if is_on_disk(pin.source)]
        return cls(digest(setting), pins, {pin.name: local_digest(pin, project) for pin in local})

    def of_pin(self, pin: Pin) -> str:
        """A digest of what the pin installs. When it changes, the package is installed again."""
        content = self.local_sources.get(pin.name)
        facts = [pin.name, pin.release, pin.editable, pin.from_torch_index, sorted(pin.hashes)]
        if pin.index and not pin.hashes:  # nothing else tells one index's file from another's
            facts.append(pin.index)
        return digest([*facts, content])

    @cached_property
    def digest(self) -> str:
        """The whole identity, as a result's `lock` holds it."""
        return self.setting + digest(sorted(map(self.of_pin, self.pins)))


def has_other_toolkit(target: Target, torch: str | None) -> bool:
    """Whether a version of torch is labelled with another toolkit than `torch.index` names."""
    wanted = toolkit_of(index_name(target.torch.index or ""))
    found = toolkit_of((torch or "").partition("+")[2])
    return None not in (wanted, found) and wanted != found
