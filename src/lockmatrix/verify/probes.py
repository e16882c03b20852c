"""Probe environments. Targets that hold the same packages share each probe that they can.

Nothing is shared between two runs of `verify`, and the project's own commands never are.
"""

import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet

from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.model.project import Project
from lockmatrix.model.results import CONFORMANCE, ENGINE, INSTALL, ProbeResult, TargetResult
from lockmatrix.stack.lacks import hint_for_command, what_is_lacking
from lockmatrix.stack.protocol import DEVICE_TEST, SHARED_WITH, Request
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact_foreign, redact_within
from lockmatrix.verify.commands import run_command
from lockmatrix.verify.conformance import Suite
from lockmatrix.verify.interpreter import isolated_environment
from lockmatrix.verify.launcher import Job, Launcher
from lockmatrix.verify.options import VerifyOptions
from lockmatrix.verify.records import hold_same_files
from lockmatrix.verify.selection import (
    SLOWEST,
    STARTS_COLD,
    built_in_probes,
    is_configured,
    known_probes,
    request_of,
    why_not,
)

_log = logging.getLogger(__name__)
# Details end up in pull requests, where this machine's folders mean nothing.
_TRACEBACK_FOLDERS = re.compile(r'(?<=File ")[^"]*/lib(64)?/python[\d.]+t?/(\w+-packages/)?')


@dataclass(eq=False)
class Subject:
    """A target's environment, and what probing it has shown so far."""

    python: Path
    packages: Collection[str]
    #: All that is known of the target, with no probe's name.
    request: Request
    #: None for an environment of the user's, whose files we do not know.
    folder: Path | None = None
    #: The versions that must be installed. One with no label stands for any build.
    pins: Mapping[str, str] = field(default_factory=dict)
    #: For an environment of the user's, what it runs with. Any other runs in isolation.
    variables: Mapping[str, str] | None = None
    results: dict[str, ProbeResult] = field(default_factory=dict)
    #: The name of the GPU, once torch has computed on it.
    device_name: str | None = None
    #: Set if this machine lacks what the probes need.
    unavailable: UnavailableError | None = None

    @property
    def needs_proof(self) -> bool:
        """Whether it has a GPU, which sysfs only claims, and a torch to prove that with."""
        return self.request.device != "cpu" and "torch" in self.packages

    def is_like(self, other: "Subject") -> bool:
        """Whether a probe in the one environment stands for a probe in the other."""
        if self.folder is None or other.folder is None:
            return False
        is_same_device = self.request.device == other.request.device
        return is_same_device and hold_same_files(self.folder, other.folder)


@dataclass(frozen=True)
class Prober:
    """Runs the built-in probes and the project's commands."""

    project: Project
    options: VerifyOptions
    progress: Progress
    #: The variables that keep this machine's GPUs from a process.
    hiding: Mapping[str, str] = field(default_factory=dict)

    def check_settings(self) -> None:
        """Raise InputError for what would go wrong only after the environments are built."""
        project, engine = self.project, self.project.engine
        names = built_in_probes(known_probes(project, self.options.probes))
        if self.options.record and not (CONFORMANCE in names and engine.schemas):
            raise InputError(
                f"--record writes the wrong cases of `{CONFORMANCE}`, which would not run",
                hint=f"add `--probe {CONFORMANCE}`" if engine.schemas else "set `[engine] schemas`",
            )
        if CONFORMANCE in names and engine.schemas:
            Suite.read(project, is_recording=self.options.record)
        file = (engine.matcher or "").rpartition(":")[0]
        if ENGINE in names and file.endswith(".py") and not (project.root / file).is_file():
            raise InputError(
                f"`[engine] matcher`: there is no file {file}",
                hint="its path starts at the project's root",
            )

    def run_built_in(self, subjects: Sequence[Subject]) -> None:
        """Run the built-in probes asked for, or all, and put the results in each subject."""
        groups: dict[Subject, list[Subject]] = {}
        for subject in subjects:
            first = next((each for each in groups if each.is_like(subject)), subject)
            groups.setdefault(first, []).append(subject)
        for alike in groups.values():
            with self.progress(f"probing {', '.join(each.request.target for each in alike)}"):
                self._run_together(alike)

    def run_commands(self, subject: Subject) -> None:
        """Run the project's commands one at a time, since they may share files or ports."""
        target, timeout = subject.request.target, self.options.timeout
        variables = self._variables(subject, hides_gpus=subject.request.stand_in)
        variables["LOCKMATRIX_TARGET"] = target
        for name in self._names(subject):
            if name in self.project.commands and not subject.unavailable:
                with self.progress(f"probing {target}: {name}"):
                    result = run_command(self.project, name, subject.python, variables, timeout)
                self._keep(subject, _with_hint(result, subject.request))
                say_finished(target, result)

    def conclude(self, result: TargetResult, subject: Subject) -> TargetResult:
        """Add a subject's probes to a result, and the evidence that they amount to."""
        names = self._names(subject)
        probes = tuple(subject.results[name] for name in names if name in subject.results)
        result = replace(result, probes=probes, device=subject.device_name or result.device)
        is_unproved = subject.needs_proof and not subject.device_name
        if is_unproved or all(probe.status == "skipped" for probe in probes):
            return result
        return replace(result, evidence="stand-in" if subject.request.stand_in else "device")

    @cached_property
    def _suite(self) -> Suite:
        return Suite.read(self.project, is_recording=self.options.record)

    def _names(self, subject: Subject) -> list[str]:
        """The probes to run. A device that fails its test needs a built-in one to report that."""
        asked = self.options.probes
        if INSTALL in asked:  # a search asks so, to learn only whether the lock installs
            return []
        if subject.needs_proof and asked and not built_in_probes(asked):
            asked = (*asked, "imports")
        return known_probes(self.project, asked)

    def _applying(self, subject: Subject) -> list[str]:
        """The built-in probes that apply. Of the others, those that were asked for are skipped."""
        names = []
        for name in built_in_probes(self._names(subject)):
            if not (reason := why_not(name, self.project, subject.packages)):
                names.append(name)
            elif self.options.probes or is_configured(name, self.project):
                subject.results[name] = ProbeResult(name, "skipped", reason)
        return names

    def _run_together(self, alike: Sequence[Subject]) -> None:
        """Run each probe in one process, which answers each distinct request once."""
        first, askers = alike[0], dict[str, list[Subject]]()
        for subject in alike:
            for name in self._applying(subject):
                askers.setdefault(name, []).append(subject)
        variables = self._variables(first, hides_gpus=first.request.device == "cpu")
        root, device = self.project.root, first.request.device
        is_isolated = first.variables is None
        launcher = Launcher(first.python, root, variables, device, self.progress, is_isolated)
        if askers and first.needs_proof and not self._test_device(launcher, askers):
            return
        jobs = []
        for name in dict.fromkeys(each for each in (*SLOWEST, *askers) if each in askers):
            distinct: list[Request] = []
            for subject in askers[name]:
                if (request := self._request(name, subject)) not in distinct:
                    distinct.append(request)
            seconds = self.options.timeout + (distinct[0].duration or 0)
            may_fork = name not in STARTS_COLD and "xgrammar" in first.packages
            jobs.append(Job(distinct, seconds, may_fork))
        launcher.run(jobs, on_finish=lambda job: self._hand_out(job, askers[job.probe]))

    def _request(self, name: str, subject: Subject) -> Request:
        request = request_of(name, subject.request)
        return replace(request, schemas=self._suite.questions) if name == CONFORMANCE else request

    def _test_device(self, launcher: Launcher, askers: Mapping[str, Sequence[Subject]]) -> bool:
        """Whether the GPU computes. If not, each subject gets the cause, and nothing is to run."""
        test = launcher.answer(Request(DEVICE_TEST, device=launcher.device), self.options.timeout)
        told = set()
        for name, subjects in askers.items():
            for subject in subjects:
                subject.device_name = test.facts.get("device_name")
                if test.status == "skipped":
                    subject.unavailable = UnavailableError(test.detail, hint=test.facts["hint"])
                elif test.status == "failed" and subject not in told:
                    detail = "\n".join([test.detail, *self._diagnosis(launcher, subject)])
                    self._keep(subject, replace(test, name=name, detail=detail))
                    told.add(subject)
                elif test.status == "failed":
                    subject.results[name] = ProbeResult(name, "skipped", "the GPU does not compute")
        return test.status == "passed"

    def _diagnosis(self, launcher: Launcher, subject: Subject) -> list[str]:
        """Lines on why a GPU may not compute. `imports` finds a wrong torch, or two tritons."""
        imports = launcher.answer(self._request("imports", subject), self.options.timeout)
        if imports.status == "failed":
            return [imports.detail]
        return ["hint: `verify --stand-in` shows what it can without the GPU"]

    def _hand_out(self, job: Job, subjects: Sequence[Subject]) -> None:
        """Give each subject the result of its request, and say whose it was if another's."""
        results = job.results
        if job.probe == CONFORMANCE:
            results = [self._suite.judge(result) for result in results]
        for request, result in zip(job.requests, results, strict=True):
            askers = [each for each in subjects if self._request(job.probe, each) == request]
            for subject in askers:
                facts, seconds = dict(result.facts), result.seconds
                if subject is not askers[0]:
                    facts[SHARED_WITH], seconds = askers[0].request.target, 0.0
                if subject.device_name:
                    facts["device_name"] = subject.device_name
                own = replace(result, facts=facts, seconds=seconds)
                if job.probe == ENGINE:
                    own = _unless_stand_in_is_at_fault(own, subject.request)
                elif "installed" in facts:
                    own = with_pins(own, subject.pins)
                self._keep(subject, own)
            targets = ", ".join(each.request.target for each in askers)
            say_finished(targets, askers[0].results[job.probe])

    def _keep(self, subject: Subject, result: ProbeResult) -> None:
        """Give a subject a result, without its secrets and local folders."""
        detail = _TRACEBACK_FOLDERS.sub("", redact_foreign(result.detail))
        detail = detail.replace(f'File "{self.project.root}{os.sep}', 'File "')
        subject.results[result.name] = replace(
            result, detail=detail, facts=redact_within(result.facts)
        )

    def _variables(self, subject: Subject, *, hides_gpus: bool) -> dict[str, str]:
        return isolated_environment(self.project.pass_env) | {
            **(subject.variables or {}),
            **(self.hiding if hides_gpus else {}),
            "PATH": os.pathsep.join([str(subject.python.parent), os.environ.get("PATH", "")]),
            "LOCKMATRIX_DEVICE": subject.request.device,
        }


def with_pins(result: ProbeResult, pins: Mapping[str, str]) -> ProbeResult:
    """Hold the versions that `imports` found installed against the pins."""
    facts, unmet = dict(result.facts), []
    installed = facts.pop("installed")
    for name, pin in sorted(pins.items()):
        if not SpecifierSet(f"=={pin}").contains(installed.get(name, ""), prereleases=True):
            has = f"{installed[name]} is" if name in installed else "not"
            unmet.append(f"{name}=={pin} is pinned but {has} installed")
    if unmet:
        facts["faults"] = [*facts["faults"], "environment"]
        facts["causes"] = [*(["environment"] for _ in unmet), *facts.get("causes", ())]
        detail = "\n".join([*unmet, result.detail])
        return replace(result, status="failed", detail=detail, facts=facts)
    matching = f"{len(pins)} {'pin matches' if len(pins) == 1 else 'pins match'}; "
    detail = matching + result.detail if pins and result.status == "passed" else result.detail
    return replace(result, detail=detail, facts=facts)


def _with_hint(result: ProbeResult, request: Request) -> ProbeResult:
    """Add the next step to a failure of the project's code, if a stand-in may have caused it."""
    hint = hint_for_command(result.detail, request) if result.status == "failed" else None
    return replace(result, detail=f"{result.detail}\nhint: {hint}") if hint else result


def _unless_stand_in_is_at_fault(result: ProbeResult, request: Request) -> ProbeResult:
    """Skip `engine` where the adapter does not load for want of the GPU, as `imports` would."""
    result = _with_hint(result, request)
    if not (request.stand_in and result.facts.get("loads") is False):
        return result
    lack = what_is_lacking(result.detail, request)
    if lack is None:
        return result
    detail = f"the adapter needs {lack}\n{result.detail}"
    return replace(result, status="skipped", detail=detail, facts={})


def say_finished(targets: str, result: ProbeResult) -> None:
    """Tell the user, as progress, how a probe has ended."""
    _log.info("%s: %s %s in %s s", targets, result.name, result.status, result.seconds)
