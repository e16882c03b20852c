"""Turn option values into the program's own terms."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.requirements import parse_demand
from lockmatrix.model.origins import CommandLine
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.system.redaction import redact_malformed


def demands_from(values: Iterable[str], option: str, role: Role, root: Path) -> tuple[Demand, ...]:
    """Parse the values of an option such as `-P`. Raises InputError for a bad one."""
    demands = []
    for value in values:
        try:
            demand = parse_demand(value, CommandLine(option), root)
            if demand.marker or (demand.source and role == "constraint"):
                raise ValueError("it takes a name and versions alone")
        except ValueError as error:
            raise InputError(
                redact_malformed(f"{option} {value}: {str(error).splitlines()[0]}"),
                hint=f"for example, {option} xgrammar==0.2.7",
            ) from error
        demands.append(replace(demand, role=role))
    return tuple(demands)
