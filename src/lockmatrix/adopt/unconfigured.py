"""Verify a tree that has no configuration: its targets are guesses, and it is to stay clean."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from lockmatrix.adopt.certainty import soften_offline
from lockmatrix.adopt.wheels import index_for_label, with_glibc_of_pins
from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.formats.state import read_states
from lockmatrix.model.hints import after_init
from lockmatrix.model.project import Project, TorchSource
from lockmatrix.model.results import INSTALL, TargetResult
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files
from lockmatrix.system.git import listed_files
from lockmatrix.verify.verifier import Verifier

#: What building a project and importing it leave among its sources.
_BY_PRODUCT = re.compile(r"(^|/)(__pycache__|[^/]+\.egg-info|build/(lib|temp|bdist)\b[^/]*)/")


def for_tree(verifier: Verifier, names: Sequence[str]) -> Verifier:
    """The verifier; for inferred targets, one with no error that rests on a guess."""
    if verifier.project.config_file:
        return verifier
    project = _as_verifiable(verifier.session, verifier.project, names)
    files = Files(project.root)
    return replace(
        verifier,
        project=project,
        soften=lambda states, findings: soften_offline(findings, project, files, states),
    )


def _as_verifiable(session: Session, project: Project, names: Sequence[str]) -> Project:
    """The project with the glibc that its locks need, which no command of ours may then write.

    Its other requirement files are targets only if they are named, or if there is no lock.
    """
    for each in () if names else project.skipped:
        if each.is_fault:  # a pass would say too much
            raise InputError(each.reason, hint="mend it, or name the other targets with `-t`")
    named = project.select(names) if names else ()
    targets = [each for each in project.targets if each.output or each in named]
    project = replace(project, targets=tuple(targets or project.targets))
    found = []
    for state in read_states(project, Files(project.root)):
        target = state.target
        with suppress(UnavailableError):  # verifying it reports that
            if not names or target in named:
                if index := index_for_label(session, state):
                    target = replace(target, torch=TorchSource(index=index))
                target = with_glibc_of_pins(session, replace(state, target=target)).target
        found.append(replace(target, resolver="none"))
    return replace(project, targets=tuple(found))


def with_guesses(project: Project, result: TargetResult) -> TargetResult:
    """The result with what was guessed. If it did not install, that may be why."""
    [target] = [each for each in project.targets if each.name == result.name]
    guesses = [f"{each.key} {each.value}" for each in target.guesses if each.key != "index"]
    probes = []
    for probe in result.probes:
        is_unsure = probe.name == INSTALL and any(
            each.key != "accelerator" for each in target.guesses
        )
        status = "incomplete" if is_unsure and probe.status == "failed" else probe.status
        probes.append(replace(probe, status=status, detail=after_init(probe.detail)))
    result = replace(result, probes=tuple(probes))
    if result.unavailable and "stand-in =" in result.note:
        result = result.noting("`lockmatrix init` writes the file for that setting")
    return result.noting(f"guessed: {', '.join(guesses)}") if guesses else result


@contextmanager
def leaving_no_trace(project: Project) -> Iterator[None]:
    """Afterwards, remove the new by-products that git would show."""
    root = project.root

    def untracked() -> set[str]:
        is_ours = project.config_file is None and project.targets
        return set(listed_files(root, "--others", "--exclude-standard") if is_ours else ())

    before = untracked()
    try:
        yield
    finally:
        for file in filter(_BY_PRODUCT.search, untracked() - before):
            (root / file).unlink(missing_ok=True)
            with suppress(OSError):  # it has other files yet
                (root / file).parent.rmdir()
