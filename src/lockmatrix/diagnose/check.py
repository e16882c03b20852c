"""Find what is wrong with a project's locks. Writes nothing."""

from collections.abc import Sequence

from lockmatrix.checks.offline import check_offline, to_report
from lockmatrix.formats.cargo import read_crates
from lockmatrix.formats.state import read_project_files, read_states
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.system.progress import Progress


def check(
    project: Project, targets: Sequence[Target], progress: Progress, *, online: bool = False
) -> list[Finding]:
    """The findings on the targets, without those that the project accepts."""
    states = read_states(project, read_project_files(project, progress))
    crates = read_crates(project)
    findings = list(check_offline(project, states, crates))
    if online:
        # Imported here, so that the offline check starts fast.
        from lockmatrix.diagnose.online import check_online
        from lockmatrix.resolvers.session import Session

        chosen = [state for state in states if state.target in targets]
        findings += check_online(Session(project.root, progress), chosen)
    return to_report(findings, project, targets)
