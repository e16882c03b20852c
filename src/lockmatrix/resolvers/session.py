"""One command's way to resolvers and indexes: a problem goes in, an unhashed lock comes out."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from lockmatrix.formats.lock_header import PYTORCH_INDEXES
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.client import Index, IndexClient
from lockmatrix.index.settings import Settings, as_url
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import TORCH_FAMILY, is_vendor_triton
from lockmatrix.resolvers.pip_tools import PipToolsResolver
from lockmatrix.resolvers.protocol import ConflictError, Request, Resolver
from lockmatrix.resolvers.provided_torch import resolve_provided
from lockmatrix.resolvers.torch_index import resolve_routed
from lockmatrix.resolvers.uv import UvResolver
from lockmatrix.system.progress import Progress, silent
from lockmatrix.system.redaction import redact, without_credentials

Options = tuple[tuple[str, str], ...]

_GIT_URL = re.compile(r"(?P<repository>git\+\w+://[^/]*/[^@#]*)(@(?P<ref>[^#]+))?(?P<rest>#.*)?")


@dataclass(frozen=True)
class Problem:
    target: Target
    demands: tuple[Demand, ...]
    options: Options = ()
    #: Existing pins that should stay.
    kept: tuple[Pin, ...] = ()
    #: Versions to try first. They come before the kept ones.
    preferred: tuple[Pin, ...] = ()

    def adding(self, *demands: Demand) -> "Problem":
        return replace(self, demands=(*self.demands, *demands))


class Session:
    def __init__(self, root: Path, progress: Progress = silent) -> None:
        self.root = root
        self.progress = progress
        self.settings = Settings(root)
        self.client = IndexClient(self.settings)
        self._resolvers: dict[str, Resolver] = {
            "uv": UvResolver(self.settings),
            "pip-tools": PipToolsResolver(self.settings),
        }
        self._answers: dict[tuple[Problem, Index | None], Lock | ConflictError] = {}

    def catalog(self, target: Target, options: Options = ()) -> Catalog:
        def indexes(option: str, **kind: bool) -> list[Index]:
            return [Index(as_url(v, self.root), **kind) for name, v in options if name == option]

        extras = indexes("--find-links", flat=True)
        default = None
        if ("--no-index", "") not in options:
            extras += [
                replace(index, forbids_unknown=index.url.startswith(PYTORCH_INDEXES))
                for index in indexes("--extra-index-url")
            ]
            default = (indexes("--index-url") or [Index(self.settings.default_index)])[-1]
        torch = None
        if target.torch.index:
            torch = Index(self.settings.torch_index(target.torch.index), forbids_unknown=True)
        return Catalog(self.client, target.platform, default, tuple(extras), torch)

    def resolve(self, problem: Problem, torch_index: Index | None = None) -> Lock:
        """Raises ConflictError. The same problem is resolved only once."""
        key = problem, torch_index
        if key not in self._answers:
            try:
                self._answers[key] = self._resolve(problem, torch_index)
            except ConflictError as conflict:
                self._answers[key] = conflict
        answer = self._answers[key]
        if isinstance(answer, ConflictError):
            raise answer
        return answer

    def _resolve(self, problem: Problem, torch_index: Index | None) -> Lock:
        target = problem.target
        catalog = self.catalog(target, problem.options)
        kept = {pin.name: pin for pin in problem.kept}
        request = Request(
            self.root,
            target,
            replace(catalog, torch=torch_index or catalog.torch),
            tuple(_at_locked_commit(demand, kept.get(demand.name)) for demand in problem.demands),
            problem.options,
            preferred=tuple((kept | {pin.name: pin for pin in problem.preferred}).values()),
            kept=frozenset((pin.name, pin.release) for pin in problem.kept),
            excluded=frozenset(target.exclude),
        )
        resolver = self._resolvers[target.resolver]
        if target.torch.provided:
            pins = resolve_provided(resolver, request, self.settings.cache)
        elif request.catalog.torch:
            pins = resolve_routed(resolver, request)
        else:
            pins = resolver.resolve(request)
        return _lock_from(pins, problem)


def _lock_from(pins: list[Pin], problem: Problem) -> Lock:
    target = problem.target
    names = {pin.name for pin in pins}
    roots = {demand.name for demand in problem.demands if demand.role == "requirement"}
    dropped = set(target.exclude)
    if target.torch.provided:
        roots.add("torch")
        dropped |= {"triton"} if target.accelerator != "cpu" else set()
    elif "triton" in names - roots and any(map(is_vendor_triton, reachable(pins, roots))):
        # Both would install the same folder. A labelled `triton` is the vendor's own shim.
        labelled = any(p.name == "triton" and p.version and p.version.local for p in pins)
        dropped |= set() if labelled else {"triton"}
    if any(demand.url and "://" not in demand.url for demand in problem.demands):
        # A local folder may go by another name in its dependencies' comments.
        roots |= {pin.name for pin in pins if not names.issuperset(pin.parents)}
    needed = reachable(pins, roots - dropped, lambda _, child: child not in dropped)
    demands = defaultdict(list)
    for demand in problem.demands:
        demands[demand.name].append(demand)
    pins = [_described(pin, demands[pin.name], needed) for pin in pins if pin.name in needed]
    pins.sort(key=lambda pin: pin.name)
    provided = TORCH_FAMILY if target.torch.provided else ()
    omitted = dropped | (needed & set(target.omit))
    return Lock(
        tuple(pin for pin in pins if pin.name not in (*omitted, *provided)),
        tuple(pin for pin in pins if pin.name in provided),
        tuple(sorted(omitted)),
        tuple((option, without_credentials(value)) for option, value in problem.options),
    )


def _described(pin: Pin, demands: list[Demand], needed: set[str]) -> Pin:
    """Put the pin in the project's own terms: no staging file, expanded URL or absolute path."""
    url = pin.url and redact(pin.url)
    if asked := next((demand.url for demand in demands if demand.url and url), None):
        given, resolved = _GIT_URL.fullmatch(asked), _GIT_URL.fullmatch(url or "")
        if given and resolved:
            asked = f"{given['repository']}@{resolved['ref']}{given['rest'] or ''}"
        url = without_credentials(asked)
    return replace(
        pin,
        url=url,
        hashes=(),
        parents=tuple(parent for parent in pin.parents if parent in needed),
        sources=tuple(sorted({_source(demand) for demand in demands if not demand.note})),
        location=None,
    )


def _source(demand: Demand) -> str:
    flag = {"requirement": "-r", "override": "--override"}.get(demand.role, "-c")
    git = _GIT_URL.fullmatch(demand.url or "")
    return f"{flag} {demand.origin.file}" + (f" (at {git['ref'] or 'HEAD'})" if git else "")


def _at_locked_commit(demand: Demand, pin: Pin | None) -> Demand:
    """A branch stays at its locked commit for as long as the line names the same branch."""
    asked, locked = (_GIT_URL.fullmatch(url or "") for url in (demand.url, pin and pin.url))
    if not (pin and asked and locked) or _source(demand) not in pin.sources:
        return demand
    if without_credentials(asked["repository"]) != locked["repository"]:
        return demand
    return replace(demand, url=f"{asked['repository']}@{locked['ref']}{asked['rest'] or ''}")
