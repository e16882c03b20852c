"""Read what `bisect` saved on other machines: which pins break a probe there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.config_keys import NAME
from lockmatrix.formats.json_files import raise_problems, read_document
from lockmatrix.formats.results import (
    LINE,
    PROBE_NAME,
    PROBES_ON_TARGETS,
    TEXT,
    results_in,
    saved_files,
)
from lockmatrix.formats.validation import BOOLEAN, list_of, open_table_of
from lockmatrix.model.results import ProbeResult, TargetResult

_HINT = "save one with `lockmatrix bisect --output FILE`"
_CULPRIT = {
    "target": NAME,
    "probe": PROBE_NAME,
    "detail": TEXT,
    "changes": list_of(open_table_of({"package": NAME, "old": LINE}, ("package",))),
    "certain": BOOLEAN,
}
_DOCUMENT = open_table_of(
    {
        "culprits": list_of(open_table_of(_CULPRIT, ("target", "probe", "changes"))),
        "complete": BOOLEAN,
        "flaky": PROBES_ON_TARGETS,
    },
    ("culprits",),
)


@dataclass(frozen=True)
class ReportedCulprit:
    """Another machine's word that moving some packages breaks a probe on a target."""

    target: str
    failure: ProbeResult
    #: Each package, with the release that it moved from. None if it was added.
    moved_from: tuple[tuple[str, str | None], ...]
    #: False if the search ran out of budget, so that any one of the packages may be the cause.
    is_certain: bool


@dataclass(frozen=True)
class SavedBisection:
    """One file from `bisect`."""

    file: str
    culprits: tuple[ReportedCulprit, ...] = ()
    #: The probes that both failed and passed on one lock, as (target, probe).
    flaky: tuple[tuple[str, str], ...] = ()
    results: tuple[TargetResult, ...] = ()
    #: False if the search ran out of budget.
    is_complete: bool = True
    #: Why the file has no result, if it has none.
    error: str = ""


def read_bisections(directory: Path, given: str) -> list[SavedBisection]:
    """Read a file from `bisect`, or each one under a folder.

    A folder holds whatever runners left, and none of them may stop the reader. So a bad file in it
    comes back with its `error`, while a bad file that is named by itself raises InputError.
    """
    files = saved_files(directory, given)
    bisections = [] if files else [SavedBisection(given, error=f"{given} has no JSON file")]
    for file in files:
        try:
            bisections.append(_read(directory, file))
        except InputError as error:
            if file == given:
                raise
            bisections.append(SavedBisection(file, error=str(error)))
    return bisections


def _read(directory: Path, file: str) -> SavedBisection:
    document = read_document(directory, file, _HINT)
    if isinstance(error := document.get("error"), dict):
        return SavedBisection(file, error=f"{file}: `bisect` stopped: {error.get('message')}")
    problems: list[str] = []
    checked = _DOCUMENT.read(document, "", problems)
    raise_problems(problems, f"{file} is not a result of `bisect`", _HINT)
    return SavedBisection(
        file,
        tuple(map(_culprit, checked["culprits"])),
        tuple((each["target"], each["probe"]) for each in checked.get("flaky", ())),
        tuple(results_in(document, file)) if "targets" in document else (),
        checked.get("complete", True),
    )


def _culprit(entry: dict[str, Any]) -> ReportedCulprit:
    failure = ProbeResult(entry["probe"], "failed", entry.get("detail", ""))
    moved_from = tuple((change["package"], change.get("old")) for change in entry["changes"])
    return ReportedCulprit(entry["target"], failure, moved_from, entry.get("certain", True))
