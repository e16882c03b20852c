"""Find what is wrong with a project's locks, and say what was read. Writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lockmatrix.audit.runner import audit, freshness_of
from lockmatrix.audit.table import Need
from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.state import (
    read_project_files,
    readable_states,
)
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import after_init
from lockmatrix.model.locks import Freshness
from lockmatrix.model.project import Project, Skipped, Target
from lockmatrix.model.state import TargetState
from lockmatrix.system.files import Files
from lockmatrix.system.progress import Progress


@dataclass(frozen=True)
class CheckReport:
    """The findings, and what they are and are not based on."""

    #: Without those that the project accepts.
    findings: list[Finding]
    #: The chosen targets that could be read.
    states: list[TargetState]
    skipped: list[Skipped]
    #: Each uv.lock of which uv could not tell whether it is current.
    unchecked: list[Skipped]
    #: Why a configured target could not be read.
    error: InputError | None = None

    @property
    def locks(self) -> list[TargetState]:
        """The targets whose locks were read."""
        return [state for state in self.states if state.text is not None]


def check(
    project: Project, targets: Sequence[Target], progress: Progress, *, online: bool = False
) -> CheckReport:
    """Check the targets. One that cannot be read does not keep the others from being checked.

    If it is a configured one, the report has its error, which ends the command as bad input.
    """
    files = read_project_files(project, progress)
    states, unread = readable_states(project, files)
    errors, skipped = list(unread.values()), list(project.skipped)
    skipped += [Skipped(t.output or t.name, str(why), is_fault=True) for t, why in unread.items()]
    if not states:
        raise errors[0]
    chosen = [state for state in states if state.target in targets]
    unchecked = []
    for state in {state.target.output: state for state in chosen}.values():
        if online and (said := freshness_of(project, state)) and said.status != "current":
            _ask_uv_online(project, files, state, progress)
        if (said := freshness_of(project, state)) and said.status == "unknown":
            unchecked.append(Skipped(str(state.target.output), said.reason))
    found = audit(project, chosen, Need.FILES, beside=states)
    findings = list(found.made)
    if project.config_file is None:
        from lockmatrix.adopt.certainty import soften_offline  # a configured project has no guesses

        findings = soften_offline(findings, project, files, states)
    if online:
        chosen, findings = _audit_online(project, files, chosen, findings, progress)
    if project.config_file is None:
        findings = [replace(finding, hint=after_init(finding.hint)) for finding in findings]
    error_to_report = errors[0] if errors and project.config_file else None
    findings = replace(found, made=findings).findings
    return CheckReport(findings, chosen, list(dict.fromkeys(skipped)), unchecked, error_to_report)


def settle_freshness(
    project: Project, files: Files, states: Sequence[TargetState], progress: Progress
) -> None:
    """For a verb that fetches and builds anyway: ask uv online where it cannot tell offline."""
    for state in {state.target.output: state for state in states}.values():
        if (said := freshness_of(project, state)) and said.status == "unknown":
            _ask_uv_online(project, files, state, progress)


def _ask_uv_online(project: Project, files: Files, state: TargetState, progress: Progress) -> None:
    """Let uv fetch and build, to learn whether a uv.lock is current. It works on a copy."""
    from lockmatrix.locking.options import LockOptions
    from lockmatrix.locking.shared_lock import SharedSolver
    from lockmatrix.resolvers.protocol import ConflictError
    from lockmatrix.resolvers.session import Session

    session = Session(project.root, progress, project.pass_env)
    key = state.target.output or "", state.text or ""
    try:
        is_same = SharedSolver(session, files, LockOptions(), [state]).unsteered() == state.text
    except ConflictError:
        is_same = False
    except LockmatrixError as error:
        if project.freshness[key].status == "unknown":
            project.freshness[key] = Freshness("unknown", str(error).splitlines()[0])
        return
    if is_same or project.freshness[key].status == "unknown":
        project.freshness[key] = Freshness("current" if is_same else "stale", "uv would change it")


def _audit_online(
    project: Project,
    files: Files,
    states: list[TargetState],
    offline: list[Finding],
    progress: Progress,
) -> tuple[list[TargetState], list[Finding]]:
    """The findings, with those that need an index; and the states with the glibc that they need."""
    # Imported here, so that the offline check starts fast.
    from lockmatrix.adopt.certainty import soften, soften_for_index
    from lockmatrix.adopt.wheels import with_glibc_of_pins
    from lockmatrix.loading.advice import with_versions_that_load
    from lockmatrix.resolvers.session import Session

    session = Session(project.root, progress, project.pass_env)

    def online(*states: TargetState) -> Sequence[Finding]:
        found = audit(project, states, Need.INDEX | Need.LISTINGS | Need.LIBRARIES, session)
        return [each for each in found.made if each.severity != "note" and each not in offline]

    states = [with_glibc_of_pins(session, state) for state in states]
    findings = list(online(*states))
    for state in states:
        findings = soften(soften_for_index(findings, state), files, state, online)
    return states, with_versions_that_load(session, project, states, [*offline, *findings])
