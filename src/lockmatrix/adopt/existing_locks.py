"""Propose the configuration under which a project's existing locks stay as they are."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from lockmatrix.adopt.infer import loose_targets, targets_of, tracking_crates, translate_all
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.adopt.scan import Scan
from lockmatrix.checks.agreement import locks_of, versions_of
from lockmatrix.checks.wording import spread
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand, commands_in_hooks
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.state import read_states
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import Url, parse_source
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import KEY_PACKAGES, TORCH_FAMILY, is_triton, public, vendor_of
from lockmatrix.system.files import Files, read_text, relative_to
from lockmatrix.system.redaction import without_credentials

HOOKS_FILE = ".pre-commit-config.yaml"


def hook_commands(root: Path) -> dict[str, CompileCommand]:
    """The compile commands in the pre-commit hooks, by the lock that each writes."""
    if not (root / HOOKS_FILE).is_file():
        return {}
    try:
        # Every scalar stays a string, so that Python 3.10 does not become 3.1.
        commands = commands_in_hooks(yaml.load(read_text(root, HOOKS_FILE), yaml.BaseLoader) or {})
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(f"cannot read {HOOKS_FILE}: {error}") from error
    hooks = {}
    for command in commands:
        if not command.inputs:
            continue
        output = command.last("output-file") or f"{posixpath.splitext(command.inputs[0])[0]}.txt"
        hooks[relative_to(root, root / output)] = command
    return hooks


def adopt(root: Path, found: Scan, hooks: dict[str, CompileCommand]) -> Proposal:
    """Propose a target for each lock that a header or a hook describes, and note the rest."""
    # A hook is what would run next, so it wins; only a header knows pip-compile's Python.
    commands = dict(found.locks)
    for output, hook in hooks.items():
        python = found.locks.get(output, hook).last("python-version")
        commands[output] = hook.over({"python-version": python})
    translations, skipped = translate_all(root, commands)
    for name, translation in list(translations.items()):
        if translation.is_universal:
            del translations[name]
            skipped[translation.table["output"]] = "it serves every platform at once"
    proposal = Proposal({name: translation.table for name, translation in translations.items()})
    proposal.notes += [f"{file} is left out: {reason}" for file, reason in skipped.items()]
    concerned = defaultdict(list)
    for name, translation in translations.items():
        for note in translation.notes:
            concerned[note].append(name)
    proposal.notes += [f"{', '.join(names)}: {note}" for note, names in concerned.items()]
    targets = targets_of(root, proposal.targets)
    states = read_states(Project(root, targets), Files(root))
    for state in states:
        _keep_indexes(proposal, state, commands[state.target.output or ""])
        if "torch" in state.target.omit:
            _provide_torch(proposal, state, _torch_versions(root, found, state, states))
    proposal.top["same-version"] = list(_agreed(proposal, states))
    proposal.top["cargo"] = [
        {"lockfile": crate.lockfile, "crate": crate.name, "tracks": crate.tracks}
        for crate in tracking_crates(root, found, targets)
    ]
    if hooks:
        proposal.notes.append(f"replace the pip-compile hooks in {HOOKS_FILE} with lockmatrix's")
    return proposal


def _agreed(proposal: Proposal, states: list[TargetState]) -> Iterator[str]:
    """The key packages on whose version the locks agree. Each disagreement gets a note."""
    for name in KEY_PACKAGES:
        versions = versions_of(name, locks_of(states))
        if len(set(versions.values())) == 1:
            yield name
        elif versions:
            proposal.notes.append(
                f"`{name}` is not in `same-version`, since the locks disagree: {spread(versions)}"
            )


def _keep_indexes(proposal: Proposal, state: TargetState, command: CompileCommand) -> None:
    """Copy the indexes that a lock names into its target's configuration.

    uv keeps indexes out of its header, so the lock's own lines may be the only record.
    """
    name = state.target.name
    table = proposal.targets[name]
    known = {without_credentials(value).rstrip("/") for _, value in state.inputs.options}
    for option, value in state.lock.options:
        place = without_credentials(value)
        if place.rstrip("/") in known:
            continue
        if option == "--extra-index-url" and isinstance(parse_source(place), Url):
            table["extra-indexes"] = [*table.get("extra-indexes", ()), place]
        elif option == "--find-links":
            proposal.notes.append(f"{name}: put the lock's `{option} {place}` in an input")
    has_extra = "extra-indexes" in table or state.inputs.values_of("--extra-index-url")
    if has_extra and not command.is_uv:
        table["index-strategy"] = "unsafe-best-match"  # as pip always does


def _provide_torch(
    proposal: Proposal, state: TargetState, versions: Iterator[tuple[Version, str]]
) -> None:
    """Turn a target's list of packages hidden along with torch into `torch.provided`."""
    name = state.target.name
    table = proposal.targets[name]
    with_torch = {pin.name for pin in state.lock.pins if _is_torchs_own(pin)}
    if with_torch and state.target.accelerator == "cuda":
        proposal.notes.append(f"{name}: torch stays hidden, and its runtime stays locked")
        return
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
    if with_torch:
        leaving = ", ".join(sorted(with_torch))
        proposal.notes.append(f"{name}: these go with torch, and will leave the lock: {leaving}")
    _split_hidden(table, state)


def _split_hidden(table: dict[str, Any], state: TargetState) -> None:
    """Drop from `omit` what comes with torch, and move to `exclude` what safely can go there."""
    asked = {demand.name for demand in state.inputs.requirements} - TORCH_FAMILY
    hidden = [
        name
        for name in table.pop("omit")
        if name in asked or not _comes_with_torch(name, state.target)
    ]
    # Excluding a package takes its dependencies along, and the lock may pin some.
    roots = asked | TORCH_FAMILY
    needed = reachable(state.lock.pins, roots, lambda parent, _: parent not in hidden)
    parents_to_keep: set[str] = set()
    for pin in state.lock.pins:
        if pin.name not in needed:
            parents_to_keep.update(pin.parents)
    omit = [name for name in hidden if name in parents_to_keep]
    exclude = [*table.get("exclude", ()), *(name for name in hidden if name not in omit)]
    if exclude:
        table["exclude"] = exclude
    if omit:
        table["omit"] = omit


def _is_torchs_own(pin: Pin) -> bool:
    """Whether a pin is of torch's family, or a vendor's runtime that torch alone needs."""
    is_runtime = vendor_of(pin.name) is not None
    return pin.name in TORCH_FAMILY or (is_runtime and pin.parents == ("torch",))


def _comes_with_torch(name: str, target: Target) -> bool:
    if is_triton(name):
        return target.accelerator != "cpu"
    return name in TORCH_FAMILY or name.startswith(("nvidia-", "cuda-"))


def _torch_versions(
    root: Path, found: Scan, state: TargetState, states: list[TargetState]
) -> Iterator[tuple[Version, str]]:
    """Guesses at the hidden torch, with where each is from. The best come first."""
    target = state.target
    demands = [*state.inputs.demands, *state.runtime.demands]
    loose = loose_targets(root, found.requirement_files, tuple(s.target for s in states))
    for other in sorted(loose, key=lambda each: target.name not in each.name):
        if other.accelerator == target.accelerator:
            demands += read_inputs(Files(root), replace(other, platform=target.platform)).demands
    for demand in demands:
        if demand.name == "torch" and demand.exact_version:
            yield demand.exact_version, str(demand.location)
    for other_state in states:
        if version := other_state.lock.version_of("torch"):
            yield version, str(other_state.target.output)
