"""Look past the partial copies of common packages on a PyTorch index that an input names.

uv stops at the first index that has a package, even if that one lacks the release or the wheel.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from lockmatrix.index.indexes import Index
from lockmatrix.model.locks import Pin
from lockmatrix.model.vendors import TORCH_FAMILY, is_triton
from lockmatrix.resolvers.protocol import ConflictError, Request, Resolver


def resolve_past_copies(resolver: Resolver, request: Request) -> list[Pin]:
    """Take from the default index each package whose copy is behind a conflict or a pin's move."""
    past = request.past_copies
    try:
        pins = resolver(request)
    except ConflictError as conflict:
        if more := _falling_short(request, conflict.words):
            return resolve_past_copies(resolver, replace(request, past_copies=past | more))
        raise
    kept = {name for name, _ in request.kept}
    moved = (p.name for p in pins if p.name in kept and (p.name, p.release) not in request.kept)
    if more := _falling_short(request, moved):
        with suppress(ConflictError):
            return resolve_past_copies(resolver, replace(request, past_copies=past | more))
    return pins


def _falling_short(request: Request, names: Iterable[str]) -> frozenset[str]:
    """Those of the packages of which PyTorch's index has a mere copy, and less of it."""
    catalog = request.catalog
    short = set()
    for name in set(names) - request.routes.keys():
        if name in TORCH_FAMILY or is_triton(name) or catalog.default is None:
            continue
        first = catalog.first_index_of(name)
        if first and first.is_torch_index and _has_less(request, first, catalog.default, name):
            short.add(name)
    return frozenset(short)


def _has_less(request: Request, copy: Index, original: Index, name: str) -> bool:
    catalog = request.catalog
    copied = catalog.client.artifacts(copy, name)
    if any(file.version.local for file in copied):  # a build of the vendor's own
        return False
    originals = catalog.installable(catalog.client.artifacts(original, name))
    return not {file.version for file in originals} <= {
        file.version for file in catalog.installable(copied)
    }
