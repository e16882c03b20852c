"""Carry the indexes of `[tool.uv.sources]` and of this machine over to a target's keys."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lockmatrix.adopt.guesses import Candidate
from lockmatrix.errors import UnavailableError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.model.sources import contains_url
from lockmatrix.model.vendors import (
    PYTORCH_INDEXES,
    TORCH_FAMILY,
    TORCH_INDEX_NAME,
    accelerator_of,
    index_name,
    is_triton,
)
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.shadowing import declaration_of
from lockmatrix.system.files import Files
from lockmatrix.system.redaction import MASK, public_url, without_credentials


def carry_sources(session: Session, candidate: Candidate, inputs: Inputs) -> None:
    """Have the target's `torch` name the index that torch's source does."""
    table = candidate.table
    routed: dict[str, list[Demand]] = {}
    for demand in inputs.requirements:
        if demand.index and not is_default_index(session, demand.index):
            routed.setdefault(without_credentials(demand.index).rstrip("/"), []).append(demand)
    for url, demands in routed.items():
        names = list(dict.fromkeys(demand.name for demand in demands))
        index = url.removeprefix(f"{PYTORCH_INDEXES}/")
        index = index if re.fullmatch(TORCH_INDEX_NAME, index) else url
        built_for = accelerator_of(index_name(url))
        is_torchs = not TORCH_FAMILY.isdisjoint(names) or index == table.get("torch", {}).get(
            "index"
        )
        is_simple = contains_url(url) and not session.settings.named_index(url).flat
        # Any other source is obeyed as it stands.
        if is_torchs and is_simple and built_for in (None, table["accelerator"]):
            table["torch"] = {"index": index}
            add_torch_packages(table, names)
    # An override whose marker is false is uv's way to drop a package.
    kept = {demand.name for demand in inputs.demands if demand.role == "override"}
    if dropped := {d.name for d in inputs.dropped if d.role == "override"} - kept:
        table["exclude"] = sorted({*table.get("exclude", ()), *dropped})


def carry_machine_indexes(
    session: Session, files: Files, candidate: Candidate, pins: Sequence[Pin]
) -> None:
    """Declare the indexes that only this machine's settings name. `pins` are what it needs.

    One that has mere copies of them stays out, and so does a folder that has none of them.
    """
    target = candidate.configured(session.root)
    catalog = session.catalog(target, read_inputs(files, target).options)
    shadows = session.shadows(target, catalog)
    for declared in shadows.others:
        index, name = session.settings.index_of(declared), declared.layer.name_of(declared.key)
        url = public_url(index.url, index.secrets)
        is_needed = has_copies = False
        with suppress(UnavailableError):
            is_needed = any(replace(shadows, others=[declared]).find(pins))
            has_copies = any(catalog.client.artifacts(index, pin.name) for pin in pins)
        is_shared = not (url.startswith("file:") or has_copies or index.is_torch_index)
        if not (is_needed or is_shared) or url == session.settings.public_index:
            continue
        if index.flat or index.is_torch_index or MASK in url or format_of(target).is_uv_project:
            candidate.notes.append(f"to keep {name}, put {declaration_of(index, target)}")
        else:
            candidate.table["extra-indexes"] = [*candidate.table.get("extra-indexes", ()), url]
            candidate.notes.append(f"{url} is carried over from {name}")


def add_torch_packages(table: dict[str, Any], names: Iterable[str]) -> None:
    """List packages under `torch.packages`, but for those that come with torch anyway."""
    others = {name for name in names if name not in TORCH_FAMILY and not is_triton(name)}
    if others:
        table["torch"]["packages"] = sorted({*table["torch"].get("packages", ()), *others})


def is_default_index(session: Session, url: str) -> bool:
    """Whether a URL is that of the index which a target asks anyway."""
    url, settings = without_credentials(url).rstrip("/"), session.settings
    return contains_url(url) and settings.locked_index(url) == settings.default_index
