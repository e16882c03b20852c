"""Turn option values into the program's own terms."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.requirements import parse_demand
from lockmatrix.model.origins import Location
from lockmatrix.model.requirements import Demand, Role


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
