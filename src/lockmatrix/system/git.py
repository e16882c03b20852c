"""Ask git about the project's checkout."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.system import process
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.system.staging import staging

_TIMEOUT_SECONDS = 300


def git(root: Path, *arguments: str) -> str:
    """Run git in `root` and give its output. Raises InputError if it fails."""
    done = process.run(["git", *arguments], cwd=root, timeout=_TIMEOUT_SECONDS)
    if done.returncode:
        raise InputError(redact_foreign(f"git: {done.stderr.strip() or done.ending}"))
    return done.stdout


def commit_of(root: Path, revision: str) -> str:
    """The full hash of the commit that a revision names. Raises InputError if there is none."""
    if process.run(["git", "rev-parse", "--git-dir"], cwd=root).returncode:
        raise InputError(
            f"{root.name} is not a git repository, so it has no revision `{revision}`",
            hint="commit the locks first",
        )
    try:
        return git(
            root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        ).strip()
    except InputError:
        raise InputError(
            f"git has no revision `{revision}`", hint="in a shallow clone, fetch it first"
        ) from None


def file_at(root: Path, commit: str, file: str) -> bytes | None:
    """A file's content at a commit, or None if it had none. The path is relative to `root`."""
    if not git(root, "ls-tree", commit, "--", file):
        return None
    return process.run(["git", "show", f"{commit}:./{file}"], cwd=root).raw_stdout


def unmerged_versions(root: Path, files: list[str]) -> dict[str, dict[str, bytes]]:
    """The `base`, `ours` and `theirs` of each file, as far as an open merge or rebase has them."""
    sides = {"1": "base", "2": "ours", "3": "theirs"}
    versions: dict[str, dict[str, bytes]] = {}
    for entry in listed_files(root, "--unmerged", "--", *(f":(literal){file}" for file in files)):
        facts, _, file = entry.partition("\t")
        _, blob, stage = facts.split()
        data = process.run(["git", "cat-file", "blob", blob], cwd=root).raw_stdout
        versions.setdefault(file, {})[sides[stage]] = data
    return versions


def as_merge_left_it(root: Path, file: str) -> bytes:
    """A file as the open merge wrote it, with its markers. Empty if git kept no record."""
    return process.run(["git", "show", f"AUTO_MERGE:./{file}"], cwd=root).raw_stdout


def is_merged_by_line(root: Path, file: str) -> bool:
    """Whether git's attributes let it merge the file as text."""
    value = git(root, "check-attr", "merge", "--", file).split()[-1]
    return value in ("unspecified", "set", "text")


def merged_in_favour_of(side: str, texts: Mapping[str, str | None]) -> str:
    """The merge of `base`, `ours` and `theirs`, with every conflict settled for one side."""
    with staging({name: text or "" for name, text in texts.items()}) as folder:
        return git(folder, "merge-file", "--stdout", f"--{side}", "ours", "base", "theirs")


def merged_with_markers(texts: Mapping[str, str]) -> str:
    """The merge of `base`, `ours` and `theirs`, with git's markers around any conflict."""
    with staging(texts) as folder:
        done = process.run(["git", "merge-file", "--stdout", "ours", "base", "theirs"], cwd=folder)
    if done.stopped or not 0 <= done.returncode < 128:  # below that, it counts the conflicts
        raise InputError(f"git: {done.stderr.strip() or done.ending}")
    return done.stdout


def top_of(root: Path) -> Path:
    """The top of the checkout that has this folder. Outside one, the folder itself."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def listed_files(folder: Path, *options: str) -> list[str]:
    """What `git ls-files` lists in a folder. Empty outside a checkout, or with no git."""
    if shutil.which("git") is None:
        return []
    done = process.run(["git", "ls-files", "-z", *options], cwd=folder, timeout=_TIMEOUT_SECONDS)
    return [] if done.returncode else os.fsdecode(done.raw_stdout).split("\0")[:-1]
