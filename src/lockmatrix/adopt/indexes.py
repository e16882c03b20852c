"""Carry `[tool.uv.sources]`' indexes and a lock's builds over to a target's `torch` setting."""

import re
from collections.abc import Iterable
from typing import Any

from lockmatrix.adopt.guesses import Candidate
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
from lockmatrix.system.redaction import without_credentials


def carry_sources(session: Session, candidate: Candidate, inputs: Inputs) -> None:
    """Have the target take each requirement from the index that its source names."""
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
        if not contains_url(url):
            candidate.notes.append(
                f"`{names[0]}` comes from the folder {url}, which does not carry over"
            )
        elif session.settings.project_index("", url).flat:
            candidate.notes.append(
                f"`{names[0]}` comes from the flat index {url}, which does not carry over"
            )
        elif TORCH_FAMILY.isdisjoint(names) and index != table.get("torch", {}).get("index"):
            table["extra-indexes"] = [*table.get("extra-indexes", ()), url]
            table["index-strategy"] = table.get("index-strategy", "unsafe-first-match")
            candidate.notes.append(f"the index of `{names[0]}` is offered every package: {url}")
        elif built_for in (None, table["accelerator"]):
            table["torch"] = {"index": index}
            add_torch_packages(table, names)
    # An override whose marker is false is uv's way to drop a package.
    kept = {demand.name for demand in inputs.demands if demand.role == "override"}
    if dropped := {d.name for d in inputs.dropped if d.role == "override"} - kept:
        table["exclude"] = sorted({*table.get("exclude", ()), *dropped})


def add_torch_packages(table: dict[str, Any], names: Iterable[str]) -> None:
    """List packages under `torch.packages`, but for those that come with torch anyway."""
    others = {name for name in names if name not in TORCH_FAMILY and not is_triton(name)}
    if others:
        table["torch"]["packages"] = sorted({*table["torch"].get("packages", ()), *others})


def is_default_index(session: Session, url: str) -> bool:
    """Whether a URL is that of the index which a target asks anyway."""
    url, settings = without_credentials(url).rstrip("/"), session.settings
    return contains_url(url) and settings.project_index("", url) == settings.default_index
