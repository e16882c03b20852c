"""The option `--python`, which `verify` and `fix` share."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.errors import InputError
from lockmatrix.formats.config import find_project, find_root
from lockmatrix.formats.state import read_project_files, readable_states
from lockmatrix.installed.diagnosis import Diagnosis
from lockmatrix.installed.lock_match import target_for
from lockmatrix.installed.surroundings import find_interpreter
from lockmatrix.model.project import Project
from lockmatrix.verify.own_sources import is_project
from lockmatrix.verify.verifier import Verifier


def project_around(options: Namespace) -> Project:
    """The project that is configured or can be inferred. Unless a target is named, none will do."""
    root = find_root(options.directory)
    if options.targets or find_project(root):
        return load_or_infer(root)
    if is_project(root):
        with suppress(InputError):
            return load_or_infer(root)
    return Project(root, ())


@contextmanager
def diagnoses(verifier: Verifier, options: Namespace) -> Iterator[list[Diagnosis]]:
    """The environment as each named target, or else as the one that fits it best."""
    project = verifier.project
    interpreter = find_interpreter(options.python, options.directory)
    named = project.select(options.targets) if options.targets else ()
    files = read_project_files(project, verifier.session.progress)
    verifier = replace(verifier, beside=readable_states(project, files)[0])
    with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
        targets = named or [target_for(interpreter, project)]
        yield [Diagnosis(verifier, files, each, interpreter, Path(folder)) for each in targets]
