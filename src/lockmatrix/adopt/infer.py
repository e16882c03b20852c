"""The project that a tree's files describe, when it has no configuration."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from packaging.version import Version

from lockmatrix.adopt.lock_inputs import includes_another, project_table
from lockmatrix.adopt.scan import Scan, inside, scan_tree
from lockmatrix.adopt.translate import Translation, accelerator_for, translate
from lockmatrix.checks.freshness import find_stale_locks
from lockmatrix.errors import InputError
from lockmatrix.formats.cargo import crates_in
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.config import CONFIG_FILE, DEFAULTS, build_project
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.state import read_lock, read_states
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Crate, Project, Target
from lockmatrix.system.files import Files, read_text

_PYTHONS = ("3.12", "3.13", "3.14", "3.10", "3.9")
_PLATFORMS = (DEFAULTS["platform"], "aarch64-apple-darwin", "x86_64-pc-windows-msvc")


def infer_project(root: Path) -> Project:
    """Make a project from a tree's locks and requirement files, or raise InputError."""
    found = scan_tree(root)
    translations, skipped = translate_all(root, found.locks)
    locked = targets_of(root, {name: each.table for name, each in translations.items()})
    names = dict(zip(found.locks, _names(list(found.locks)), strict=True))
    locked += tuple(_bare_locks(root, {file: names[file] for file in skipped}))
    loose = loose_targets(root, found.requirement_files, locked)
    if not locked and not loose:
        raise InputError(
            f"{root} has no configuration, no lock made by uv or pip-compile, and no "
            "requirement files",
            hint="run `lockmatrix init` to start from pyproject.toml",
        )
    crates = tuple(tracking_crates(root, found, locked))
    return Project(root, (*locked, *loose), same_version=("xgrammar",), crates=crates)


def targets_of(root: Path, tables: Mapping[str, dict[str, Any]]) -> tuple[Target, ...]:
    """The targets that these `[targets.NAME]` tables would configure."""
    return build_project(root, {"targets": tables}, "", CONFIG_FILE).targets if tables else ()


def translate_all(
    root: Path, commands: Mapping[str, CompileCommand]
) -> tuple[dict[str, Translation], dict[str, str]]:
    """Translate each lock's command.

    Returns the translations by target name, and by path the reason why a lock has none.
    """
    translations, skipped = {}, {}
    for name, (output, command) in zip(_names(list(commands)), commands.items(), strict=True):
        try:
            translation = translate(root, inside(root, "", output), command)
            if output in translation.table["inputs"]:
                raise InputError("it is its own input")
        except (InputError, OSError) as error:
            skipped[output] = getattr(error, "strerror", None) or str(error)
        else:
            _assume_the_rest(root, name, translation)
            translations[name] = translation
    return translations, skipped


def _assume_the_rest(root: Path, name: str, translation: Translation) -> None:
    """Fill in the Python and platform that a command does not name.

    It ran on some machine, and the lock's markers tell which: the guess under which the lock is
    least stale wins.
    """
    table = translation.table
    usual = {"python": [oldest_python(root), *_PYTHONS], "platform": _PLATFORMS}
    unknown = {key: values for key, values in usual.items() if key not in table}
    if not unknown:
        return

    def staleness(guess: dict[str, str]) -> int:
        project = Project(root, targets_of(root, {name: table | guess}))
        return len(list(find_stale_locks(project, read_states(project, Files(root))[0])))

    guesses = [dict(zip(unknown, values, strict=True)) for values in product(*unknown.values())]
    with suppress(InputError):  # whoever reads the files next reports it
        if staleness(guesses[0]):
            guesses.sort(key=staleness)
    table |= guesses[0]
    translation.notes += [f"no {key} is given, so {table[key]} is assumed" for key in unknown]


def oldest_python(root: Path) -> str:
    """The lowest Python that `requires-python` allows, or our default if that is newer."""
    table = project_table(root, "pyproject.toml") if (root / "pyproject.toml").is_file() else {}
    floor = re.search(r"[>~=]=\s*(3\.\d+)", str(table.get("requires-python")))
    return str(max(Version(DEFAULTS["python"]), Version(floor[1] if floor else "0")))


def _bare_locks(root: Path, names: Mapping[str, str]) -> Iterator[Target]:
    """A target for each lock whose inputs cannot be read.

    The lock serves as its own input, so that its pins are still seen.
    """
    platform = Platform.parse(DEFAULTS["platform"], oldest_python(root))
    for file, name in names.items():
        text = read_text(root, file)
        if not file.endswith(".toml") and not includes_another(text):
            yield Target(name, accelerator_for(file, text=text), platform, (file,), file)


def _names(files: list[str]) -> list[str]:
    """A target name for each file, the shortest that tells it from the others.

    requirements/test/cpu.txt is `cpu` or `test-cpu`.
    """

    def name_for(path: str) -> str:
        words = re.findall(r"[A-Za-z0-9]+(?:\.\d+)*", posixpath.splitext(path)[0])
        text = "-".join(word for word in words if word not in ("requirements", "pylock"))[:60]
        return {"": "main", "all": "all-extras"}.get(text, text)

    short_names = [name_for(posixpath.basename(file)) for file in files]
    names = []
    for short, file in zip(short_names, files, strict=True):
        names.append(short if short_names.count(short) == 1 else name_for(file))
    # A name that is still taken gets its position as a suffix.
    return [
        f"{name}-{index}" if name in names[:index] else name for index, name in enumerate(names)
    ]


def loose_targets(root: Path, files: list[str], locked: tuple[Target, ...]) -> list[Target]:
    """A target with no lock for each requirements file that no other file or target includes."""
    default = Platform.parse(DEFAULTS["platform"], DEFAULTS["python"])
    platform = locked[0].platform if locked else default
    candidates = [Target(file, accelerator_for(file), platform, (file,), None) for file in files]
    covered = set()
    for target in (*locked, *candidates):
        for demand in read_inputs(Files(root), target).requirements:
            if demand.file != target.name:
                covered.add(demand.file)
    return [target for target in candidates if target.name not in covered]


def tracking_crates(root: Path, found: Scan, locked: tuple[Target, ...]) -> Iterator[Crate]:
    """Crates whose version names a locked package's release: `0.3.0+xgrammar.0.2.7`."""
    files = Files(root)
    for lockfile in found.cargo_locks:
        try:
            crates = crates_in(read_text(root, lockfile), lockfile)
        except InputError:
            continue  # nobody has said that this file matters
        for name, version in crates:
            tracks = re.search(r"\+([a-z][\w-]*)\.\d+\.\d+\.\d+", version)
            if tracks and any(_has_pin(files, target, tracks[1]) for target in locked):
                yield Crate(lockfile, name, tracks[1])


def _has_pin(files: Files, target: Target, name: str) -> bool:
    # Most such crates name a C library, and looking for the word spares reading every lock.
    if name not in (files.text(target.output or "") or ""):
        return False
    lock = read_lock(files, target)
    return lock is not None and name in lock.by_name
