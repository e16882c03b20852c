"""Put demands and their origins in words."""

from collections.abc import Iterable, Mapping, Sequence

from packaging.version import Version

from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import (
    CommandLine,
    ConfiguredRule,
    InputLine,
    LayeredTarget,
    LockedPin,
    PackageMetadata,
    ProvidedTorch,
    RuntimeLine,
    SameVersion,
    Strategy,
    UnchosenTarget,
)
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.system.redaction import without_credentials

#: For each strategy, its place and its remark.
_STRATEGIES = {
    Strategy.COOLDOWN: ("cooldown", "the cooldown"),
    Strategy.FURTHEST_UPGRADE: ("-P", "the newest that fits"),
    Strategy.FEWEST_MOVES: ("the lock", "an existing pin"),
    Strategy.ALIGNMENT: ("--align", "alignment"),
    Strategy.HOLD: ("refresh", "held back"),
    Strategy.SEARCH: ("the search", ""),
    Strategy.FIX: ("fix", "a release that passes"),
    Strategy.STAND_IN: ("the stand-in", ""),
    Strategy.MERGE: ("the merge", "one side's move"),
    Strategy.NEARNESS: ("the lock", "near the old version"),
    Strategy.BUILD: ("a build", "it needs torch"),
    Strategy.DRIVER: ("driver", "too new a CUDA"),
    Strategy.LOADING: ("the wheels", "a release that loads"),
}
_ROLES = {
    "package": "the package's own requirement",
    "constraint": "a constraint",
    "override": "an override",
}
_REMARKS = {
    RuntimeLine: "a runtime file",
    ProvidedTorch: "torch.provided",
    SameVersion: "same-version",
    LockedPin: "locked",
    CommandLine: "the command line",
}


def place_of(demand: Demand) -> str:
    """Who made a demand: a file and line, a release, or an option."""
    match demand.origin:
        case PackageMetadata(package, version):
            return f"{package} {version}"
        case CommandLine(option):
            return option
        case LayeredTarget(None, target):
            return target
        case Strategy() as strategy:
            return _STRATEGIES[strategy][0]
    return str(demand.location or "the lock")


def remark_on(demand: Demand) -> str:
    """What kind of demand it is. Empty for an input's line or a package's own requirement."""
    match demand.origin:
        case ConfiguredRule(reason=reason):
            return f"a rule: {reason}" if reason else "a rule"
        case UnchosenTarget(target=target):
            return f"same-version, and `{target}` is not being locked"
        case LayeredTarget(target=target):
            return f"`{target}` is layered on this lock"
        case PackageMetadata(in_runtime=True):
            return f"{_ROLES['package']}, in the runtime"
        case Strategy() as strategy:
            return _STRATEGIES[strategy][1]
    return _REMARKS.get(type(demand.origin), "")


def describe(demands: Iterable[Demand], targets: Mapping[Demand, Sequence[str]] = {}) -> str:
    """Aligned lines to append to a message, one for each demand and the `targets` that it binds."""
    rows = []
    text_width = 0
    for demand in demands:
        text = without_credentials(str(demand))
        rows.append((place_of(demand), text, _aside(demand, targets.get(demand, ()))))
        if demand.source is None:  # a URL is too long to align the others with
            text_width = max(text_width, len(text))
    place_width = max((len(place) for place, _, _ in rows), default=0)
    return "".join(
        f"\n  {place:{place_width}}  {text:{text_width}}  {aside}".rstrip()
        for place, text, aside in dict.fromkeys(rows)
    )


def _aside(demand: Demand, targets: Sequence[str]) -> str:
    """The brackets after a demand: its kind, the targets that it binds, and the way to its line."""
    remark = remark_on(demand)
    if targets:
        on_targets = f"on {', '.join(targets)}"
        remark = f"{remark}, {on_targets}" if remark else on_targets
    parts = []
    if kind := remark or _ROLES.get(demand.role):
        parts.append(kind)
    if isinstance(demand.origin, InputLine | RuntimeLine) and demand.origin.included_at:
        parts.append(f"included at {', from '.join(map(str, demand.origin.included_at))}")
    return f"({'; '.join(parts)})" if parts else ""


def chain_of(lock: Lock, name: str) -> str:
    """How a package comes into a lock: `requirements/cuda.in -> vllm -> xformers`."""
    chain = lock.chain_to(name)
    start = lock.by_name.get(chain[0])
    files = start.required_by_files[:1] if start else []
    return " -> ".join([*files, *chain])


def pin_finding(
    state: TargetState, code: str, package: str, summary: str, lines: list[str], hint: str
) -> Finding:
    """An error that begins with a package's pin, and ends with how it comes into the lock."""
    first = f"`{state.lock.by_name[package]}` {summary}"
    message = "\n  ".join([first, *lines, chain_of(state.lock, package)])
    return state.finding(code, message, hint=hint, package=package)


def torch_in_words(state: TargetState) -> str:
    """The target's torch for a message: the provided one, else the lock's pin."""
    provided = state.target.torch.provided
    return f"the provided `torch=={provided}`" if provided else f"`{state.lock.by_name['torch']}`"


def spread(versions: Mapping[str, Version]) -> str:
    """Versions by target, in words: `0.2.3 on cpu, cuda; 0.2.1 on rocm`."""
    groups = []
    for version in sorted(set(versions.values()), reverse=True):
        targets = [target for target in versions if versions[target] == version]
        groups.append(f"{version} on {', '.join(targets)}")
    return "; ".join(groups)
