"""`torch.index`: the torch family and its vendor packages come from one index, and only they."""

from collections.abc import Iterable
from dataclasses import replace

from lockmatrix.index.errors import UnreachableError
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.requirements import window_of
from lockmatrix.model.vendors import TORCH_FAMILY, is_triton, public, vendor_of
from lockmatrix.resolvers.protocol import ConflictError, Request, Resolver
from lockmatrix.resolvers.provided_torch import is_portable
from lockmatrix.system.threads import in_parallel


def resolve_routed(resolver: Resolver, request: Request) -> list[Pin]:
    """A routed name is also required, so only one build's needs are routed at a time."""
    roots = [demand.name for demand in request.demands if demand.role == "requirement"]
    conflicts = []
    for needs in _vendor_needs_of_torch(request):
        try:
            pins = _resolve_widening(resolver, request, {"torch", *needs})
        except ConflictError as conflict:
            conflicts.append(conflict)
            continue
        if "torch" in reachable(pins, roots):
            return pins
        break
    try:  # perhaps nothing needs torch
        return _resolve_widening(resolver, request, set())
    except ConflictError as conflict:
        raise (conflicts or [conflict])[0] from None


def _resolve_widening(resolver: Resolver, request: Request, routed: set[str]) -> list[Pin]:
    """Resolve, routing more names as the resolution brings them up."""
    for demand in request.demands:
        is_labelled = "+" in str(demand.specifier) and any(
            demand.allows(file.version) for file in _offered(request, demand.name)
        )
        if demand.role == "requirement" and (demand.name in TORCH_FAMILY or is_labelled):
            routed.add(demand.name)
    by_url = {demand.name for demand in request.demands if demand.source}
    while True:
        try:
            pins = resolver.resolve(replace(request, routed=frozenset(routed - by_url)))
        except ConflictError as conflict:
            more = {name for name in conflict.words if _is_torchs(name) and _offered(request, name)}
            more |= _needed_from_the_vendor_alone(request, routed, conflict.words)
            if more <= routed:
                raise
        else:
            more = set(_belonging_to_torch(request, pins, routed))
            if more <= routed:
                return [_marked(request, pin, routed) for pin in pins]
        routed |= more


def _offered(request: Request, name: str) -> list[Artifact]:
    catalog = request.catalog
    return catalog.installable(catalog.all_artifacts(name, from_torch_index=True))


def _is_torchs(name: str) -> bool:
    return name in TORCH_FAMILY or is_triton(name) or vendor_of(name) is not None


def _needed_from_the_vendor_alone(request: Request, routed: set[str], names: set[str]) -> set[str]:
    catalog = request.catalog
    wheels = [(n, file) for n in routed & names for file in _offered(request, n) if file.tags]
    needs = {need.name for name, file in wheels for need in catalog.demands_in(name, [file])}
    return {n for n in needs & names if _offered(request, n) and not catalog.all_artifacts(n)}


def _vendor_needs_of_torch(request: Request) -> list[frozenset[str]]:
    """For each build that could be chosen, likeliest first, so that no name need be known."""
    catalog = request.catalog
    assert catalog.torch is not None
    if not catalog.all_artifacts("torch", from_torch_index=True):
        raise UnreachableError(
            f"target `{request.target.name}`: {catalog.torch.url} refuses or lacks torch"
        )
    window = window_of(demand for demand in request.demands if demand.name == "torch")
    wheels = [f for f in _offered(request, "torch") if window.contains(f.version, prereleases=True)]
    liked = [
        public(pin.version) for pin in request.preferred if pin.name == "torch" and pin.version
    ]
    wheels.sort(key=lambda wheel: (public(wheel.version) in liked, wheel.version), reverse=True)

    def needs_of(wheel: Artifact) -> frozenset[str]:
        return frozenset(
            need.name
            for need in catalog.demands_in("torch", [wheel])
            if catalog.platform.matches(need.marker)
            and not is_portable(need, catalog.platform)
            and any(need.allows(file.version) for file in _offered(request, need.name))
        )

    return list(dict.fromkeys(in_parallel(needs_of, wheels))) or [frozenset()]


def _belonging_to_torch(request: Request, pins: list[Pin], routed: set[str]) -> Iterable[str]:
    below_torch = reachable(pins, routed, lambda _, child: _is_torchs(child))
    for pin in pins:
        if pin.name in TORCH_FAMILY or (pin.name in below_torch and _has(request, pin)):
            yield pin.name


def _has(request: Request, pin: Pin) -> bool:
    return any(file.version == pin.version for file in _offered(request, pin.name))


def _marked(request: Request, pin: Pin, routed: set[str]) -> Pin:
    if pin.name not in routed or pin.source:
        return pin
    if not _has(request, pin):
        raise ConflictError(f"the torch index has no {pin} for {request.target.platform}")
    return replace(pin, from_torch_index=True)
