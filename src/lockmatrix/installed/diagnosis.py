"""Judge an environment as it is: read what is installed, and then run the probes there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lockmatrix.audit.runner import Audit, audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.installed import shadowed_finding
from lockmatrix.errors import InputError
from lockmatrix.installed.lock_match import differences
from lockmatrix.installed.reading import read_environment
from lockmatrix.installed.surroundings import intruders_in, users_variables, writing_to
from lockmatrix.installed.torch_gpus import gpus_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.model.results import BINARIES, ProbeResult, TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import vendor_of
from lockmatrix.stack.protocol import PROBES
from lockmatrix.stack.wording import some
from lockmatrix.system.files import Files
from lockmatrix.verify.binaries import as_result
from lockmatrix.verify.findings import with_findings
from lockmatrix.verify.hardware import Device, detect_devices, may_have_gpu
from lockmatrix.verify.identity import Identity, result_identity
from lockmatrix.verify.interpreter import Interpreter
from lockmatrix.verify.overlays import as_verified, needs_in, state_if_readable, unless_incomplete
from lockmatrix.verify.probes import Subject
from lockmatrix.verify.selection import built_in_probes, left_out_by
from lockmatrix.verify.verifier import Verifier, could_not_tell, no_device

#: They come with an environment, and no one asked for them.
_SEEDS = ("pip", "setuptools", "wheel")
_OLDEST_PYTHON = (3, 10)
#: The checks' own hints are for a lock, and speak of its inputs and configuration.
_HINTS = {
    "bad-combination": "install another release of `{}`",
    "file-clash": "uninstall them all, and install only one",
    "glibc-too-new": "install an older release of `{}`, or use a newer system",
    "missing-library": "install the build of `{}` that fits, or add the library to LD_LIBRARY_PATH",
    "mixed-builds": "install the build of `{}` that was made for this torch",
    "no-gpu-code": "install a build of `{}` that has code for this GPU",
    "old-driver": "install a build of `{}` for an older CUDA, or a newer driver",
    "two-tritons": "uninstall them all, and install the one that torch needs",
    "unread-wheel": "install `{}` again",
}


@dataclass(frozen=True)
class Diagnosis:
    """One environment, and the target of the project that it is taken for."""

    verifier: Verifier
    files: Files
    target: Target
    interpreter: Interpreter
    #: A temporary folder, for all that imports would otherwise write into the environment.
    folder: Path
    #: What its Python runs with.
    variables: Mapping[str, str] = field(default_factory=users_variables)
    #: Further packages that must import, as in the environment that this is a copy of.
    also: Sequence[str] = ()

    @cached_property
    def of_project(self) -> TargetState | None:
        """The target's own files. None if they are not here."""
        return state_if_readable(self.verifier.project, self.files, self.target)

    @cached_property
    def state(self) -> TargetState:
        """What is installed, as if it were a target's lock."""
        verifier = self.verifier
        blank = TargetState(self.target, Inputs(), Inputs(), Lock(), None)
        machine = None if verifier.options.stand_in else verifier.machine
        with verifier.session.progress("reading the installed packages"):
            meant = over_base(self.of_project or blank)
            return read_environment(
                verifier.session.wheels, self.interpreter, meant, machine, self._gpus
            )

    @cached_property
    def _gpus(self) -> list[Device]:
        options = self.verifier.options
        is_wanted = not options.stand_in and set(options.probes) != {BINARIES}
        if is_wanted and may_have_gpu(self.verifier.machine):
            return gpus_of(self.interpreter, self.variables, self.folder)
        return []

    @property
    def wanted(self) -> list[str]:
        """The packages that are there for their own sake."""
        names = filter(self.state.lock.is_wanted, self.state.lock.by_name)
        return [name for name in (*names, *self.also) if name not in _SEEDS]

    def result(self, *, is_named: bool = False) -> TargetResult:
        """All that can be shown. It speaks for the lock only if the environment holds the lock.

        If the target `is_named` by the user, that is part of what was asked.
        """
        verifier, state = self.verifier, self.of_project
        result = self._compared_with_lock(self.probed(verifier.options.probes), is_named=is_named)
        if state and self.target.no_deps:
            result = unless_incomplete(result, state, needs_in(self.interpreter, state))
        if state and result.lock and verifier.project.config_file:
            states = [state, *state.bases]
            found = audit(verifier.project, states, Need.FILES, beside=verifier.beside)
            result = with_findings(result, found.findings)
        return result

    def probed(self, asked: tuple[str, ...]) -> TargetResult:
        """The checks, and these probes or else all."""
        options = replace(self.verifier.options, probes=asked)
        verifier = replace(self.verifier, options=options, seen_by_torch=self._gpus)
        target = over_base(self.of_project).target if self.of_project else self.target
        if not target.platform.runs_here():
            raise InputError(f"target `{target.name}` ({target.platform}) does not run here")
        installed = {name: each.version for name, each in self.interpreter.by_name.items()}
        result = verifier.blank(target, installed)
        result = replace(result, left_out=left_out_by(asked, verifier.project, target, installed))
        findings = self._audit(Need.VERSIONS | Need.LISTINGS | Need.INSTALLED).findings
        binaries = [self._binaries()] if BINARIES in asked or not asked else []
        if verifier.options.require_device and result.device is None:
            result = result.noting(no_device(target), incomplete=True)
        elif set(asked) == {BINARIES}:
            result = replace(result, evidence="wheels", device=None)
            result = result.noting(f"nothing ran: `{BINARIES}` only reads")
        else:
            result = self._run(verifier, target, result)
            findings = [*self._intruders_at_fault(verifier, target, result), *findings]
        warnings = (each for each in findings if each.severity == "warning")
        for line in (*(each.message.splitlines()[0] for each in warnings), *self._idle_gpus()):
            result = result.noting(line)
        return with_findings(replace(result, probes=(*result.probes, *binaries)), findings)

    def _audit(self, depth: Need) -> Audit:
        found = audit(self.verifier.project, [self.state], depth)
        return replace(found, made=list(map(_for_environment, found.made)))

    def _binaries(self) -> ProbeResult:
        target = self.state.target
        if target.platform.system != "linux":
            return ProbeResult(BINARIES, "skipped", "only Linux's libraries are read")
        found = self._audit(Need.LIBRARIES | Need.LARGE)
        result = as_result(found, found.targets[target.name])
        return replace(result, facts={**result.facts, "out_of_reach": []})

    def _subject(self, verifier: Verifier, target: Target, result: TargetResult) -> Subject:
        lock = self.state.lock
        request = verifier.request(result, target, self.of_project and over_base(self.of_project))
        packages = list(dict.fromkeys([*request.packages, *self.wanted]))
        others = [n for n in lock.by_name if n not in (*packages, *_SEEDS) and not vendor_of(n)]
        request = replace(request, packages=packages, is_users=True, dependencies=others)
        variables = {**self.variables, **writing_to(self.folder, lock)}
        return Subject(self.interpreter.path, lock.by_name, request, variables=variables)

    def _run(self, verifier: Verifier, target: Target, result: TargetResult) -> TargetResult:
        subject = self._subject(verifier, target, result)
        if self.interpreter.version_info >= _OLDEST_PYTHON:
            verifier.prober.run_built_in([subject])
        elif built_in_probes(verifier.options.probes or PROBES):
            result = result.noting("nothing was imported: that needs Python 3.10", incomplete=True)
        verifier.prober.run_commands(subject)
        if subject.unavailable:
            return could_not_tell(result, subject.unavailable)
        return verifier.unless_on_device(verifier.prober.conclude(result, subject))

    def _intruders_at_fault(
        self, verifier: Verifier, target: Target, result: TargetResult
    ) -> Iterator[Finding]:
        """A finding for each thing from outside without which `imports` has fewer faults."""
        failure = next((each for each in result.failures if each.name == "imports"), None)
        prober = replace(verifier.prober, options=replace(verifier.options, probes=("imports",)))
        for intruder in intruders_in(self.interpreter, self.state.lock) if failure else ():
            subject = self._subject(verifier, target, result)
            subject.variables = {**(subject.variables or {}), **intruder.without}
            prober.run_built_in([subject])
            again = subject.results["imports"]
            if failure and again.faults < failure.faults and not again.losses_since(failure):
                yield shadowed_finding(self.state, intruder, sorted(failure.faults - again.faults))

    def _idle_gpus(self) -> Iterator[str]:
        """Say so if torch is for none of this machine's GPUs. That may well be meant."""
        gpus = () if self.verifier.options.stand_in else detect_devices(self.verifier.machine)
        build = self.interpreter.torch_build
        if gpus and build and not self._gpus and all(gpu.accelerator != build for gpu in gpus):
            yield f"torch is a {build} build, and cannot use this machine's {gpus[0].name}"

    def _compared_with_lock(self, result: TargetResult, *, is_named: bool) -> TargetResult:
        project = self.verifier.project
        locked = as_verified(project, self.files, self.target)
        if locked is None:
            note = f"there is no {self.target.output or 'lock'} to compare with"
            return result.noting(note, incomplete=True) if is_named else result
        identity = Identity.of(project, *locked)
        if others := differences(self.interpreter, project, *locked, identity):
            note = f"not the lock's environment: it differs in {some(others)}"
            return result.noting(note, incomplete=is_named)
        return replace(result, lock=result_identity(project, *locked))


def _for_environment(finding: Finding) -> Finding:
    """The finding at no file, and with a next step that needs no project."""
    hint = _HINTS.get(finding.code) if finding.severity != "note" else None
    return replace(
        finding, location=None, hint=hint.format(finding.package) if hint else finding.hint
    )
