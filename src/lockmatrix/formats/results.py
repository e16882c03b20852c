"""Read the results that `verify` saved. They come from other machines, so every key is checked."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from lockmatrix.errors import InputError
from lockmatrix.formats.config_keys import NAME
from lockmatrix.formats.json_files import raise_problems, read_document
from lockmatrix.formats.validation import (
    BOOLEAN,
    list_of,
    mapping_of,
    matching,
    of_types,
    one_of,
    open_table_of,
    string,
)
from lockmatrix.model.results import INSTALL, Evidence, ProbeResult, TargetResult
from lockmatrix.stack.protocol import Status
from lockmatrix.system.redaction import redact_foreign, redact_within

_HINT = "save a result with `lockmatrix verify --output FILE`"


TEXT = of_types("a string", str, convert=redact_foreign)
LINE = of_types("a string", str, convert=lambda text: " ".join(text.split()))
_STATUS = one_of(get_args(Status))
#: That of a probe or a command, or `check: CODE`.
PROBE_NAME = matching(r"(check: )?[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "imports")
_PROBE = {
    "name": PROBE_NAME,
    "status": _STATUS,
    "detail": TEXT,
    "seconds": of_types(
        "a number", int, float, convert=lambda value: float(max(0, min(value, 1e9)))
    ),
    "facts": of_types("an object", dict, convert=redact_within),
}
_TARGET = {
    "name": NAME,
    "status": _STATUS,
    "standing": string(),
    "accelerator": LINE,
    "platform": LINE,
    "evidence": one_of(get_args(Evidence)),
    "probes": list_of(open_table_of(_PROBE, ("name", "status"))),
    "note": TEXT,
    "device": LINE,
    "lock": LINE,
    "versions": mapping_of(NAME, LINE),
    "tried": list_of(LINE),
    "unavailable": BOOLEAN,
    "incomplete": BOOLEAN,
    "left_out": list_of(NAME),
}
PROBES_ON_TARGETS = list_of(
    open_table_of({"target": NAME, "probe": PROBE_NAME}, ("target", "probe"))
)
_DOCUMENT = open_table_of({"targets": list_of(open_table_of(_TARGET, ("name",)))}, ("targets",))


def saved_files(directory: Path, given: str) -> list[str]:
    """The file itself, or every `*.json` under it if it is a folder."""
    folder = directory / given
    if not folder.is_dir():
        return [given]
    # macOS puts a `._NAME` beside each file that it archives.
    found = sorted(path for path in folder.rglob("[!.]*.json") if path.is_file())
    return [str(given / path.relative_to(folder)) for path in found]


def read_results(
    directory: Path, given: Sequence[str]
) -> tuple[list[TargetResult], list[TargetResult]]:
    """Read the results in files and folders.

    The second list has those of their failures which `bisect` found that the old locks have too.
    """
    results, known = [], []
    for file in (file for each in given for file in saved_files(directory, each)):
        document = read_document(directory, file, _HINT)
        for result in results_in(document, file):
            results.append(result)
            known.append(_known_in(result, document))
    # One file's word does not excuse a failure that another file holds to be new.
    new = set()
    for result, excused in zip(results, known, strict=True):
        new |= {
            (result.name, probe.name) for probe in result.failures if probe not in excused.probes
        }
    return results, [
        replace(each, probes=tuple(p for p in each.probes if (each.name, p.name) not in new))
        for each in known
    ]


def results_in(document: dict[str, Any], file: str) -> list[TargetResult]:
    """The results in a saved document. Raises InputError if they are not valid."""
    if isinstance(error := document.get("error"), dict):
        cause = LINE.read(str(error.get("message")), "", [])
        raise InputError(f"{file} holds an error and no result: {cause}", hint="verify again")
    problems: list[str] = []
    entries = (_DOCUMENT.read(document, "", problems) or {}).get("targets", ())
    # The JSON of `report` has a placeholder for each result that it lacked.
    results = [_result(each, problems) for each in entries if each.get("standing") != "missing"]
    raise_problems(problems, f"{file} is not a result of `verify`", _HINT)
    return results


def _known_in(result: TargetResult, document: dict[str, Any]) -> TargetResult:
    """The result with only the probes that its document lists as `known` failures.

    A lock that does not install has shown nothing, whether or not the old one still does.
    """
    known = PROBES_ON_TARGETS.read(document.get("known"), "", []) or ()
    names = {each["probe"] for each in known if each["target"] == result.name} - {INSTALL}
    return replace(result, probes=tuple(probe for probe in result.probes if probe.name in names))


def _result(entry: dict[str, Any], problems: list[str]) -> TargetResult:
    """Build a target's result from its checked entry, noting a status that its probes belie."""
    stated = entry.pop("status", "passed")
    is_from_report = bool(entry.pop("standing", None))
    entry["probes"] = tuple(
        ProbeResult(**{"detail": "", **each}) for each in entry.get("probes", ())
    )
    defaults: dict[str, Any] = {"accelerator": "", "platform": "", "evidence": None}
    result = TargetResult(**defaults | entry)
    if stated == "incomplete" and result.status != stated:
        result = replace(result, incomplete=True)
    # The probes decide the status, which must not come out better than the file says.
    is_better = stated == "failed" or (stated == "skipped" and result.status == "passed")
    if is_better and not (result.failures or is_from_report):
        problems.append(f"target `{result.name}`: its status is {stated}, yet no probe failed")
    return result
