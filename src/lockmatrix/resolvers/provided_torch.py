"""`torch.provided`: lock what torch needs everywhere, and leave out what a vendor supplies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.index.catalog import Catalog
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.origins import ProvidedTorch
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import Url
from lockmatrix.model.vendors import TORCH_FAMILY, is_triton, public, vendor_of
from lockmatrix.resolvers.protocol import Request, Resolver
from lockmatrix.resolvers.stubs import write_stub
from lockmatrix.system.staging import staging
from lockmatrix.system.threads import in_parallel

# torch pins its vendor's packages exactly, and has pinned this one too.
_PINNED_YET_PORTABLE = "sympy"


def is_portable(need: Demand, platform: Platform, on_macos: Sequence[Demand] = ()) -> bool:
    """Whether one of the torch family's requirements applies to a build with no vendor.

    The macOS wheel is such a build. Without its requirements to go by, the signs of a vendor's
    package are a marker for Linux and an exact pin.
    """
    if vendor_of(need.name) or is_triton(need.name):
        return False
    macos = Platform.parse("aarch64-apple-darwin", platform.python)
    if on_macos:
        return any(d.name == need.name and _may_apply(d, macos) for d in on_macos)
    may_be_pinned = need.name in (_PINNED_YET_PORTABLE, *TORCH_FAMILY)
    is_pinned = need.exact_version is not None and not may_be_pinned
    return _may_apply(need, macos) and not is_pinned


def _may_apply(need: Demand, platform: Platform) -> bool:
    """Whether a requirement applies on the platform, or could with some extra."""
    return "extra" in str(need.marker) or platform.matches(need.marker)


def wheels_of(catalog: Catalog, name: str, version: Version) -> list[Artifact]:
    """Wheels of any build of a release; the torch index is asked only if the others have none."""
    for from_torch_index in (False, True):
        files = catalog.all_artifacts(name, from_torch_index=from_torch_index)
        wheels = [file for file in files if file.tags and public(file.version) == public(version)]
        if wheels:
            return wheels
    return []


def portable_needs(catalog: Catalog, name: str, version: Version) -> list[Demand]:
    """Those of a release's requirements that a build with no vendor would have too."""
    wheels = wheels_of(catalog, name, version)
    on_macos = catalog.demands_in(name, [wheel for wheel in wheels if "macosx" in wheel.filename])
    needs = catalog.demands_in(name, wheels)
    return [need for need in needs if is_portable(need, catalog.platform, on_macos)]


def without_vendor_stack(
    catalog: Catalog, pins: Sequence[Pin], roots: Iterable[str], *, keep_triton: bool
) -> list[Pin]:
    """Drop triton, and whatever is there only because the torch family's build needs it."""
    family = {pin.name: pin.version for pin in pins if pin.name in TORCH_FAMILY and pin.version}
    needs = in_parallel(lambda name: portable_needs(catalog, name, family[name]), family)
    portable = {name: {need.name for need in own} for name, own in zip(family, needs, strict=True)}

    def follows(parent: str, child: str) -> bool:
        is_needed = parent not in portable or child in portable[parent]
        return is_needed and (keep_triton or not is_triton(child))

    needed = reachable(pins, [root for root in roots if follows("", root)], follows)
    return [pin for pin in pins if pin.name in needed]


def resolve_provided(resolver: Resolver, request: Request) -> list[Pin]:
    """Resolve around a torch that has only its portable requirements.

    A stub wheel serves both back ends, and platforms for which no index has a torch.
    """
    target = request.target
    version = target.torch.provided
    assert version is not None
    if not wheels_of(request.catalog, "torch", version):
        hint = "check the version, or set `torch.index` to an index that has it"
        if version.local and version.is_prerelease:
            hint = f'write "{version.base_version}", which accepts an image with this build'
        raise InputError(
            f"{target.torch.location}: target `{target.name}` is provided with torch {version}, "
            "but no index has a wheel of it to read its requirements from",
            hint=hint,
        )
    needs = portable_needs(request.catalog, "torch", version)
    has_own_triton = target.accelerator != "cpu"
    demands = []
    for demand in request.demands:
        if demand.name in TORCH_FAMILY:
            demands.append(replace(demand.unlabelled, source=None))
        elif not (has_own_triton and is_triton(demand.name)):
            demands.append(demand)
    excluded = request.excluded
    if has_own_triton:
        excluded = excluded | {"triton"}
    with staging({}) as folder:
        stub = Url(write_stub("torch", public(version), needs, folder).as_uri())
        request = replace(
            request,
            demands=(Demand("torch", ProvidedTorch(target.torch.location), source=stub), *demands),
            preferred=tuple(pin for pin in request.preferred if pin.name != "torch"),
            kept=request.kept | {("torch", str(stub))},
            excluded=excluded,
        )
        pins = [
            replace(pin, version=version, source=None) if pin.name == "torch" else pin
            for pin in resolver(request)
        ]
    names = {pin.name for pin in pins}
    roots = {demand.name for demand in request.demands if demand.role == "requirement"}
    roots |= {pin.name for pin in pins if not names.issuperset(pin.parents)}
    return without_vendor_stack(request.catalog, pins, roots, keep_triton=not has_own_triton)
