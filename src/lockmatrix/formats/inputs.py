"""Gather what a target's input files ask for."""

from dataclasses import replace

from lockmatrix.formats.includes import Reader
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs, Options
from lockmatrix.system.files import Files
from lockmatrix.system.redaction import without_credentials


def read_inputs(files: Files, target: Target) -> Inputs:
    """Read a target's inputs, constraints and overrides."""
    if own := format_of(target).own_inputs(files, target):
        return own
    reader = Reader(files, target)
    reader.options.update(dict.fromkeys(("--extra-index-url", u) for u in target.extra_indexes))
    reader.read_all(target.inputs, "requirement")
    reader.read_all(target.constraints, "constraint")
    reader.read_all(target.overrides, "override")
    inputs = reader.inputs()
    return replace(inputs, options=_with_uv_options(inputs.options, target))


def _with_uv_options(options: Options, target: Target) -> Options:
    """The options, and those of the project's uv settings that they do not say already."""

    def plain(option: str, value: str) -> tuple[str, str]:
        return option, "" if option == "--index-url" else without_credentials(value).rstrip("/")

    known = {plain(*each) for each in options}
    more = [each for each in target.options if plain(*each) not in known]
    # uv searches the indexes of its settings before those of an input.
    own = len(set(target.extra_indexes))
    return (*options[:own], *dict.fromkeys(more), *options[own:])


def read_runtime(files: Files, target: Target) -> Inputs:
    """Read the files that must install beside a target's lock."""
    reader = Reader(files, target)
    reader.read_all(target.runtime, "requirement")
    return reader.inputs()
