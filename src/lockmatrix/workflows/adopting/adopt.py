"""Propose the configuration under which a project's existing locks stay as they are."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml
from packaging.version import Version

from lockmatrix.checks.agreement import locks_of, spread, versions_of
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand, commands_in_hooks
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.state import TargetState, read_states
from lockmatrix.formats.text import read_text
from lockmatrix.formats.uv_config import uv_config_in
from lockmatrix.model import reachable
from lockmatrix.project import Project, Target
from lockmatrix.vendors import KEY_PACKAGES, TORCH_FAMILY, is_triton, public
from lockmatrix.workflows.adopting.infer import (
    loose_targets,
    targets_of,
    tracking_crates,
    translate_all,
)
from lockmatrix.workflows.adopting.proposal import Proposal
from lockmatrix.workflows.adopting.survey import Survey, inside

HOOKS_FILE = ".pre-commit-config.yaml"

_UV_KEYS_LEFT_BEHIND = ("sources", "dependency-metadata", "build-constraint-dependencies")


def hook_commands(root: Path) -> dict[str, CompileCommand]:
    """By the lock that each writes."""
    if not (root / HOOKS_FILE).is_file():
        return {}
    try:
        # Every scalar stays a string, so that Python 3.10 does not become 3.1.
        commands = commands_in_hooks(yaml.load(read_text(root, HOOKS_FILE), yaml.BaseLoader) or {})
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(f"cannot read {HOOKS_FILE}: {error}") from error
    hooks = {}
    for command in filter(lambda each: each.inputs, commands):
        output = command.last("output-file") or f"{posixpath.splitext(command.inputs[0])[0]}.txt"
        hooks[inside(root, "", output)] = command
    return hooks


def adopt(root: Path, found: Survey, hooks: dict[str, CompileCommand]) -> Proposal:
    # A hook is what would run next, so it wins; only a header knows pip-compile's Python.
    commands = found.locks | {
        output: hook.over({"python-version": found.locks.get(output, hook).last("python-version")})
        for output, hook in hooks.items()
    }
    translations, skipped = translate_all(root, commands)
    for name, each in list(translations.items()):
        if each.is_universal:
            skipped[translations.pop(name).table["output"]] = "it serves every platform at once"
    proposal = Proposal({name: each.table for name, each in translations.items()})
    proposal.notes += [f"{file} is left out: {reason}" for file, reason in skipped.items()]
    proposal.notes += [
        f"{name}: {note}" for name, each in translations.items() for note in each.notes
    ]
    targets = targets_of(root, proposal.targets)
    states = read_states(Project(root, targets))
    for state in states:
        if "torch" in state.target.omit:
            _provide_torch(proposal, state, _torch_versions(root, found, state, states))
    proposal.top["same-version"] = list(_agreed(proposal, states))
    proposal.top["cargo"] = [
        {"lockfile": crate.lockfile, "crate": crate.name, "tracks": crate.tracks}
        for crate in tracking_crates(root, found, targets)
    ]
    uv = uv_config_in(root)
    left = [key for key in _UV_KEYS_LEFT_BEHIND if key in uv]
    left += ["exclude-dependencies"] * any(
        isinstance(e, dict) for e in uv.get("exclude-dependencies", ())
    )
    proposal.notes += [f"the tables under uv's `{key}` do not carry over" for key in left]
    if hooks:
        proposal.notes.append(f"replace the pip-compile hooks in {HOOKS_FILE} with lockmatrix's")
    return proposal


def _agreed(proposal: Proposal, states: list[TargetState]) -> Iterator[str]:
    for name in KEY_PACKAGES:
        versions = versions_of(name, locks_of(states))
        if len(set(versions.values())) == 1:
            yield name
        elif versions:
            proposal.notes.append(
                f"`{name}` is not in `same-version`, since the locks disagree: {spread(versions)}"
            )


def _provide_torch(
    proposal: Proposal, state: TargetState, versions: Iterator[tuple[Version, str]]
) -> None:
    """A list of packages hidden along with torch becomes `torch.provided`."""
    name = state.target.name
    table = proposal.targets[name]
    version, source = next(versions, (None, ""))
    if version is None:
        proposal.notes.append(
            f"{name}: torch is hidden; set `torch.provided` to the image's version"
        )
        return
    table["torch"] = {"provided": str(public(version)), **table.get("torch", {})}
    proposal.notes.append(
        f"{name}: the provided torch is taken to be {public(version)}, as in {source}"
    )
    hidden = [each for each in table.pop("omit") if not _comes_with_torch(each, state.target)]
    # Excluding a package takes its dependencies along, and the lock may hold some.
    roots = [*(demand.name for demand in state.inputs.requirements), *TORCH_FAMILY]
    needed = reachable(state.lock.pins, roots, lambda parent, _: parent not in hidden)
    holders = {name for pin in state.lock.pins if pin.name not in needed for name in pin.parents}
    omit = [each for each in hidden if each in holders]
    exclude = [*table.get("exclude", ()), *(each for each in hidden if each not in omit)]
    table |= {key: names for key, names in (("exclude", exclude), ("omit", omit)) if names}


def _comes_with_torch(name: str, target: Target) -> bool:
    if is_triton(name):
        return target.accelerator != "cpu"
    return name in TORCH_FAMILY or name.startswith(("nvidia-", "cuda-"))


def _torch_versions(
    root: Path, found: Survey, state: TargetState, states: list[TargetState]
) -> Iterator[tuple[Version, str]]:
    """Guesses at the hidden torch, with where each is from. The best come first."""
    target = state.target
    demands = [*state.inputs.demands, *state.runtime.demands]
    loose = loose_targets(root, found.requirement_files, tuple(s.target for s in states))
    for other in sorted(loose, key=lambda each: target.name not in each.name):
        if other.accelerator == target.accelerator:
            demands += read_inputs(root, replace(other, platform=target.platform)).demands
    for demand in demands:
        if demand.name == "torch" and demand.exact_version:
            yield demand.exact_version, str(demand.origin)
    for other_state in states:
        if version := other_state.lock.version_of("torch"):
            yield version, str(other_state.target.output)
