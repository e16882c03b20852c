"""Prove locks: on the target's device, or as near to it as this machine allows."""

import itertools
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lockmatrix.checks.freshness import find_stale_locks
from lockmatrix.checks.releases import find_missing_wheels, find_withdrawn
from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.formats.checksums import lock_identity
from lockmatrix.formats.locks import parse_lock, read_lock_text
from lockmatrix.locking.hashing import fetch_releases
from lockmatrix.locking.tried_versions import state_with_versions
from lockmatrix.model.findings import Finding
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import KEY_PACKAGES
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import PROBES, Request
from lockmatrix.verify.environments import own_environment
from lockmatrix.verify.hardware import detect_devices
from lockmatrix.verify.interpreter import Interpreter
from lockmatrix.verify.probes import DEFAULT_TIMEOUT, Prober

_REPORTED = ("torch", *KEY_PACKAGES, "triton", "transformers")
_TORCH_DEVICES = {"cpu": "cpu", "cuda": "cuda", "rocm": "cuda", "xpu": "xpu"}


@dataclass(frozen=True)
class VerifyOptions:
    probes: tuple[str, ...] = ()
    require_device: bool = False
    model: str | None = None
    duration: float | None = None
    timeout: float = DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Verifier:
    session: Session
    project: Project
    options: VerifyOptions = VerifyOptions()
    #: Where /sys and /dev are.
    machine: Path = Path("/")

    def verify(self, state: TargetState, *, is_trial: bool = False) -> TargetResult:
        """A trial leaves the environment of the written lock as it is."""
        target = state.target
        versions = {name: pin.release for name, pin in state.lock.by_name.items()}
        result = replace(self._blank(target, versions), lock=lock_identity(state.lock))
        if self.options.require_device and result.device is None:
            return replace(result, note=_no_device(target))
        if not target.platform.runs_here():
            return self._wheels(state, result)
        stand_in = result.device is None
        try:
            with own_environment(self.session, state, stand_in=stand_in, is_trial=is_trial) as env:
                result = replace(result, versions=self._reported(env.pins))
                return self._probed(result, target, env.python, env.pins, {*versions, *env.pins})
        except InstallError as error:
            return replace(result, probes=(ProbeResult(INSTALL, "failed", str(error)),))

    def attempt(self, state: TargetState, tried: Sequence[Demand] = ()) -> TargetResult:
        """A target that is out of reach is a result too, so that the others' are not lost."""
        try:
            result = self._verify_with(state, tried) if tried else self.verify(state)
        except UnavailableError as error:
            note = f"could not tell: {error}" + f"\nhint: {error.hint}" * bool(error.hint)
            blank = replace(self._blank(state.target, {}), tried=tuple(map(str, tried)))
            return replace(blank, note=note, unavailable=True)
        stale = [f"the lock is stale: {f.message}" for f in find_stale_locks(self.project, state)]
        return replace(result, note="\n".join(filter(None, [result.note, *stale[:1]])))

    def _verify_with(self, state: TargetState, tried: Sequence[Demand]) -> TargetResult:
        trial = state_with_versions(self.session, self.project, state, tried)
        if isinstance(trial, Finding):
            result = replace(self._blank(state.target, {}), evidence=None, note=trial.message)
        else:
            result = self.verify(trial, is_trial=True)
        return replace(result, lock=None, tried=tuple(map(str, tried)))

    def verify_interpreter(self, target: Target, interpreter: Interpreter) -> TargetResult:
        """Probe an environment as it is. It speaks for the lock only if it holds the lock."""
        if interpreter.python < (3, 10):
            raise InputError(f"{interpreter.path} is older than Python 3.10, which the probes need")
        installed = {name: str(version) for name, version in interpreter.versions.items()}
        result = self._blank(target, installed)
        if (text := read_lock_text(self.project.root, target)) is not None:
            lock = parse_lock(text, self.project.root, target)
            unmet = [
                name
                for name, pin in lock.by_name.items()
                if name not in installed or not pin.as_demand().allows(interpreter.versions[name])
            ]
            note = f"not the lock's environment: it differs in {_some(unmet)}"
            result = (
                replace(result, note=note) if unmet else replace(result, lock=lock_identity(lock))
            )
        if self.options.require_device and result.device is None:
            return replace(result, note=_no_device(target))
        if not target.platform.runs_here():
            raise InputError(f"target `{target.name}` ({target.platform}) does not run here")
        return self._probed(result, target, interpreter.path, {}, set(installed))

    def _reported(self, versions: Mapping[str, str]) -> dict[str, str]:
        names = (*_REPORTED, *self.project.same_version)
        return {name: versions[name] for name in names if name in versions}

    def _blank(self, target: Target, versions: Mapping[str, str]) -> TargetResult:
        devices = [
            d.name for d in detect_devices(self.machine) if d.accelerator == target.accelerator
        ]
        devices += [f"{platform.machine()} CPU"] * (target.accelerator == "cpu")
        return TargetResult(
            target.name,
            target.accelerator,
            str(target.platform),
            "resolved",
            device=devices[0] if devices and target.platform.runs_here() else None,
            versions=self._reported(versions),
        )

    def _probed(
        self,
        result: TargetResult,
        target: Target,
        python: Path,
        pins: Mapping[str, str],
        packages: set[str],
    ) -> TargetResult:
        project, options, stand_in = self.project, self.options, result.device is None
        request = Request(
            "",
            target.name,
            target.accelerator,
            device="cpu" if stand_in else _TORCH_DEVICES[target.accelerator],
            stand_in=stand_in,
            archs=list(target.archs),
            project_root=str(project.root),
            pins=dict(pins),
            optional_imports={name: list(each) for name, each in project.optional_imports.items()},
            lazy_imports=list(project.lazy_imports),
            model=options.model,
            duration=options.duration,
        )
        prober = Prober(project, python, request, options.timeout, self.session.progress)
        # sysfs only claims a device. Every built-in probe first computes on it.
        needs_proof = request.device != "cpu" and "torch" in packages
        asked = options.probes
        if needs_proof and asked and set(asked).isdisjoint(PROBES):
            asked = (*asked, "imports")
        probes = () if INSTALL in asked else prober.run(asked, packages)
        proved = [probe.facts["device_name"] for probe in probes if "device_name" in probe.facts]
        result = replace(result, probes=probes, device=proved[0] if proved else result.device)
        if result.status == "skipped" or (needs_proof and not proved):
            return result
        return replace(result, evidence="stand-in" if stand_in else "device")

    def _wheels(self, state: TargetState, result: TargetResult) -> TargetResult:
        releases = fetch_releases(self.session, [state], lambda *_: True)[state.target.name]
        faults = [
            finding.message
            for release in releases.values()
            for check in (find_withdrawn, find_missing_wheels)
            for finding in check(state, release)
            if finding.severity == "error"
        ]
        if faults:
            return replace(
                result, probes=(ProbeResult(INSTALL, "failed", "\n".join(sorted(faults))),)
            )
        note = _no_device(state.target)
        if to_build := sorted(name for name, release in releases.items() if not release.has_wheel):
            return replace(result, note=f"{note}; {_some(to_build)} would be built from source")
        return replace(result, evidence="wheels", note=note)


def combinations(tried: Sequence[Demand]) -> Iterator[tuple[Demand, ...]]:
    """One version of each package at a time."""
    by_name = defaultdict(list)
    for demand in tried:
        by_name[demand.name].append(demand)
    return itertools.product(*by_name.values())


def target_for(interpreter: Interpreter, project: Project) -> Target:
    """The first target that the environment could belong to, else one made up to fit it."""
    accelerator = interpreter.torch_build or "cpu"
    for target in project.targets:
        if target.accelerator == accelerator and target.platform.runs_here():
            return target
    arch = {"arm64": "aarch64", "amd64": "x86_64"}.get(
        platform.machine().lower(), platform.machine()
    )
    systems = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}
    libc = "manylinux_2_17" if platform.libc_ver()[0] == "glibc" else "unknown-linux-musl"
    python = "{}.{}".format(*interpreter.python)
    here = Platform.parse(f"{arch}-{systems.get(sys.platform, libc)}", python, "11.0")
    return Target(accelerator, accelerator, here, (), None)


def _no_device(target: Target) -> str:
    if target.platform.runs_here():
        return f"nothing ran: this machine has no {target.accelerator} device"
    return f"nothing ran: this machine is not {target.platform.name}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
