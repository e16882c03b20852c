"""The one meaning of "the same lock": all that an environment, and so a result, depends on.

Reusing an environment, judging a saved result and remembering a probe's run all go by it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import read_builds
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.conformance import read_schemas, read_wrong_cases
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.vendors import index_name, toolkit_of
from lockmatrix.verify.local_sources import files_digest, local_digest, source_digest
from lockmatrix.verify.own_sources import own_sources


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
            read_builds(project.root, target).facts,
        ]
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
        """The whole identity."""
        return self.setting + digest(sorted(map(self.of_pin, self.pins)))


def result_identity(project: Project, target: Target, lock: Lock) -> str:
    """A result's `lock`: the environment's identity, and all else that bears on the probes.

    If a command, an optional import, `engine.imports` or a matcher runs the project's code, all of
    its source and tests count. Otherwise only the files that `imports` reads do.
    """
    engine = project.engine
    accepted = [a for a in project.accepted if not a.targets or target.name in a.targets]
    facts: list[object] = [
        [target.archs, target.driver, target.system_libraries, target.stand_in],
        [
            sorted(target.allow),
            target.require_wheels,
            target.builds.no_build,
            sorted(target.left_out),
        ],
        sorted(pin.name for pin in lock.pins if pin.required_by_files),
        [(each.code, each.package) for each in accepted],
        [project.commands, project.optional_imports, project.lazy_imports, project.pass_env],
        [engine.imports, sorted(engine.skip_imports), engine.matcher, engine.tool_parsers],
    ]
    if project.commands or project.optional_imports or engine.imports or engine.matcher:
        facts.append(source_digest(project))
    elif files := own_sources(project, target).main:
        facts.append(files_digest(project.root, files))
    if engine.schemas:
        facts.append(read_schemas(project.root, engine.schemas))
        with suppress(InputError):  # it is about to be recorded anew
            facts.append(read_wrong_cases(project.root))
    return Identity.of(project, target, lock).digest + digest(facts)


def has_other_toolkit(target: Target, torch: str | None) -> bool:
    """Whether a version of torch is labelled with another toolkit than `torch.index` names."""
    wanted = toolkit_of(index_name(target.torch.index or ""))
    found = toolkit_of((torch or "").partition("+")[2])
    return None not in (wanted, found) and wanted != found
