"""Judge what the grammar back ends answered in `conformance`, and record what they get wrong."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.conformance import read_schemas, read_wrong_cases, record_text
from lockmatrix.formats.state import read_lock
from lockmatrix.model.conformance import (
    RECORD_FILE,
    Record,
    Schema,
    Wrong,
    WrongCases,
    recorded_version,
)
from lockmatrix.model.project import Project
from lockmatrix.model.results import CONFORMANCE, ProbeResult, TargetResult
from lockmatrix.stack.protocol import NOTE
from lockmatrix.system.files import Files, HalfMergedError
from lockmatrix.system.progress import silent
from lockmatrix.system.transaction import write_files

_log = logging.getLogger(__name__)
_CASES_SHOWN = 40
_WORDS: dict[Wrong, str] = {
    "admits-invalid": "admits it, and it is invalid",
    "rejects-valid": "rejects it, and it is valid",
    "refuses-schema": "refuses the schema",
    "hangs": "hangs",
    "crashes": "crashes",
}


@dataclass
class _Comparison:
    """How the back ends' cases differ from the record. Each is described in a line."""

    #: By the name that tells the fault from others.
    broken: dict[str, str] = field(default_factory=dict)
    mended: list[str] = field(default_factory=list)
    #: Wrong before, and now wrong in another way.
    changed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Suite:
    """A project's schemas, and what its record says of them."""

    schemas: Sequence[Schema]
    record: Record
    #: With `--record`, no case fails.
    is_recording: bool = False

    @classmethod
    def read(cls, project: Project, *, is_recording: bool = False) -> "Suite":
        """Read the project's files. A record that git left in conflict may be recorded anew."""
        schemas = read_schemas(project.root, project.engine.schemas)
        try:
            return cls(schemas, read_wrong_cases(project.root), is_recording)
        except HalfMergedError as error:
            if not is_recording:
                raise InputError(str(error), hint="run `lockmatrix verify --record`") from error
            return cls(schemas, {}, is_recording)

    @property
    def questions(self) -> list[list[str]]:
        """What the probe is asked: each schema, followed by its examples."""
        return [[each.text, *(example.text for example in each.examples)] for each in self.schemas]

    def judge(self, answered: ProbeResult) -> ProbeResult:
        """Turn the probe's answers into a verdict: it fails on a case that has become wrong.

        That is one which the record lacks, or a refused schema that now hangs or crashes.
        """
        if answered.status != "passed":
            return answered
        total = sum(len(schema.examples) or 1 for schema in self.schemas)
        found, scores, back_ends = _Comparison(), [], {}
        for name, reply in answered.facts["back_ends"].items():
            version, answers = reply["version"], reply["answers"]
            wrong = self._compare(name, version, answers, found)
            counts = Counter(kind for cases in wrong.values() for kind in cases.values())
            scores.append(f"{name} {version} gets {counts.total():,} wrong")
            back_ends[name] = {"version": version, "counts": dict(counts), "wrong": wrong}
        facts = {**answered.facts, "back_ends": back_ends, "cases": total, "mended": found.mended}
        notes = [*_listed("mended", found.mended), *_listed("still wrong", found.changed)]
        notes += _listed("recorded, and no longer among the schemas", self._files_gone())
        broken = list(found.broken.values())
        if self.is_recording:
            notes = [*(_listed("now wrong", broken) if self.record else ()), *notes]
            summary = f"recording {total:,} cases: {', '.join(scores)}"
            return replace(answered, detail="\n".join([summary, *notes]), facts=facts)
        if broken:
            detail = "\n".join([*self._failure(broken), *notes])
            facts["faults"] = list(found.broken)
            return replace(answered, status="failed", detail=detail, facts=facts)
        summary = f"none of {total:,} cases has become wrong; as recorded, {', '.join(scores)}"
        if found.mended:
            notes.append(f"{NOTE}run `lockmatrix verify --record`, so that they stay mended")
        return replace(answered, detail="\n".join([summary, *notes]), facts=facts)

    def _compare(
        self, back_end: str, version: str, answers: Sequence[Mapping[str, Any]], found: _Comparison
    ) -> WrongCases:
        """One back end's wrong cases. How they differ from the record is added to `found`."""
        basis = recorded_version(self.record, back_end, version)
        recorded = self.record[back_end][basis] if basis else {}
        wrong: dict[str, dict[str, Wrong]] = {}
        for schema, answer in zip(self.schemas, answers, strict=True):
            known, now = recorded.get(schema.file, {}), dict(_wrong_in(schema, answer))
            why = "".join(answer.get(key, "") for key in ("refuses", "hangs", "crashes"))
            why = f" ({' '.join(why.split()):.200})" if why else ""
            for case, kind in now.items():
                wrong.setdefault(schema.file, {})[case] = kind
                line = f"{schema.file}: `{case}`: {back_end} {version} {_WORDS[kind]}{why}"
                # A schema that was wrong as a whole had no example right.
                before = known.get(case, known.get(schema.name))
                if before is None or (kind in ("hangs", "crashes") and before == "refuses-schema"):
                    found.broken[f"{back_end} {schema.file}: {case}"] = line
                elif before != kind:
                    found.changed.append(line)
            if schema.name not in now:
                for case in (schema.name, *(example.name for example in schema.examples)):
                    if case in known and case not in now:
                        found.mended.append(f"{schema.file}: `{case}` on {back_end} {version}")
        return wrong

    def _files_gone(self) -> list[str]:
        """The files that the record names and no pattern matches, so that they are not tested."""
        recorded: set[str] = set()
        for versions in self.record.values():
            for by_file in versions.values():
                recorded.update(by_file)
        return sorted(recorded - {schema.file for schema in self.schemas})

    def _failure(self, broken: Sequence[str]) -> Iterator[str]:
        yield broken[0] + (f" (and {len(broken) - 1:,} more)" if broken[1:] else "")
        yield from broken[1:_CASES_SHOWN]
        if broken[_CASES_SHOWN:]:
            yield f"and {len(broken) - _CASES_SHOWN:,} more, which `--format json` lists"
        if self.record:
            yield "hint: if you can live with that, run this `verify` again with `--record`"
        else:
            yield f"hint: no back end is perfect; `lockmatrix verify --record` writes {RECORD_FILE}"


def _wrong_in(schema: Schema, answer: Mapping[str, Any]) -> Iterator[tuple[str, Wrong]]:
    """The name of each case that an answer gets wrong, and how."""
    if "fits" in answer:
        for example, fits in zip(schema.examples, answer["fits"], strict=True):
            if fits != example.is_valid:
                yield example.name, "admits-invalid" if fits else "rejects-valid"
    elif "refuses" in answer:
        for case in schema.examples or (schema,):
            yield case.name, "refuses-schema"
    else:
        yield schema.name, "hangs" if "hangs" in answer else "crashes"


def _listed(heading: str, lines: Sequence[str]) -> list[str]:
    notes = [f"{NOTE}{heading}: {line}" for line in lines[:_CASES_SHOWN]]
    if lines[_CASES_SHOWN:]:
        notes.append(f"{NOTE}{heading}: {len(lines) - _CASES_SHOWN:,} more")
    return notes


def write_wrong_cases(project: Project, results: Sequence[TargetResult]) -> bool:
    """Record the wrong cases in the results, keeping those that other targets are judged by.

    Returns False, and writes nothing, if no back end has answered.
    """
    files = Files(project.root)
    files.data(RECORD_FILE)  # so that it is not written over if it changes from here on
    record: dict[str, dict[str, dict[str, dict[str, Wrong]]]] = {}
    for result in results:
        for probe in result.probes:
            if probe.name != CONFORMANCE:
                continue
            for name, found in probe.facts.get("back_ends", {}).items():
                by_file = record.setdefault(name, {}).setdefault(str(Version(found["version"])), {})
                for file, cases in found["wrong"].items():
                    by_file.setdefault(file, {}).update(cases)
    if not record:
        return False
    old = Suite.read(project, is_recording=True).record
    whole: dict[str, dict[str, WrongCases]] = {name: dict(each) for name, each in record.items()}
    for name, locked in _locked_versions(project, files, old):
        basis = recorded_version(old, name, locked)
        if basis and locked not in record.get(name, ()):
            whole.setdefault(name, {}).setdefault(basis, old[name][basis])
    write_files(files, {RECORD_FILE: record_text(whole)}, silent)
    _log.info("wrote %s; commit it", RECORD_FILE)
    return True


def _locked_versions(project: Project, files: Files, record: Record) -> Iterator[tuple[str, str]]:
    """Each recorded back end, with every version of it that a lock has."""
    for target in project.targets:
        with suppress(InputError):  # an image may have only its own lock
            lock = read_lock(files, target)
            for name in record:
                if lock and (version := lock.version_of(name)):
                    yield name, str(version)
