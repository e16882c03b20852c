"""Prove locks: on the target's device, or as near to it as this machine allows.

1. `binaries.py` reads the wheels.
2. `sync.py` reuses an environment, or has `contents.py` choose and `installer.py` install it.
3. `probes.py` groups the environments that have the same files, and `launcher.py` starts
   `stack/launch.py` in their Python. lockmatrix is not installed there, so requests and results
   travel as JSON files.
"""

import itertools
import platform
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.formats.state import state_to_verify
from lockmatrix.loading.advice import with_versions_that_load
from lockmatrix.locking.tried_versions import as_pip_installs, state_with_versions
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES, INSTALL, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import STACK_PACKAGES
from lockmatrix.resolvers.protocol import BuildError
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import Request
from lockmatrix.stack.wording import some
from lockmatrix.system.files import Files
from lockmatrix.verify.batch import Batch, Run, Waiting
from lockmatrix.verify.binaries import probe_binaries
from lockmatrix.verify.curable import with_hints
from lockmatrix.verify.devices import why_gpu_is_useless
from lockmatrix.verify.findings import as_probe, with_findings
from lockmatrix.verify.hardware import Device, detect_devices, hiding_variables
from lockmatrix.verify.identity import Identity, result_identity
from lockmatrix.verify.local_sources import local_folders
from lockmatrix.verify.options import VerifyOptions
from lockmatrix.verify.overlays import unless_incomplete
from lockmatrix.verify.own_sources import own_sources
from lockmatrix.verify.probes import Prober, Subject, say_finished
from lockmatrix.verify.selection import left_out_by
from lockmatrix.verify.sync import is_environment_current, own_environment

_TORCH_DEVICES = {"cpu": "cpu", "cuda": "cuda", "rocm": "cuda", "xpu": "xpu"}


@dataclass(frozen=True)
class Verifier:
    """Turns a target's lock into a result."""

    session: Session
    project: Project
    options: VerifyOptions = field(default_factory=VerifyOptions)
    #: Where /sys and /dev are.
    machine: Path = Path("/")
    #: The GPUs that an installed torch has found. Its answer comes before our own.
    seen_by_torch: Sequence[Device] = ()
    #: By target, the state that trials are to be no worse than, if that is not the written one.
    before: Mapping[str, TargetState] = field(default_factory=dict)
    #: The written locks that a lock has to agree with.
    beside: Sequence[TargetState] = ()
    #: Makes warnings of the errors that rest on a guess.
    soften: Callable[[Sequence[TargetState], list[Finding]], list[Finding]] = lambda _, found: found

    @cached_property
    def prober(self) -> Prober:
        """What runs the probes, once there are environments."""
        hiding = hiding_variables(self.machine)
        return Prober(self.project, self.options, self.session.progress, hiding)

    def verify(self, state: TargetState, *, is_trial: bool = False) -> TargetResult:
        """Build a lock's environment and probe it. A trial spares that of the written lock."""
        run = Run(state, self.blank(state.target, {}))
        with Batch(self.prober) as batch:
            self._prepare(run, batch, is_trial=is_trial)
            batch.probe()
        if run.unavailable:
            raise run.unavailable
        return self._result_of(run)

    def attempt(
        self, states: Sequence[TargetState], tried: Sequence[Demand] = ()
    ) -> list[TargetResult]:
        """Verify locks together, or other versions in them. What is out of reach is a result too.

        The environments are built before any is probed, so that equal ones can share the work.
        """
        runs = [Run(state, self.blank(state.target, {})) for state in states]
        with Batch(self.prober) as batch:
            for run in runs:
                try:
                    if self._resolve(run, tried):
                        self._prepare(run, batch, is_trial=bool(tried), names_cures=True)
                except UnavailableError as error:
                    run.unavailable = error
            batch.probe()
        results = []
        for state, run in zip(states, runs, strict=True):
            result = self._result_of(run)
            if not tried:
                result = self._noting_additions(result, state, run.own)
            if result.evidence:  # `--with` sets the inputs and the rules aside
                result = self.checked(result, run.own, Need.PINS if tried else Need.FILES)
            if tried:
                result = replace(result, lock=None, tried=tuple(map(str, tried)))
            results.append(result if tried else with_hints(self.project, run.own.target, result))
        return results

    def _noting_additions(
        self, result: TargetResult, written: TargetState, whole: TargetState
    ) -> TargetResult:
        """The result as one for the file that is there, if that does not pin all that it brings."""
        added = sorted(whole.lock.by_name.keys() - written.lock.by_name.keys())
        if not added:
            return result
        lock = result.lock and result_identity(self.project, written.target, written.lock)
        file = written.target.output or written.target.name
        note = f"{file} is no whole lock, so today's releases were taken for {some(added)}"
        return replace(result, lock=lock).noting(note)

    def checked(self, result: TargetResult, state: TargetState, depth: Need) -> TargetResult:
        """The result with the findings on a lock and its bases; with `binaries`, on its wheels."""
        findings = audit(self.project, [state, *state.bases], depth, beside=self.beside).findings
        findings = self.soften([state, *self.beside], findings)
        if any(probe.name == BINARIES for probe in result.probes) and not result.unavailable:
            try:
                more = audit(self.project, [state], Need.LISTINGS | Need.METADATA, self.session)
                findings = list(dict.fromkeys([*findings, *more.findings]))
                findings = with_versions_that_load(self.session, self.project, [state], findings)
            except UnavailableError as error:
                result = could_not_tell(result, error)
        return with_findings(result, findings)

    def device_for(self, target: Target) -> str | None:
        """The name of this machine's device for a target; None if it has none."""
        gpus = () if self.options.stand_in else self.seen_by_torch or detect_devices(self.machine)
        devices = [gpu.name for gpu in gpus if gpu.accelerator == target.accelerator]
        if target.accelerator == "cpu":
            devices.append(f"{platform.machine()} CPU")
        elif target.platform.system == "win32" and self.options.require_device:
            devices.append("GPU")  # nothing here lists them, so it is for torch to prove one
        return devices[0] if devices and target.platform.runs_here() else None

    def builds_environment(self, target: Target) -> bool:
        """Whether verifying the target would install it here."""
        return target.platform.runs_here() and set(self.options.probes) != {BINARIES}

    def _resolve(self, run: Run, tried: Sequence[Demand]) -> bool:
        """Put the versions in the run's lock, and all that it lacks. Failing is its result."""
        try:
            trial = as_pip_installs(self.session, self.project, run.own)
            if tried and not isinstance(trial, Finding):
                trial = state_with_versions(self.session, self.project, trial, tried)
        except BuildError as error:
            run.result = replace(run.result, probes=(ProbeResult(INSTALL, "failed", str(error)),))
            return False
        if isinstance(trial, Finding) and not tried:
            run.result = with_findings(run.result, [trial])
            return False
        if isinstance(trial, Finding):
            run.result = replace(run.result, evidence=None, note=trial.message)
            return False
        run.own = trial
        return True

    def _prepare(
        self, run: Run, batch: Batch, *, is_trial: bool, names_cures: bool = False
    ) -> None:
        """Do all that comes before the probes. An environment is left waiting in the batch."""
        state = over_base(run.own)
        target, asked = state.target, self.options.probes
        identity = Identity.of(self.project, target, state.lock)
        locked = {name: pin.release for name, pin in state.lock.by_name.items()}
        run.result = replace(
            self.blank(target, locked),
            lock=result_identity(self.project, target, state.lock),
            left_out=left_out_by(asked, self.project, target, locked),
        )
        if self.options.require_device and run.result.device is None:
            run.result = replace(run.result, note=no_device(target))
            return
        if BINARIES in asked or not asked:
            run.binaries = probe_binaries(
                self.session, self.project, state, names_cures=names_cures
            )
            say_finished(target.name, run.binaries)
        if not target.platform.runs_here():
            run.result = self._with_releases(replace(run.result, note=no_device(target)), run.own)
        elif run.binaries and set(asked) == {BINARIES}:
            not_read = run.binaries.facts.get("not_read", locked)
            has_wheels = not any(pin.name in not_read for pin in state.lock.pins)
            result = replace(run.result, evidence="wheels" if has_wheels else "resolved")
            run.result = replace(result, note=f"nothing ran: `{BINARIES}` only reads", device=None)
        else:
            if run.result.device and (why := self._why_gpu_is_useless(state, is_trial=is_trial)):
                instead = "nothing ran" if self.options.require_device else "a stand-in ran"
                run.result = replace(run.result, device=None, note=f"{instead}: {why}")
            if run.result.device or not self.options.require_device:
                self._install(run, identity, batch, is_trial=is_trial)

    def _with_releases(self, result: TargetResult, own: TargetState) -> TargetResult:
        """For a platform that does not run here, see whether each pin has a wheel to install."""
        project, name = self.project, own.target.name
        found = audit(project, [over_base(own)], Need.RELEASES | Need.ARCHIVES, self.session)
        if found.errors:
            return replace(result, probes=(as_probe(INSTALL, found.errors),))
        releases = found.targets[name].releases
        if to_build := [each.pin.name for each in releases if not each.has_wheel]:
            note = f"{result.note}; {some(to_build)} would be built from source"
            result = replace(result, note=note)
        else:
            result = replace(result, evidence="wheels")
        if not own.target.no_deps:
            return result
        needs = audit(project, [own], Need.METADATA, self.session).targets[name].requirements
        needed = {need.name for need in itertools.chain(*needs.values())}
        return unless_incomplete(result, own, needed)

    def _why_gpu_is_useless(self, state: TargetState, *, is_trial: bool) -> str:
        """Why the lock cannot use this machine's GPU. Empty if it may.

        A trial that loses a GPU which the old lock can use is tried on it, so that it fails.
        """
        why = why_gpu_is_useless(self.session, state, self.machine)
        if why and is_trial:
            with suppress(InputError):  # there is no written lock
                target = self.project.select([state.target.name])[0]
                files = Files(self.project.root)
                old = self.before.get(target.name) or state_to_verify(self.project, files, target)
                if not why_gpu_is_useless(self.session, over_base(old), self.machine):
                    return ""
        return why

    def _install(self, run: Run, identity: Identity, batch: Batch, *, is_trial: bool) -> None:
        """Add the run's environment to the batch, or the failure to install one to its result."""
        state = over_base(run.own)
        swaps_torch = run.result.device is None and state.target.stand_in == "cpu-torch"
        which = {"stand_in": swaps_torch, "is_trial": is_trial}
        # A build may write into a folder that those who wait import from, so they go first.
        may_overwrite = batch.waiting and local_folders(identity.pins, self.project.root)
        if may_overwrite and not is_environment_current(self.session, state, identity, **which):
            batch.probe()
        hold = partial(own_environment, self.session, state, identity, **which)
        try:
            environment = batch.enter_context(hold())
        except InstallError as error:
            run.result = replace(run.result, probes=(ProbeResult(INSTALL, "failed", str(error)),))
            return
        versions = environment.versions
        run.result = replace(run.result, versions=self._reported(versions))
        request = self.request(run.result, state.target, state)
        packages = {*state.lock.by_name, *versions}
        if swaps_torch:
            indexed = (pin.name for pin in state.lock.by_name.values() if pin.version)
            left_out = [name for name in indexed if name not in versions]
            request = replace(request, is_swapped=True, left_out=left_out)
        subject = Subject(environment.python, packages, request, environment.folder, versions)
        batch.waiting.append(Waiting(run, identity, subject, hold))

    def _result_of(self, run: Run) -> TargetResult:
        result, binaries = run.result, (run.binaries,) if run.binaries else ()
        if run.unavailable:
            blank = replace(self.blank(run.own.target, {}), probes=binaries)
            return could_not_tell(blank, run.unavailable)
        if run.own.base:
            result = result.noting(f"verified over {run.own.base.target.output}")
        unavailable = any(each.facts["out_of_reach"] for each in binaries)
        result = replace(result, probes=(*result.probes, *binaries), unavailable=unavailable)
        return self.unless_on_device(result)

    def unless_on_device(self, result: TargetResult) -> TargetResult:
        """The result as an incomplete one, if it had to run on its device and has not."""
        is_lacking = self.options.require_device and result.evidence not in ("device", None)
        return replace(result, incomplete=result.incomplete or is_lacking)

    def _reported(self, versions: Mapping[str, str]) -> dict[str, str]:
        names = (*STACK_PACKAGES, *self.project.same_version)
        return {name: versions[name] for name in names if name in versions}

    def blank(self, target: Target, versions: Mapping[str, str]) -> TargetResult:
        """A result on which nothing has run yet, with the device that this machine has for it."""
        return TargetResult(
            target.name,
            target.accelerator,
            str(target.platform),
            "resolved",
            device=self.device_for(target),
            versions=self._reported(versions),
        )

    def request(self, result: TargetResult, target: Target, state: TargetState | None) -> Request:
        """All that a probe may be told of the target and the project."""
        project, stand_in = self.project, result.device is None
        named = [demand.name for demand in state.inputs.requirements] if state else []
        sources = own_sources(project, target)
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
            sources=sources.main,
            side_sources=sources.side,
            skip_imports=dict(project.engine.skip_imports),
            optional_imports={name: list(each) for name, each in project.optional_imports.items()},
            lazy_imports=list(project.lazy_imports),
            tool_parsers=list(project.engine.tool_parsers),
            keep_tags=self.options.keep_tags,
            matcher=project.engine.matcher,
            model=self.options.model,
            duration=self.options.duration,
        )


def could_not_tell(result: TargetResult, error: UnavailableError) -> TargetResult:
    """The result, with what was out of reach."""
    note = f"could not tell: {error}" + (f"\nhint: {error.hint}" if error.hint else "")
    return replace(result.noting(note), unavailable=True)


def combinations(tried: Sequence[Demand]) -> Iterator[tuple[Demand, ...]]:
    """Each way to take one of the tried versions of every package."""
    by_name = defaultdict(list)
    for demand in tried:
        by_name[demand.name].append(demand)
    return itertools.product(*by_name.values())


def no_device(target: Target) -> str:
    """The note for a target that this machine cannot run."""
    if target.platform.runs_here():
        return f"nothing ran: this machine has no {target.accelerator} device"
    return f"nothing ran: this machine is not {target.platform.name}"
