"""Set a target up so that `lock` keeps its lock's pins and builds, or say why it could not."""

import re

from lockmatrix.adopt.guesses import Candidate
from lockmatrix.adopt.indexes import add_torch_packages, carry_sources, is_default_index
from lockmatrix.errors import UnavailableError
from lockmatrix.model.locks import Pin
from lockmatrix.model.sources import is_url
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import (
    TORCH_INDEX_NAME,
    index_name,
    is_torch_index_for,
    public,
    vendor_of,
)
from lockmatrix.resolvers.session import Session
from lockmatrix.system.redaction import without_credentials

#: `--torch-backend` takes these from torch's index too, where their builds may have no label.
_WITH_THE_BACKEND = ("xformers", "torchao", "torchrec", "torch-tensorrt", "fbgemm-gpu")
#: Without these options of the command, its pins might not be found at all.
_INDISPENSABLE = ("find-links", "no-index", "no-sources")


def keep_pins(session: Session, candidate: Candidate, state: TargetState) -> None:
    """Add the indexes that the lock's pins came from. Where they cannot be, set the obstacle."""
    carry_sources(session, candidate, state.inputs)
    try:
        candidate.obstacle = _keep_indexes(session, candidate, state) or _keep_builds(
            session, candidate, state
        )
    except UnavailableError:
        candidate.obstacle = (
            "the index did not answer, so it cannot be told where its torch is from"
        )


def _keep_indexes(session: Session, candidate: Candidate, state: TargetState) -> str:
    """Copy the indexes that a lock names, since uv keeps them out of its header."""
    table, command = candidate.table, candidate.command
    assert command is not None
    named = [*state.lock.options]
    named += [("--index-url", url) for url in command.options.get("default-index", ())]
    for option in _INDISPENSABLE:
        named += [(f"--{option}", value) for value in command.options.get(option, ())]
    obeyed = (*state.inputs.options, *candidate.configured(session.root).options)
    known = {(option, without_credentials(url).rstrip("/")) for option, url in obeyed}
    obstacle = ""
    for option, value in named:
        place = without_credentials(value)
        if (option, place.rstrip("/")) in known:
            continue
        if option == "--extra-index-url" and is_url(place):
            table["extra-indexes"] = list(dict.fromkeys([*table.get("extra-indexes", ()), place]))
        elif option == "--index-url" and is_default_index(session, place):
            continue
        elif option == "--index-url" or option[2:] in _INDISPENSABLE:
            written = f"{option} {place}".strip()
            obstacle = obstacle or f"it was made with `{written}`, which no input has"
    has_extra = "extra-indexes" in table or state.inputs.values_of("--extra-index-url")
    if has_extra and not command.is_uv:
        table["index-strategy"] = "unsafe-best-match"  # as pip always does
    return obstacle


def _keep_builds(session: Session, candidate: Candidate, state: TargetState) -> str:
    """Route the labelled builds to torch's index, and see that an unlabelled torch can stay."""
    table, lock = candidate.table, state.lock
    labelled = [pin for pin in lock.pins if pin.version and pin.version.local]
    has_own_indexes = "extra-indexes" in table or any(
        option.endswith(("index-url", "find-links")) for option, _ in state.inputs.options
    )
    torch = lock.by_name.get("torch")
    if torch and torch.version and not torch.version.local and not has_own_indexes:
        obstacle = _keep_unlabelled_torch(session, candidate, state, torch)
        if obstacle:
            return obstacle
    if "torch" not in table and not has_own_indexes:
        catalog = session.catalog_of(state)
        labelled = [pin for pin in labelled if not catalog.artifacts_of(pin)]
        label = _label_of(torch) if torch in labelled else ""
        if is_torch_index_for(label, table["accelerator"]):
            table["torch"] = {"index": label}
        elif labelled:
            return f"nothing says which index `{labelled[0]}` is from"
    if "torch" in table:
        own_label = _label_of(torch) or index_name(table["torch"]["index"])
        routed = [
            pin.name for pin in labelled if not has_own_indexes or _label_of(pin) == own_label
        ]
        if candidate.command and "torch-backend" in candidate.command.options:
            routed += [name for name in _WITH_THE_BACKEND if lock.version_of(name)]
        add_torch_packages(table, routed)
    return ""


def _label_of(pin: Pin | None) -> str:
    return (pin and pin.version and pin.version.local) or ""


def _keep_unlabelled_torch(
    session: Session, candidate: Candidate, state: TargetState, torch: Pin
) -> str:
    """Why `lock` would change the build of a torch that has no label. Empty if it would not.

    On Linux for x86-64, PyTorch's indexes label every build, and the default index has CUDA's.
    """
    table, target = candidate.table, state.target
    is_routed = re.fullmatch(TORCH_INDEX_NAME, table.get("torch", {}).get("index", ""))
    is_usual = (target.platform.system, target.platform.arch) == ("linux", "x86_64")
    if "torch" in table and not (is_routed and is_usual):
        # A resolver takes a labelled build over a plain one, whatever the lock has.
        catalog = session.catalog(candidate.target(session.root))
        for file in catalog.installable(catalog.all_artifacts("torch", from_torch_index=True)):
            if file.version.local and public(file.version) == torch.version:
                return (
                    f"`{torch}` has no label, and `lock` would pin the build {file.version.local}"
                )
        return ""
    if target.platform.system != "linux" or target.no_deps:
        return ""
    if any(map(vendor_of, (*state.lock.by_name, *target.left_out))):
        if is_routed:
            del table["torch"]
            candidate.notes.append(f"`{torch}` is the default index's build, and stays that")
        return ""
    if is_routed:
        return f"`{torch}` has no label, and `lock` would pin the build {is_routed[0]}"
    for need in session.catalog_of(state).demands_of(torch):
        if vendor_of(need.name) and target.platform.matches(need.marker):
            return f"`{torch}` has no GPU runtime in it, and `lock` would add `{need.name}`"
    return ""
