"""The targets that a uv.lock describes: one for each extra or group that stands apart."""

import posixpath

from lockmatrix.adopt.glibc import with_glibc_for
from lockmatrix.adopt.guesses import (
    PLATFORMS,
    Candidate,
    likely_python,
    raise_glibc,
    settle_accelerator,
)
from lockmatrix.adopt.names import accelerator_in
from lockmatrix.errors import InputError
from lockmatrix.formats.uv_lock import Package, Part, UvLock, parse_uv_lock, reading
from lockmatrix.formats.uv_views import holds, parse_view
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Guess, Skipped
from lockmatrix.system.files import Files


def views_of(files: Files, file: str, skipped: list[Skipped]) -> dict[str, Candidate]:
    """The lock's targets, each under a path to name it by. Raises InputError if it is no lock.

    A target that cannot be read is added to `skipped`.
    """
    whole = parse_uv_lock(files.text(file) or "", file)
    folder = posixpath.dirname(file)
    with reading(file):
        tables = _tables(files, whole)
    views = {}
    for label, candidate in tables.items():
        try:
            _complete(files, whole, candidate, label)
        except InputError as error:
            skipped.append(Skipped(file, str(error), is_fault=True))
        else:
            views[_path_for(folder, label)] = candidate
    return views


def _path_for(folder: str, label: str) -> str:
    """A path that gives a view its name: its extra's or group's, or else its folder's."""
    return f"{posixpath.join(folder, label).rstrip('/') or 'main'}.lock"


def _tables(files: Files, whole: UvLock) -> dict[str, Candidate]:
    """By extra or group, the target for it. The one with no name has all that goes together."""
    members = {member.pin.name: member for member in whole.members}
    parts = [Part(name, "extra", each) for name, m in members.items() for each in m.extras]
    parts += [Part(name, "group", each) for name, m in members.items() for each in m.groups]
    parts += [Part("", "group", each) for each in whole.manifest.get("dependency-groups", ())]
    conflicting = [part for each in whole.conflicts for part in each if part.package in members]
    apart = list(dict.fromkeys(conflicting)) or [p for p in parts if accelerator_in(p.name)]
    rest = [part for part in parts if part not in apart]

    tables: dict[str, Candidate] = {}
    # The root's own extras get the plain names.
    for part in sorted(apart, key=lambda each: [*members, ""].index(each.package)):
        label = part.name or part.package
        if label in tables:
            label = (
                f"{part.package}-{label}"
                if part.package != next(iter(members))
                else f"{label}-{part.kind}"
            )
        projects = [members[part.package]] if part.package else []
        tables[label] = _candidate(files, whole, projects, [part])
    # An extra such as `all` may name those that stand apart, and then belongs with none.
    together = [part for part in rest if not _names_any(members.get(part.package), part, apart)]
    if not conflicting and (together or not apart):
        tables[""] = _candidate(files, whole, whole.members, together)
        rest = [part for part in rest if part not in together]
    if rest:
        names = list(dict.fromkeys(part.name for part in rest))
        reason = f"no target has these other extras and groups of {whole.file}: {', '.join(names)}"
        first = next(iter(tables.values()))
        first.guesses.append(Guess("extras", ", ".join(filter(None, tables)), reason))
    return tables


def _names_any(project: Package | None, part: Part, others: list[Part]) -> bool:
    """Whether an extra asks for one of its project's other extras."""
    entries = project.table.get("metadata", {}).get("requires-dist", ()) if project else ()
    for entry in entries:
        if entry["name"] == part.package and f"extra == '{part.name}'" in entry.get("marker", ""):
            named = [Part(part.package, "extra", extra) for extra in entry.get("extras", ())]
            if not set(named).isdisjoint(others):
                return True
    return False


def _candidate(
    files: Files, whole: UvLock, projects: list[Package], parts: list[Part]
) -> Candidate:
    folders = [project.folder or "" for project in projects]
    if not folders or any(not part.package for part in parts):
        folders.insert(0, posixpath.dirname(whole.file))
    inputs = [posixpath.normpath(posixpath.join(each, "pyproject.toml")) for each in folders]
    table = {"output": whole.file, "inputs": list(dict.fromkeys(inputs))}
    for kind in ("extra", "group"):
        if names := list(dict.fromkeys(part.name for part in parts if part.kind == kind)):
            table[f"{kind}s"] = names
    candidate = Candidate(table, is_universal=True)
    if missing := [file for file in inputs if not (files.root / file).is_file()]:
        candidate.notes.append(f"{missing[0]} is not checked out, and `lock` needs it")
    return candidate


def _complete(files: Files, whole: UvLock, candidate: Candidate, label: str) -> None:
    """Choose the view's Python, platform and accelerator."""
    python, reason = likely_python(files, whole.file, whole.requires_python)
    candidate.assume("python", python, reason)
    with reading(whole.file):
        served = [
            name
            for name in PLATFORMS
            if any(holds(each, Platform.parse(name, python)) for each in whole.environments)
        ]
    candidate.assume(
        "platform", (served or PLATFORMS)[0], "the lock serves several, and one is checked"
    )
    target = candidate.target(files.root, label[:64] or "main")
    lock = parse_view(whole.text, target)
    settle_accelerator(candidate, lock, label, posixpath.dirname(whole.file))
    with reading(whole.file):
        lines = {pin.location for pin in lock.pins}
        releases = [each.filenames for each in whole.packages if each.pin.location in lines]
    raise_glibc(candidate, with_glibc_for(target.platform, releases))
