"""A project's configuration, as the rest of the program sees it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.model.builds import BuildKeys
from lockmatrix.model.findings import Finding
from lockmatrix.model.gpus import needs_of_cuda
from lockmatrix.model.locks import Freshness, Lock
from lockmatrix.model.origins import ConfiguredRule, Location
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand, Options
from lockmatrix.model.vendors import index_name, public, toolkit_of

UV_LOCK = "uv.lock"
#: An entry of these may be a table, which holds for the dependencies of one package.
SCOPED_KEYS = ("override-dependencies", "exclude-dependencies")

# GitHub's standard runners, and Buildkite's default and hosted queues.
_RUNNERS_WITHOUT_GPU = re.compile(
    r"(ubuntu|macos|windows)-(latest|slim|[\d.]+)(-arm|-intel|-x?large)?|default(-queue)?"
    r"|(linux|macos)(-arm64|-amd64)?-(small|medium|large)"
)


@dataclass(frozen=True)
class TorchSource:
    """Where a target's torch comes from. With nothing set, from the ordinary indexes."""

    provided: Version | None = None
    #: A PyTorch index's name, or a URL whose variables are not expanded.
    index: str | None = None
    #: What comes from that index besides the torch family.
    packages: tuple[str, ...] = ()
    location: Location | None = field(default=None, compare=False)

    @property
    def channel(self) -> str:
        """`nightly/` or `test/` if the index is one of those; else empty."""
        match = re.search(r"(?:^|/)((nightly|test)/)[^/]+/?$", self.index or "")
        return match[1] if match else ""

    @property
    def label(self) -> str:
        """The build that is meant, such as `cu130`: a provided torch's label, else the index."""
        if self.provided and toolkit_of(self.provided.local):
            return self.provided.local or ""
        return index_name(self.index or "")


@dataclass(frozen=True)
class Guess:
    """A setting of an inferred target that no file states, and the value that was taken."""

    #: A configuration key; or `index`, for the indexes that the lock was made from.
    key: str
    value: str
    reason: str
    #: The other values that it might well have. None are listed if any value would be right.
    alternatives: tuple[str, ...] = ()


@dataclass(frozen=True)
class Skipped:
    """A file that looks like a lock or an input, and was not read."""

    file: str
    reason: str
    #: It should have been readable, so the check is not complete without it.
    is_fault: bool = False


@dataclass(frozen=True)
class Target:
    """One environment to lock: its accelerator, platform, inputs and settings.

    Paths are relative to the project's root, with forward slashes.
    """

    name: str
    accelerator: str
    platform: Platform
    inputs: tuple[str, ...]
    #: None for requirement files that nobody locks.
    output: str | None
    torch: TorchSource = TorchSource()
    #: True for the files that fit the target, and "all" for every file of a release.
    hashes: bool | Literal["all"] = True
    #: `uv` or `pip-tools`; or `none`, for a lock that another tool writes.
    resolver: str = "uv"
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    runtime: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    no_deps: bool = False
    extra_indexes: tuple[str, ...] = ()
    index_strategy: str = "first-index"
    require_wheels: tuple[str, ...] = ()
    absent: Mapping[str, str] = field(default_factory=dict, hash=False)
    allow: Mapping[str, str] = field(default_factory=dict, hash=False)
    archs: tuple[str, ...] = ()
    runner: str | None = None
    #: The major version of the oldest NVIDIA driver that must run the lock.
    driver: int | None = None
    system_libraries: tuple[str, ...] = ()
    stand_in: str = "cpu-torch"
    guesses: tuple[Guess, ...] = ()
    #: For a cell of a `matrix`, the name of its table.
    family: str | None = None
    builds: BuildKeys = field(default_factory=BuildKeys)
    #: What the project's uv settings say that an input could too, such as `--extra-index-url`.
    options: Options = ()
    #: Those of them that uv is given as they are, such as `exclude-newer`.
    uv_settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def answers_to(self, pattern: str) -> bool:
        """Whether a name or a glob stands for this target or its family."""
        return any(fnmatchcase(name, pattern) for name in (self.name, self.family) if name)

    @property
    def is_read_only(self) -> bool:
        """Whether the lock is left to another tool: it is checked and verified, never written."""
        return self.resolver == "none"

    @property
    def has_gpu_runner(self) -> bool:
        """Whether the target runs on a GPU runner, where a stand-in would hide a missing device."""
        if self.accelerator == "cpu" or self.runner is None:
            return False
        return not _RUNNERS_WITHOUT_GPU.fullmatch(self.runner)

    @property
    def lock_folder(self) -> str:
        """The folder that holds the lock. The root is the empty string."""
        return posixpath.dirname(self.output or "")

    @property
    def pyproject(self) -> str:
        """For a view, the pyproject.toml beside its uv.lock."""
        return posixpath.join(self.lock_folder, "pyproject.toml")

    @property
    def left_out(self) -> set[str]:
        """The packages that `exclude` and `omit` keep out of the lock."""
        return {*self.exclude, *self.omit}

    @property
    def plain(self) -> "Target":
        """The same target for uv, with no `torch` setting, nothing left out and no date limit."""
        target = replace(
            self, torch=TorchSource(), resolver="uv", exclude=(), omit=(), no_deps=False
        )
        settings = self.uv_settings.items()
        return replace(target, uv_settings={k: v for k, v in settings if "exclude-newer" not in k})

    def replaced_below(self, package: str, version: Version | None = None) -> set[str]:
        """The dependencies that uv's settings override or exclude for this package alone."""
        names = set()
        for key in SCOPED_KEYS:
            for entry in self.uv_settings.get(key, ()):
                scope = entry["package"]
                is_its = not version or Version(scope.get("version", str(version))) == version
                if canonicalize_name(scope["name"]) == package and is_its:
                    names |= {re.split(r"[^\w.-]", line)[0] for line in entry["dependencies"]}
        return set(map(canonicalize_name, names))

    def providing(self, torch: Version | None) -> "Target":
        """The target with this torch as its provided one, if it has a provided torch at all."""
        if self.torch.provided and torch:
            return replace(self, torch=replace(self.torch, provided=torch))
        return self

    def torch_version(self, lock: Lock) -> Version | None:
        """The version of torch that the target runs on: the provided one, else the lock's."""
        return self.torch.provided or lock.version_of("torch")

    def install_strategy(self, *, has_torch_index: bool) -> str:
        """uv's `--index-strategy` for installing, by whether an extra index is one of PyTorch's.

        PyTorch's copy of a release may lack the wheel, and only one strategy then looks on.
        """
        return "unsafe-best-match" if has_torch_index else self.index_strategy

    def can_run_cuda(self, major: int) -> bool:
        """Whether its `driver` runs a major version of CUDA. With none stated, any does."""
        return self.driver is None or needs_of_cuda(major).driver <= self.driver


@dataclass(frozen=True)
class Rule:
    """An entry of `[[rules]]`: a bound on one package, always or `when` another's version fits."""

    require: Demand
    reason: str
    when: Demand | None = None
    targets: tuple[str, ...] = ()

    def covers(self, target: Target) -> bool:
        """Whether the rule is for this target. One that names no target is for all."""
        return not self.targets or target.name in self.targets

    def always_applies(self, target: Target) -> bool:
        """Whether the rule binds the target whatever its lock holds."""
        return self.when is None and self.covers(target)

    def applies(self, target: Target, lock: Lock) -> bool:
        """Whether the rule binds the target with this lock: always, or by its condition."""
        if self.when is None:
            return self.covers(target)
        version = lock.version_of(self.when.name)
        return self.covers(target) and version is not None and self.when.allows(version)

    def way_out(self, lock: Lock) -> Demand:
        """The constraint against the locked version that meets the rule's condition."""
        assert self.when is not None
        version = lock.version_of(self.when.name)
        return Demand.constraint(self.when.name, f"!={version}", self.when.origin)


@dataclass(frozen=True)
class Together:
    """An entry of `[[rules]]` with `together`: packages that have one version within each lock."""

    packages: tuple[str, ...]
    origin: ConfiguredRule
    targets: tuple[str, ...] = ()

    def covers(self, target: Target) -> bool:
        """Whether the rule is for this target. One that names no target is for all."""
        return not self.targets or target.name in self.targets

    def versions_in(self, lock: Lock) -> dict[str, Version]:
        """The version of each member that the lock has, without its build label."""
        versions = {name: lock.version_of(name) for name in self.packages}
        return {name: public(version) for name, version in versions.items() if version}

    def at(self, version: Version) -> tuple[Demand, ...]:
        """The constraints that put every member at a version."""
        return self._bounds(f"=={version}")

    def within(self, lowest: Version, highest: Version) -> tuple[Demand, ...]:
        """The constraints that put every member somewhere in a range."""
        return self._bounds(f">={lowest},<={highest}")

    def _bounds(self, specifier: str) -> tuple[Demand, ...]:
        return tuple(Demand.constraint(name, specifier, self.origin) for name in self.packages)


@dataclass(frozen=True)
class Acceptance:
    """An entry of `[[accept]]`: a finding that the project knows of, and does not want reported."""

    code: str
    reason: str
    package: str | None = None
    targets: tuple[str, ...] = ()

    def covers(self, finding: Finding, target: str | None) -> bool:
        """Whether this accepts the finding on one of its targets, or one that has none."""
        return (
            finding.code == self.code
            and self.package in (None, finding.package)
            and (not self.targets or target in self.targets)
        )


@dataclass(frozen=True)
class Crate:
    """A Rust crate whose version says which release of a Python package it mirrors."""

    lockfile: str
    name: str
    tracks: str


@dataclass(frozen=True)
class LockedCrate:
    """Such a crate, at a version that its Cargo.lock pins."""

    name: str
    version: str
    tracks: str
    location: Location

    @property
    def names_release(self) -> bool:
        """Whether the release is in its build metadata, as in `0.3.0+xgrammar.0.2.7`."""
        return self._release_in_metadata is not None

    @property
    def release(self) -> Version:
        """The release of the package that it mirrors: the one it names, or its own version."""
        return Version(self._release_in_metadata or re.split(r"[-+]", self.version)[0])

    @property
    def _release_in_metadata(self) -> str | None:
        named = re.search(rf"\+{re.escape(self.tracks)}\.(\d+\.\d+\.\d+)\b", self.version)
        return named[1] if named else None


@dataclass(frozen=True)
class Engine:
    """The table `[engine]`: what the probes need to know of the project's own code."""

    imports: tuple[str, ...] = ()
    #: By package or module, why it is not to be imported.
    skip_imports: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: Where its matcher's adapter is: `path/to/file.py:name` or `package.module:name`.
    matcher: str | None = None
    #: Patterns for the files that hold its schemas.
    schemas: tuple[str, ...] = ()
    #: The tool-call parsers that it serves.
    tool_parsers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Project:
    """A project's targets, and the settings that span them."""

    root: Path
    targets: tuple[Target, ...]
    #: None when the targets were inferred from the files that are there.
    config_file: str | None = None
    same_version: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    together: tuple[Together, ...] = ()
    accepted: tuple[Acceptance, ...] = ()
    crates: tuple[Crate, ...] = ()
    cooldown: timedelta | None = None
    commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    optional_imports: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    lazy_imports: tuple[str, ...] = ()
    engine: Engine = Engine()
    #: Names or globs of the variables that packages may see, though they look like credentials.
    pass_env: tuple[str, ...] = ()
    #: The keys for GPUs that no target has a use for, each with the reason.
    idle_keys: tuple[tuple[str, str], ...] = ()
    #: What was passed over when the targets were inferred.
    skipped: tuple[Skipped, ...] = ()
    #: By the name and text of a uv.lock, what uv has said of it during this command.
    freshness: dict[tuple[str, str], Freshness] = field(default_factory=dict, compare=False)

    @property
    def lock_files(self) -> list[str]:
        """The path of each lock, once."""
        return list(dict.fromkeys(target.output for target in self.targets if target.output))

    def accepts(self, finding: Finding, target: str | None) -> bool:
        """Whether `[[accept]]` covers a finding on one of its targets, or one that has none."""
        return any(acceptance.covers(finding, target) for acceptance in self.accepted)

    def mates_of(self, name: str, target: Target) -> list[str]:
        """The other packages that a `together` rule holds to this one's version."""
        groups = [each for each in self.together if each.covers(target) and name in each.packages]
        return sorted({mate for group in groups for mate in group.packages} - {name})

    def sharing_locks_with(self, targets: Sequence[Target]) -> tuple[Target, ...]:
        """The targets, and all others that are views of the same files."""
        outputs = {target.output for target in targets}
        return tuple(target for target in self.targets if target.output in outputs)

    def select(self, names: Sequence[str] = ()) -> tuple[Target, ...]:
        """The targets that names, families or globs stand for; all when there are none."""
        for name in names:
            if problem := no_such_target(name, self.targets):
                known = ", ".join(target.name for target in self.targets)
                raise InputError(problem, hint=f"the targets are {known}")
        return tuple(t for t in self.targets if not names or any(map(t.answers_to, names)))


def no_such_target(pattern: str, targets: Sequence[Target]) -> str:
    """Say that a name or a glob stands for none of the targets. Empty if it stands for any."""
    if any(target.answers_to(pattern) for target in targets):
        return ""
    known = {name for target in targets for name in (target.name, target.family) if name}
    return f"there is no target `{pattern}`{did_you_mean(pattern, sorted(known))}"
