"""Prove locks: on the target's device, or as near to it as this machine allows."""

import itertools
import logging
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lockmatrix.checks.offline import check_currency
from lockmatrix.checks.releases import find_missing_wheels, find_withdrawn
from lockmatrix.checks.wording import some
from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.formats.state import read_state, with_base
from lockmatrix.locking.hashing import fetch_releases
from lockmatrix.locking.tried_versions import state_with_versions
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES, INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import KEY_PACKAGES
from lockmatrix.resolvers.protocol import BuildError
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import PROBES, Request
from lockmatrix.system.files import Files
from lockmatrix.verify.binaries import probe_binaries
from lockmatrix.verify.existing import differences
from lockmatrix.verify.hardware import detect_devices
from lockmatrix.verify.identity import Identity
from lockmatrix.verify.interpreter import Interpreter, inspect
from lockmatrix.verify.overlays import as_verified, over_base, unless_incomplete
from lockmatrix.verify.probes import DEFAULT_TIMEOUT, Prober
from lockmatrix.verify.sync import own_environment

_log = logging.getLogger(__name__)
_REPORTED = ("torch", *KEY_PACKAGES, "triton", "transformers")
_TORCH_DEVICES = {"cpu": "cpu", "cuda": "cuda", "rocm": "cuda", "xpu": "xpu"}


class _NoEnvironmentError(UnavailableError):
    """What an environment needs is out of reach. What `binaries` found holds all the same."""

    def __init__(self, cause: UnavailableError, binaries: ProbeResult) -> None:
        super().__init__(str(cause), hint=cause.hint)
        self.binaries = binaries


@dataclass(frozen=True)
class VerifyOptions:
    """Which probes to run, and how."""

    probes: tuple[str, ...] = ()
    require_device: bool = False
    model: str | None = None
    duration: float | None = None
    timeout: float = DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Verifier:
    """Turns a target's lock into a result."""

    session: Session
    project: Project
    options: VerifyOptions = VerifyOptions()
    #: Where /sys and /dev are.
    machine: Path = Path("/")

    def verify(self, state: TargetState, *, is_trial: bool = False) -> TargetResult:
        """Build a lock's environment and probe it. A trial spares that of the written lock."""
        result = self._verify(state, is_trial=is_trial)
        if state.base is None:
            return result
        note = f"verified over {state.base.target.output}"
        return replace(result, note="\n".join(filter(None, [result.note, note])))

    def _verify(self, own: TargetState, *, is_trial: bool) -> TargetResult:
        state = over_base(own)
        target = state.target
        identity = Identity.of(self.project, target, state.lock)
        locked = {name: pin.release for name, pin in state.lock.by_name.items()}
        result = replace(self._blank(target, locked), lock=identity.digest)
        if self.options.require_device and result.device is None:
            return replace(result, note=_no_device(target))
        asked = self.options.probes
        # A project's own command of that name is older than the probe, and keeps the name.
        if BINARIES in self.project.commands or (asked and BINARIES not in asked):
            return self._installed(own, identity, result, is_trial=is_trial)
        binaries = probe_binaries(self.session, self.project, state)
        if set(asked) == {BINARIES}:
            result = _only_read(result, state, binaries)
        else:
            try:
                result = self._installed(own, identity, result, is_trial=is_trial)
            except UnavailableError as error:
                raise _NoEnvironmentError(error, binaries) from error
        is_unanswered = bool(asked and binaries.facts.get("out_of_reach"))
        return replace(result, probes=(*result.probes, binaries), unavailable=is_unanswered)

    def _installed(
        self, own: TargetState, identity: Identity, result: TargetResult, *, is_trial: bool
    ) -> TargetResult:
        """Add what the lock's environment shows, or its wheels where it does not run here."""
        state = over_base(own)
        target = state.target
        if not target.platform.runs_here():
            return self._wheels(state, result)
        swaps_torch = result.device is None and target.stand_in == "cpu-torch"
        try:
            with own_environment(
                self.session, state, identity, stand_in=swaps_torch, is_trial=is_trial
            ) as environment:
                versions = environment.versions
                result = replace(result, versions=self._reported(versions))
                request = replace(self._request(result, target, state), pins=dict(versions))
                if swaps_torch:
                    indexed = (pin.name for pin in state.lock.by_name.values() if pin.version)
                    left_out = [name for name in indexed if name not in versions]
                    request = replace(request, is_swapped=True, left_out=left_out)
                packages = {*state.lock.by_name, *versions}
                result = self._probed(result, request, environment.python, packages)
                if target.no_deps:
                    result = unless_incomplete(result, own, inspect(environment.python))
        except InstallError as error:
            return replace(result, probes=(ProbeResult(INSTALL, "failed", str(error)),))
        _warn_of_changed_sources(identity, Identity.of(self.project, target, state.lock))
        return result

    def attempt(self, state: TargetState, tried: Sequence[Demand] = ()) -> TargetResult:
        """Verify a lock, or other versions in it. A target that is out of reach is a result too."""
        try:
            result = self._verify_with(state, tried) if tried else self.verify(state)
        except UnavailableError as error:
            note = f"could not tell: {error}" + (f"\nhint: {error.hint}" if error.hint else "")
            blank = replace(self._blank(state.target, {}), tried=tuple(map(str, tried)))
            probes = (error.binaries,) if isinstance(error, _NoEnvironmentError) else ()
            return replace(blank, probes=probes, note=note, unavailable=True)
        return _with_currency_notes(result, check_currency(self.project, state))

    def _verify_with(self, state: TargetState, tried: Sequence[Demand]) -> TargetResult:
        blank = self._blank(state.target, {})
        try:
            trial = state_with_versions(self.session, self.project, state, tried)
        except BuildError as error:
            result = replace(blank, probes=(ProbeResult(INSTALL, "failed", str(error)),))
        else:
            if isinstance(trial, Finding):
                result = replace(blank, evidence=None, note=trial.message)
            else:
                result = self.verify(trial, is_trial=True)
        return replace(result, lock=None, tried=tuple(map(str, tried)))

    def verify_interpreter(
        self, files: Files, target: Target, interpreter: Interpreter
    ) -> TargetResult:
        """Probe an environment as it is. It speaks for the lock only if it holds the lock."""
        if BINARIES in self.options.probes and BINARIES not in self.project.commands:
            raise InputError(
                f"`{BINARIES}` reads a lock's wheels, and --python probes an environment as it is",
                hint="leave out one of them",
            )
        if interpreter.python < (3, 10):
            raise InputError(f"{interpreter.path} is older than Python 3.10, which the probes need")
        installed = {name: str(version) for name, version in interpreter.versions.items()}
        result = self._blank(target, installed)
        state = None
        with suppress(InputError):  # an image may have the lock and not its inputs
            state = with_base(self.project, read_state(files, target), partial(read_state, files))
        if (installed_as := as_verified(self.project, files, target)) is not None:
            target, lock = installed_as
            identity = Identity.of(self.project, target, lock)
            if others := differences(interpreter, self.project, target, lock, identity):
                note = f"not the lock's environment: it differs in {some(others)}"
                result = replace(result, note=note)
            else:
                result = replace(result, lock=identity.digest)
                if state:
                    result = _with_currency_notes(result, check_currency(self.project, state))
        if self.options.require_device and result.device is None:
            return replace(result, note=_no_device(target))
        if not target.platform.runs_here():
            raise InputError(f"target `{target.name}` ({target.platform}) does not run here")
        request = self._request(result, target, state and over_base(state))
        result = self._probed(result, request, interpreter.path, set(installed))
        return unless_incomplete(result, state, interpreter) if state and target.no_deps else result

    def _reported(self, versions: Mapping[str, str]) -> dict[str, str]:
        names = (*_REPORTED, *self.project.same_version)
        return {name: versions[name] for name in names if name in versions}

    def _blank(self, target: Target, versions: Mapping[str, str]) -> TargetResult:
        """A result on which nothing has run yet, with the device that this machine has for it."""
        devices = [
            d.name for d in detect_devices(self.machine) if d.accelerator == target.accelerator
        ]
        if target.accelerator == "cpu":
            devices.append(f"{platform.machine()} CPU")
        return TargetResult(
            target.name,
            target.accelerator,
            str(target.platform),
            "resolved",
            device=devices[0] if devices and target.platform.runs_here() else None,
            versions=self._reported(versions),
        )

    def _request(self, result: TargetResult, target: Target, state: TargetState | None) -> Request:
        """What every probe is told of the target and the project."""
        project, stand_in = self.project, result.device is None
        named = [demand.name for demand in state.inputs.requirements] if state else []
        return Request(
            "",
            target.name,
            target.accelerator,
            device="cpu" if stand_in else _TORCH_DEVICES[target.accelerator],
            stand_in=stand_in,
            system_libraries=list(target.system_libraries),
            archs=list(target.archs),
            project_root=str(project.root),
            packages=list(dict.fromkeys(named)),
            imports=list(project.engine.imports),
            skip_imports=dict(project.engine.skip_imports),
            optional_imports={name: list(each) for name, each in project.optional_imports.items()},
            lazy_imports=list(project.lazy_imports),
            model=self.options.model,
            duration=self.options.duration,
        )

    def _probed(
        self, result: TargetResult, request: Request, python: Path, packages: set[str]
    ) -> TargetResult:
        """Add the probes' outcomes to a result, and the evidence that they amount to."""
        project, options = self.project, self.options
        prober = Prober(project, python, request, options.timeout, self.session.progress)
        # sysfs only claims a device. Every built-in probe first computes on it.
        needs_proof = request.device != "cpu" and "torch" in packages
        asked = options.probes
        if needs_proof and asked and set(asked).isdisjoint(PROBES):
            asked = (*asked, "imports")
        probes = () if INSTALL in asked else prober.run(asked, packages)
        proved = [probe.facts["device_name"] for probe in probes if "device_name" in probe.facts]
        result = replace(result, probes=probes, device=proved[0] if proved else result.device)
        if all(probe.status == "skipped" for probe in probes) or (needs_proof and not proved):
            return result
        return replace(result, evidence="stand-in" if request.stand_in else "device")

    def _wheels(self, state: TargetState, result: TargetResult) -> TargetResult:
        """For a platform that does not run here, see whether each pin has a wheel."""
        releases = fetch_releases(self.session, [state])[state.target.name]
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
            return replace(result, note=f"{note}; {some(to_build)} would be built from source")
        return replace(result, evidence="wheels", note=note)


def _only_read(result: TargetResult, state: TargetState, binaries: ProbeResult) -> TargetResult:
    """The result when `binaries` is the only probe: no device was used, and nothing installed."""
    not_read = binaries.facts.get("not_read")
    has_wheels = not_read is not None and not any(pin.name in not_read for pin in state.lock.pins)
    note = f"nothing ran: `{BINARIES}` only reads"
    return replace(result, evidence="wheels" if has_wheels else "resolved", note=note, device=None)


def _warn_of_changed_sources(before: Identity, after: Identity) -> None:
    for name, content in before.local_sources.items():
        if after.local_sources[name] != content:
            _log.warning(
                "the source of `%s` changed while it was built and probed, so this result is "
                "already stale; have git ignore the files that its build and your commands write",
                name,
            )


def _with_currency_notes(result: TargetResult, findings: Sequence[Finding]) -> TargetResult:
    """Add to a result's note that its lock is stale or edited: the first finding of each kind."""
    notes: dict[str, str] = {}
    for finding in findings:
        state = "was edited" if finding.code == "edited-lock" else "is stale"
        notes.setdefault(finding.code, f"the lock {state}: {finding.message}  [{finding.code}]")
    return replace(result, note="\n".join(filter(None, [result.note, *notes.values()])))


def combinations(tried: Sequence[Demand]) -> Iterator[tuple[Demand, ...]]:
    """Each way to take one of the tried versions of every package."""
    by_name = defaultdict(list)
    for demand in tried:
        by_name[demand.name].append(demand)
    return itertools.product(*by_name.values())


def _no_device(target: Target) -> str:
    if target.platform.runs_here():
        return f"nothing ran: this machine has no {target.accelerator} device"
    return f"nothing ran: this machine is not {target.platform.name}"
