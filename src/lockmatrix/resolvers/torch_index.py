"""`torch.index`: the torch family and its vendor packages come from one index, and only they."""

from collections.abc import Iterable
from dataclasses import replace

from lockmatrix.index.errors import UnreachableError
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.requirements import binding, window_of
from lockmatrix.model.vendors import TORCH_FAMILY, comes_with_torch, public
from lockmatrix.resolvers.protocol import ConflictError, Request, ResolutionError, Resolver
from lockmatrix.resolvers.provided_torch import is_portable
from lockmatrix.system.threads import in_parallel


def resolve_routed(resolver: Resolver, request: Request) -> list[Pin]:
    """Resolve with the torch family and its vendor packages routed to the torch index.

    A routed name is also required, so only one build's needs are routed at a time.
    """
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
        raise (conflicts[0] if conflicts else conflict) from None


def resolve_with_torch_packages(resolver: Resolver, request: Request) -> list[Pin]:
    """Resolve, and again with each of `torch.packages` routed once it turns out to be needed.

    A routed name is also required, so one that nothing asks for must not be routed.
    """
    listed = set(request.target.torch.packages)
    listed -= {demand.name for demand in request.demands if demand.source} | request.excluded
    routed = listed & {demand.name for demand in request.demands if demand.role == "requirement"}
    while True:
        try:
            pins = resolver(replace(request, routed=request.routed | routed))
        except ConflictError as conflict:
            for name in sorted(routed):
                if not _offered(request, name):
                    raise ConflictError(
                        f"`torch.packages` lists {name}, and the torch index has none for "
                        f"{request.target.platform}"
                    ) from conflict
            if listed & conflict.words <= routed:
                raise
            routed |= listed & conflict.words
            continue
        needed = listed & {pin.name for pin in pins}
        if needed <= routed:
            return [_marked(request, pin, routed) for pin in pins]
        routed |= needed


def _resolve_widening(resolver: Resolver, request: Request, routed: set[str]) -> list[Pin]:
    """Resolve, routing more names as the resolution brings them up."""
    for demand in request.demands:
        is_labelled = "+" in str(demand.specifier) and any(
            demand.allows(file.version) for file in _offered(request, demand.name)
        )
        if demand.role == "requirement" and (demand.name in TORCH_FAMILY or is_labelled):
            routed.add(demand.name)
    by_url = {demand.name for demand in request.demands if demand.source}
    has_failed = False
    while True:
        try:
            pins = resolver(replace(request, routed=frozenset(routed - by_url)))
        except ConflictError as conflict:
            more = {
                name
                for name in conflict.words
                if comes_with_torch(name) and _offered(request, name)
            }
            more |= _needed_from_the_vendor_alone(request, routed, conflict.words)
            if more <= routed:
                raise
            # A resolver names one missing package at a time, and a vendor may have dozens.
            if has_failed:
                more |= _foreseen(resolver, request, (routed | more) - by_url)
            has_failed = True
        else:
            more = set(_belonging_to_torch(request, pins, routed))
            if more <= routed:
                return [_marked(request, pin, routed) for pin in pins]
        routed |= more


def _foreseen(resolver: Resolver, request: Request, routed: set[str]) -> set[str]:
    """What the routed packages would take from the torch index, if that were open to all."""
    catalog = request.catalog
    assert catalog.torch is not None
    opened = replace(
        request,
        target=replace(request.target, index_strategy="unsafe-best-match"),
        catalog=replace(catalog, extras=(*catalog.extras, catalog.torch)),
        routed=frozenset(routed),
    )
    try:
        pins = resolver(opened)
    except ResolutionError:
        return set()
    below = reachable(pins, routed)
    return {
        pin.name
        for pin in pins
        if pin.name in below
        and _is_offered(request, pin)
        and (comes_with_torch(pin.name) or not catalog.all_artifacts(pin.name))
    }


def _offered(request: Request, name: str) -> list[Artifact]:
    """The torch index's files of a package that install on the target."""
    catalog = request.catalog
    return catalog.installable(catalog.all_artifacts(name, from_torch_index=True))


def _needed_from_the_vendor_alone(request: Request, routed: set[str], names: set[str]) -> set[str]:
    """Those of `names` that a routed one among them needs, and that only the torch index has."""
    catalog = request.catalog
    needed: set[str] = set()
    for name in routed & names:
        for file in _offered(request, name):
            if file.tags:
                needed.update(need.name for need in catalog.demands_in(name, [file]))
    return {
        name
        for name in needed & names
        if _offered(request, name) and not catalog.all_artifacts(name)
    }


def _vendor_needs_of_torch(request: Request) -> list[frozenset[str]]:
    """The vendor packages that each possible build of torch needs, the likeliest build first.

    They are read from the builds' metadata, so that no name need be known.
    """
    catalog = request.catalog
    assert catalog.torch is not None
    if not catalog.all_artifacts("torch", from_torch_index=True):
        raise UnreachableError(
            f"target `{request.target.name}`: {catalog.torch.url} refuses or lacks torch"
        )
    window = window_of(binding([demand for demand in request.demands if demand.name == "torch"]))
    wheels = [f for f in _offered(request, "torch") if window.contains(f.version, prereleases=True)]
    preferred = [
        public(pin.version) for pin in request.preferred if pin.name == "torch" and pin.version
    ]
    wheels.sort(key=lambda wheel: (public(wheel.version) in preferred, wheel.version), reverse=True)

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
    """The pinned torch family, and the vendor packages below it that the torch index has."""
    below_torch = reachable(pins, routed, lambda _, child: comes_with_torch(child))
    for pin in pins:
        if pin.name in TORCH_FAMILY or (pin.name in below_torch and _is_offered(request, pin)):
            yield pin.name


def _is_offered(request: Request, pin: Pin) -> bool:
    """Whether the torch index has the pin's very version for the target."""
    return any(file.version == pin.version for file in _offered(request, pin.name))


def _marked(request: Request, pin: Pin, routed: set[str]) -> Pin:
    """The pin, marked as from the torch index if it was routed. It must be there."""
    if pin.name not in routed or pin.source:
        return pin
    if not _is_offered(request, pin):
        raise ConflictError(f"the torch index has no {pin} for {request.target.platform}")
    return replace(pin, from_torch_index=True)
