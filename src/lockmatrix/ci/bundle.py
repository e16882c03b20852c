"""Carry locks between CI jobs in one file.

The job that made it ran untrusted packages. So a bundle names targets and never paths: whatever
it contains, applying it can change the locks and nothing else.
"""

from collections.abc import Sequence
from pathlib import Path

from lockmatrix.ci.tampering import refuse_tampered
from lockmatrix.errors import InputError
from lockmatrix.formats.json_files import read_document
from lockmatrix.formats.locks import parse_lock, refuse_hand_written
from lockmatrix.formats.state import read_state, with_missing_locks
from lockmatrix.model.project import Project, Target
from lockmatrix.system.files import Files
from lockmatrix.system.progress import Progress
from lockmatrix.system.transaction import write_files

_HINT = "save one with `lockmatrix bundle --save FILE`, from the same commit"


def apply_bundle(
    project: Project,
    files: Files,
    targets: Sequence[Target],
    directory: Path,
    file: str,
    progress: Progress,
) -> list[str]:
    """Replace the targets' locks, all or none, and return the files that changed."""
    locks = read_document(directory, file, _HINT).get("locks")
    texts = {}
    carried: dict[str | None, str] = {}
    for target in targets:
        text = locks.get(target.name) if isinstance(locks, dict) else None
        if not isinstance(text, str):
            raise InputError(f"{file} has no lock for target `{target.name}`", hint=_HINT)
        try:
            text.encode()
            parse_lock(text, files.root, target)
        except (InputError, UnicodeError) as error:
            raise InputError(f"{file}: target `{target.name}`: {error}", hint=_HINT) from error
        if carried.setdefault(target.output, text) != text:
            raise InputError(f"{file} has two different texts of {target.output}", hint=_HINT)
        if target.output and text != files.text(target.output):
            # Either of these raises if the file there is no lock, and so is the user's own.
            old = read_state(files, target, with_missing_locks(project, files))
            if not target.is_read_only:
                refuse_hand_written(target, old.text or "", old.lock)
            texts[target.output] = text
    planned = files.with_planned(texts)
    for target in targets:
        if target.output in texts:
            new = read_state(planned, target, with_missing_locks(project, planned))
            refuse_tampered(project, new, files.text(target.output))
    write_files(files, texts, progress)
    return list(texts)
