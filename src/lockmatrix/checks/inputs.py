"""Checks on what a target's input files ask for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lockmatrix.checks.conflicts import clashing, no_version_finding
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import describe
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import InputLine, ProvidedTorch
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Repository
from lockmatrix.model.state import TargetState


def provided_torch(target: Target) -> list[Demand]:
    """The constraint that `torch.provided` puts on torch. Empty if the target has none."""
    source = target.torch
    if source.provided is None or source.location is None:
        return []
    specifier = f"=={source.provided.public}"
    return [Demand.constraint("torch", specifier, ProvidedTorch(source.location))]


def declared_demands(project: Project, state: TargetState) -> dict[str, list[Demand]]:
    """By package, all that binds the target before anything is resolved."""
    target = state.target
    demands = defaultdict(list, {name: [*each] for name, each in state.inputs.by_name.items()})
    for rule in project.rules:
        if rule.always_applies(target):
            demands[rule.require.name].append(rule.require)
    if provided := provided_torch(target):
        demands["torch"] = [*(demand.unlabelled for demand in demands["torch"]), *provided]
    return dict(demands)


def find_contradictions(facts: Facts) -> Iterator[Finding]:
    """Report needed packages that the inputs, rules and `torch.provided` leave no version."""
    required = {demand.name for demand in facts.inputs.requirements}
    for name, demands in declared_demands(facts.project, facts).items():
        # Constraints may disagree about a package that nothing needs.
        is_needed = name in required or name in facts.lock.by_name
        if is_needed and name not in facts.target.exclude and (clash := clashing(demands)):
            yield no_version_finding(facts, name, clash)


def find_unsupported_python(facts: Facts) -> Iterator[Finding]:
    """Report an input that is not for the target's Python. Its markers would drop dependencies."""
    target = facts.target
    # Without a configuration the Python is a guess, and a uv project refuses it as it is read.
    if facts.project.config_file is None or format_of(target).is_uv_project:
        return
    for pythons, location in facts.inputs.pythons:
        if not target.platform.has_python_in(pythons):
            yield facts.finding(
                "conflict",
                f"`requires-python` is `{pythons}`, and target `{target.name}` is for Python "
                f"{target.platform.python}",
                hint="set the target's `python`",
                location=location,
            )


def find_dropped_packages(facts: Facts) -> Iterator[Finding]:
    """Report watched packages that a marker leaves out, which no resolver mentions."""
    target = facts.target
    if target.output is None:  # nobody has said which platform a loose file is for
        return
    watched = {"xgrammar", *facts.project.same_version, *target.require_wheels} - set(target.absent)
    watched -= {*facts.lock.by_name, *(demand.name for demand in facts.inputs.requirements)}
    for demand in facts.inputs.dropped:
        if demand.name in watched and demand.role == "requirement":
            watched.remove(demand.name)
            yield facts.finding(
                "dropped-package",
                f"the marker `{demand.marker}` leaves `{target.name}` without `{demand.name}`",
                hint=f'widen the marker, or declare `absent = {{ {demand.name} = "why" }}`',
                package=demand.name,
                location=demand.location,
            )


def forks_in(state: TargetState) -> list[Demand]:
    """The input and runtime lines that take a package from a repository."""
    demands = dict.fromkeys((*state.inputs.demands, *state.runtime.demands))
    return [demand for demand in demands if isinstance(demand.source, Repository)]


def find_forks(facts: Facts) -> Iterator[Finding]:
    """Warn of packages that come from a repository.

    A fork has no wheels, no hashes and no version for other checks to go by.
    """
    locks = {target.output for target in facts.project.targets}
    for fork in forks_in(facts):
        if fork.file in locks:
            continue
        others = [d for d in facts.inputs.by_name.get(fork.name, ()) if d.specifier]
        lines = describe(map(_without_includes, (fork, *others)))
        yield facts.finding(
            "fork",
            f"`{fork.name}` comes from a repository, not from a release{lines}",
            hint="use a release once one has the fix; `check --online` looks for one",
            package=fork.name,
            location=fork.location,
            severity="warning",
        )


def _without_includes(demand: Demand) -> Demand:
    """Forget the way to a line, so that targets which share the line share the finding."""
    assert demand.location is not None
    return replace(demand, origin=InputLine(demand.location))
