"""Propose the configuration under which a project's existing locks stay as they are."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from packaging.version import Version

from lockmatrix.adopt.guesses import Candidate, raise_glibc
from lockmatrix.adopt.indexes import carry_machine_indexes
from lockmatrix.adopt.infer import Tree
from lockmatrix.adopt.keeping import keep_pins
from lockmatrix.adopt.proposal import Proposal
from lockmatrix.adopt.wheels import index_for_label, with_glibc_of_pins
from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.wording import spread
from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.formats.compile_command import CompileCommand, commands_in_hooks
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.state import read_states
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Pin, reachable, versions_of
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import TargetState, locks_of
from lockmatrix.model.vendors import KEY_PACKAGES, TORCH_FAMILY, is_triton, public, vendor_of
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.wording import some
from lockmatrix.system.files import Files, read_text, relative_to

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


def adopt(session: Session, tree: Tree, errors: Sequence[Finding]) -> Proposal:
    """Propose a target for each lock. One that `lock` could not keep is left to its own tool.

    `errors` are those that `check` finds with no configuration.
    """
    proposal = Proposal({})
    project = Project(session.root, tuple(tree.locked))
    states = read_states(project, tree.files)
    concerned = defaultdict(list)
    for state in states:
        name = state.target.name
        candidate = tree.candidates[name]
        proposal.targets[name] = candidate.table
        for note in _settle(session, project, tree.files, candidate, state):
            concerned[note].append(name)
        if state.target.output in tree.scan.pinned:
            proposal.notes.append(
                f"{state.target.output} has only pins, so it is a lock and is only checked; to "
                "lock it instead, make it the target's `inputs`, and remove `output` and `resolver`"
            )
        elif candidate.obstacle:
            left = f"{state.target.output} is left to its present tool, and only checked"
            proposal.notes.append(f"{left}: {candidate.obstacle}")
        elif "torch" in state.target.omit:
            _provide_torch(proposal, state, _torch_versions(tree, state, states))
    proposal.notes += [f"{some(names, 8)}: {note}" for note, names in concerned.items()]
    proposal.top["same-version"] = list(_same_version(proposal, states, errors))
    proposal.top["cargo"] = [
        {"lockfile": crate.lockfile, "crate": crate.name, "tracks": crate.tracks}
        for crate in tree.project.crates
    ]
    return proposal


def _settle(
    session: Session, project: Project, files: Files, candidate: Candidate, state: TargetState
) -> list[str]:
    """Complete a candidate's table, and give the notes on it."""
    table, target = candidate.table, state.target
    if candidate.obstacle:
        candidate.notes.clear()  # nothing is to carry over
    elif not format_of(target).is_uv_project:
        keep_pins(session, candidate, state)
    if not candidate.obstacle:
        names = [Pin(pin.name, None, pin.source) for pin in state.lock.pins]
        carry_machine_indexes(session, files, candidate, names)
        candidate.obstacle = _moved_by_uv_settings(files, candidate, state)
    try:
        raise_glibc(candidate, with_glibc_of_pins(session, state).target.platform)
    except UnavailableError:
        candidate.notes.append(
            "the index did not answer, so the glibc in `platform` may be too old"
        )
    if candidate.obstacle:
        table["resolver"] = "none"
        table.pop("hashes", None)
        if "torch" not in table and (index := index_for_label(session, state)):
            table["torch"] = {"index": index}
        if any(guess.key == "inputs" for guess in candidate.guesses):
            candidate.drop_inputs()
    elif stale := [e for e in audit(project, [state], Need.TEXT).errors if e.code == "stale-lock"]:
        cause = stale[0].message.splitlines()[0]
        candidate.notes.append(f"the lock is stale, so `lock` will change it: {cause}")
    if format_of(target).is_uv_project and table["inputs"] == [target.pyproject]:
        del table["inputs"]
    for guess in candidate.guesses:
        if guess.key in ("python", "platform"):
            candidate.notes.append(f"{guess.key} {guess.value} is assumed ({guess.reason})")
    return candidate.notes


def _moved_by_uv_settings(files: Files, candidate: Candidate, state: TargetState) -> str:
    """Why obeying the project's uv settings would move a pin. Empty if it would not."""
    target = candidate.configured(files.root, state.target.name)
    inputs = read_inputs(files, target)
    for pin in state.lock.pins:
        known = state.inputs.all_by_name.get(pin.name, ())
        added = [each for each in inputs.by_name.get(pin.name, ()) if each not in known]
        is_ruled_out = not all(each.allows(pin.version) for each in added)
        if is_ruled_out or pin.name in set(target.exclude) - set(state.target.exclude):
            return f"it was made without the project's uv settings, which rule out `{pin}`"
    return ""


def _same_version(
    proposal: Proposal, states: list[TargetState], errors: Sequence[Finding]
) -> Iterator[str]:
    """The key packages that the locks agree on, or that it is an error for them not to."""
    skewed = {error.package for error in errors if error.code == "version-skew"}
    for name in KEY_PACKAGES:
        versions = versions_of(name, locks_of(states))
        if len(set(versions.values())) == 1:
            yield name
        elif name in skewed:
            yield name
            proposal.notes.append(
                f"the locks disagree on `{name}`: {spread(versions)}. That stays an error until "
                "`lock` moves them to one version"
            )
        elif versions:
            proposal.notes.append(
                f"`{name}` is not in `same-version`, since the locks disagree: {spread(versions)}"
            )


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
        if name in asked or not _is_supplied_with_torch(name, state.target)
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


def _is_supplied_with_torch(name: str, target: Target) -> bool:
    if is_triton(name):
        return target.accelerator != "cpu"
    return name in TORCH_FAMILY or name.startswith(("nvidia-", "cuda-"))


def _torch_versions(
    tree: Tree, state: TargetState, states: list[TargetState]
) -> Iterator[tuple[Version, str]]:
    """Guesses at the hidden torch, with where each is from. The best come first."""
    target = state.target
    demands = [*state.inputs.demands, *state.runtime.demands]
    pinned = [each for each in tree.locked if each.output in tree.scan.pinned]
    loose = [*tree.loose, *(replace(each, inputs=(str(each.output),)) for each in pinned)]
    for other in sorted(loose, key=lambda each: target.name not in each.name):
        if other.accelerator == target.accelerator:
            demands += read_inputs(tree.files, replace(other, platform=target.platform)).demands
    for demand in demands:
        if demand.name == "torch" and demand.exact_version:
            yield demand.exact_version, str(demand.location)
    for other_state in states:
        if version := other_state.lock.version_of("torch"):
            yield version, str(other_state.target.output)
