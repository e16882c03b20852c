"""Expand each target that has a `matrix` into its cells, before their values are judged."""

import itertools
import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lockmatrix.errors import did_you_mean
from lockmatrix.formats.config_keys import EXCLUDE, MATRIX, TARGET_KEYS

#: Before any is excluded.
MAX_CELLS = 4096

#: `{target}` is filled in later, and `${NAME}` is a variable of the environment.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(?!target\})([\w-]+)\}")

_log = logging.getLogger(__name__)


@dataclass
class Expansion:
    """Turns a configuration's table into one with a plain target for each cell."""

    #: What comes before a key in a message, such as `tool.lockmatrix.`.
    prefix: str
    problems: list[str]
    #: By cell, the name of the table that it comes from.
    families: dict[str, str] = field(default_factory=dict)

    def expanded(self, table: Any) -> Any:
        """The table with no `matrix` left in it. One that is malformed is for others to refuse."""
        targets = table.get("targets") if isinstance(table, dict) else None
        if not isinstance(targets, dict) or not all(isinstance(t, dict) for t in targets.values()):
            return table
        matrices = {name: self._matrix_of(table, name) for name in targets}
        axes = {axis for matrix in matrices.values() for axis in matrix or ()} - {EXCLUDE}
        # A shared value that names an axis has a meaning only within a cell.
        inherited = {
            key: value
            for key, value in table.items()
            if key in TARGET_KEYS and key != "matrix" and axes & _placeholders_in(value)
        }
        cells: dict[str, Any] = {}
        for family, own in targets.items():
            values = {key: value for key, value in (inherited | own).items() if key != "matrix"}
            matrix = matrices[family]
            if matrix is None:
                continue
            self._refuse_strays(family, values, matrix, axes)
            for name, cell in self._cells_of(family, values, matrix):
                if name in cells or (matrix and name in targets):
                    self._complain(family, "matrix", f"`{name}` is the name of another target too")
                cells[name] = cell
        shared = {key: table[key] for key in table if key not in (*inherited, "matrix")}
        return shared | {"targets": cells}

    def in_written_terms(self, problem: str) -> str:
        """A problem with a cell's key, as one with the table that the user wrote."""
        for name in sorted(self.families, key=len, reverse=True):
            key = f"{self.prefix}targets.{name}"
            if problem.startswith((f"{key}.", f"{key}:")):
                return problem.replace(name, self.families[name], 1)
        return problem

    def _complain(self, family: str, key: str, problem: str) -> None:
        self.problems.append(f"{self.prefix}targets.{family}.{key}: {problem}")

    def _matrix_of(self, table: dict[str, Any], family: str) -> dict[str, Any] | None:
        """The table's own matrix, or the shared one. None if it is malformed."""
        own = table["targets"][family]
        key = f"targets.{family}.matrix" if "matrix" in own else "matrix"
        written = own.get("matrix", table.get("matrix", {}))
        before = len(self.problems)
        matrix: dict[str, Any] = MATRIX.read(written, self.prefix + key, self.problems)
        if len(self.problems) > before:
            return None
        if matrix.keys() == {EXCLUDE}:
            self.problems.append(f"{self.prefix}{key}: has no axis")
            return None
        return matrix

    def _refuse_strays(
        self, family: str, values: dict[str, Any], matrix: Mapping[str, Any], all_axes: set[str]
    ) -> None:
        """Complain of placeholders that the table's matrix does not fill, and drop their keys."""
        for key, value in list(values.items()):
            named = _placeholders_in(value)
            # In a table with no matrix, other braces are part of the value.
            for stray in sorted(
                (named if matrix else named & all_axes) - (matrix.keys() - {EXCLUDE})
            ):
                advice = did_you_mean(stray, matrix)
                self._complain(family, key, f"`{stray}` is no axis of its `matrix`{advice}")
                values.pop(key, None)

    def _cells_of(
        self, family: str, values: dict[str, Any], matrix: Mapping[str, Any]
    ) -> list[tuple[str, dict[str, Any]]]:
        """The name and the values of each cell. A table with no matrix is its own only cell."""
        axes = {axis: each for axis, each in matrix.items() if axis != EXCLUDE}
        if not axes or not self._is_sound(family, values, axes, matrix.get(EXCLUDE, ())):
            return [] if axes else [(family, values)]
        cells = []
        for choices in itertools.product(*axes.values()):
            point = dict(zip(axes, choices, strict=True))
            if any(entry.items() <= point.items() for entry in matrix.get(EXCLUDE, ())):
                continue
            name = re.sub(r"[^\w.-]+", "-", "-".join([family, *choices]))
            self.families[name] = family
            keys = {axis: choice for axis, choice in point.items() if axis in TARGET_KEYS}
            cells.append((name, keys | _filled(values, point)))
        if not cells:
            self._complain(family, f"matrix.{EXCLUDE}", "leaves no cell")
        return cells

    def _is_sound(
        self,
        family: str,
        values: dict[str, Any],
        axes: Mapping[str, tuple[str, ...]],
        excluded: tuple[dict[str, str], ...],
    ) -> bool:
        """Complain of what is wrong with a matrix, and say whether it can be expanded."""
        before = len(self.problems)
        used = _placeholders_in(values)
        for axis, choices in axes.items():
            if not choices or len(set(choices)) < len(choices):
                self._complain(family, f"matrix.{axis}", "must list its values, each once")
            elif axis in values and axis not in used:
                self._complain(family, axis, "is also an axis of its `matrix`; keep one of them")
            elif axis not in used and axis not in TARGET_KEYS:
                key = f"{self.prefix}targets.{family}"
                _log.warning("%s: no value has {%s}, so that axis changes only names", key, axis)
        for number, entry in enumerate(excluded):
            for axis, choice in entry.items():
                if choice not in axes.get(axis, ()):
                    problem = f"no cell has `{choice}` for `{axis}`"
                    self._complain(family, f"matrix.{EXCLUDE}[{number}]", problem)
        if math.prod(map(len, axes.values())) > MAX_CELLS:
            self._complain(family, "matrix", f"has more than {MAX_CELLS} cells")
        return len(self.problems) == before


def _placeholders_in(value: Any) -> set[str]:
    """The names in braces, anywhere in a value."""
    if isinstance(value, str):
        return set(_PLACEHOLDER.findall(value))
    if isinstance(value, dict):
        value = list(value.values())
    return set().union(*map(_placeholders_in, value)) if isinstance(value, list) else set()


def _filled(value: Any, point: Mapping[str, str]) -> Any:
    """A value with each axis's name in braces replaced by the cell's choice."""
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda match: point[match[1]], value)
    if isinstance(value, dict):
        return {key: _filled(each, point) for key, each in value.items()}
    return [_filled(each, point) for each in value] if isinstance(value, list) else value
