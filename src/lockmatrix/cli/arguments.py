"""Turn option values into the program's own terms."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.lines import parse_demand
from lockmatrix.model import Demand, Location, Role
from lockmatrix.progress import Progress
from lockmatrix.project import Project
from lockmatrix.resolvers.session import Session
from lockmatrix.running.probes import DEFAULT_TIMEOUT, known_probes
from lockmatrix.workflows.refreshing.trials import Trials
from lockmatrix.workflows.verify import Verifier, VerifyOptions


def demands_from(values: Iterable[str], option: str, role: Role, root: Path) -> tuple[Demand, ...]:
    demands = []
    for value in values:
        try:
            demand = parse_demand(value, Location(option), root)
            if demand.marker or (demand.url and role == "constraint"):
                raise ValueError("it takes a name and versions alone")
        except ValueError as error:
            raise InputError(
                f"{option} {value}: {str(error).splitlines()[0]}",
                hint=f"for example, {option} xgrammar==0.2.7",
            ) from error
        demands.append(replace(demand, role=role, note="the command line"))
    return tuple(demands)


def trials_from(options: Namespace, project: Project, progress: Progress) -> Trials:
    known_probes(project, options.probes)
    wishes = VerifyOptions(tuple(options.probes), timeout=options.timeout or DEFAULT_TIMEOUT)
    return Trials(Verifier(Session(project.root, progress), project, wishes), options.budget)
