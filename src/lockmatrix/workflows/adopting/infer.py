"""The project that a tree's files describe, when it has no configuration."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.cargo import crates_in
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.config import CONFIG_FILE, DEFAULTS, build_project, find_project, find_root
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.text import read_text
from lockmatrix.formats.uv_config import uv_config_in
from lockmatrix.platforms import Platform
from lockmatrix.project import Crate, Project, Target
from lockmatrix.workflows.adopting.survey import Survey, survey
from lockmatrix.workflows.adopting.translate import Translation, accelerator_for, translate


def load_or_infer(directory: Path) -> Project:
    root = find_root(directory)
    return find_project(root) or infer_project(root)


def infer_project(root: Path) -> Project:
    found = survey(root)
    translations, skipped = translate_all(root, found.locks)
    locked = targets_of(root, {name: each.table for name, each in translations.items()})
    loose = loose_targets(root, [*found.requirement_files, *skipped], locked)
    if not locked and not loose:
        raise InputError(
            f"{root} has no configuration, no lock made by uv or pip-compile, and no "
            "requirement files",
            hint="run `lockmatrix init` to start from pyproject.toml",
        )
    crates = tuple(tracking_crates(root, found, locked))
    return Project(root, (*locked, *loose), same_version=("xgrammar",), crates=crates)


def targets_of(root: Path, tables: Mapping[str, dict[str, Any]]) -> tuple[Target, ...]:
    return build_project(root, {"targets": tables}, "", CONFIG_FILE).targets if tables else ()


def translate_all(
    root: Path, commands: Mapping[str, CompileCommand]
) -> tuple[dict[str, Translation], dict[str, str]]:
    """Translations by target name; and by path, why a lock has none."""
    uv = uv_config_in(root)
    by_path, skipped = {}, {}
    for output, command in commands.items():
        try:
            by_path[output] = translate(root, output, command, uv)
        except InputError as error:
            skipped[output] = str(error)
    return dict(zip(_names(list(by_path)), by_path.values(), strict=True)), skipped


def _names(files: list[str]) -> list[str]:
    """The shortest that tell the files apart: requirements/test/cpu.txt is `cpu` or `test-cpu`."""

    def name(path: str) -> str:
        words = re.findall(r"[A-Za-z0-9]+(?:\.\d+)*", posixpath.splitext(path)[0])
        text = "-".join(word for word in words if word not in ("requirements", "pylock"))[:60]
        return {"": "main", "all": "all-extras"}.get(text, text)

    short = [name(posixpath.basename(file)) for file in files]
    names = [
        each if short.count(each) == 1 else name(file)
        for each, file in zip(short, files, strict=True)
    ]
    return [f"{each}-{n}" if each in names[:n] else each for n, each in enumerate(names)]


def loose_targets(root: Path, files: list[str], locked: tuple[Target, ...]) -> list[Target]:
    """One for each requirements file that no other file, and no target, includes."""
    default = Platform.parse(DEFAULTS["platform"], DEFAULTS["python"])
    platform = locked[0].platform if locked else default
    candidates = [Target(file, accelerator_for(file), platform, (file,), None) for file in files]
    covered = {
        demand.origin.file
        for target in (*locked, *candidates)
        for demand in read_inputs(root, target).requirements
        if demand.origin.file != target.name
    }
    return [target for target in candidates if target.name not in covered]


def tracking_crates(root: Path, found: Survey, locked: tuple[Target, ...]) -> Iterator[Crate]:
    """Crates whose version names a locked package's release: `0.3.0+xgrammar.0.2.7`."""
    for lockfile in found.cargo_locks:
        for name, version in crates_in(root, lockfile):
            tracks = re.search(r"\+([a-z][\w-]*)\.\d+\.\d+\.\d+", version)
            outputs = (t.output for t in locked if t.output and (root / t.output).is_file())
            if tracks and any(f"\n{tracks[1]}==" in read_text(root, file) for file in outputs):
                yield Crate(lockfile, name, tracks[1])
