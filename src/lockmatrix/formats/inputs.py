"""Gather what a target's input files ask for."""

from lockmatrix.formats.includes import Reader
from lockmatrix.formats.uv_project import read_uv_project
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.system.files import Files


def read_inputs(files: Files, target: Target) -> Inputs:
    """Read a target's inputs, constraints and overrides."""
    if target.is_view:
        return read_uv_project(files, target)
    reader = Reader(files, target)
    reader.options.update(dict.fromkeys(("--extra-index-url", u) for u in target.extra_indexes))
    reader.read_all(target.inputs, "requirement")
    reader.read_all(target.constraints, "constraint")
    reader.read_all(target.overrides, "override")
    return reader.inputs()


def read_runtime(files: Files, target: Target) -> Inputs:
    """Read the files that must install beside a target's lock."""
    reader = Reader(files, target)
    reader.read_all(target.runtime, "requirement")
    return reader.inputs()
