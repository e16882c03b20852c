"""Show who asks for what, one aligned line each."""

from collections.abc import Iterable
from itertools import combinations

from lockmatrix.model.requirements import Demand, window_of
from lockmatrix.system.redaction import without_credentials


def describe(demands: Iterable[Demand]) -> str:
    """Lines to append to a message."""
    rows = list(
        dict.fromkeys((str(d.origin), without_credentials(str(d)), _remark(d)) for d in demands)
    )
    origins = max((len(origin) for origin, _, _ in rows), default=0)
    texts = max((len(text) for _, text, _ in rows if "://" not in text), default=0)
    return "".join(
        f"\n  {origin:{origins}}  {text:{texts}}  {remark}".rstrip()
        for origin, text, remark in rows
    )


def _remark(demand: Demand) -> str:
    kind = {
        "package": "the package's own requirement",
        "constraint": "a constraint",
        "override": "an override",
    }
    chain = ", from ".join(map(str, demand.included_at))
    parts = [demand.note or kind.get(demand.role), chain and f"included at {chain}"]
    remark = "; ".join(filter(None, parts))
    return remark and f"({remark})"


def clashing(demands: list[Demand]) -> list[Demand]:
    """Those of one package's demands that leave no version between them; else empty."""
    pairs = [pair for pair in combinations(demands, 2) if _exclude_each_other(*pair)]
    if pairs:
        return list(dict.fromkeys(demand for pair in pairs for demand in pair))
    return [d for d in demands if d.specifier] if window_of(demands).is_empty else []


def _exclude_each_other(one: Demand, other: Demand) -> bool:
    if one.url and other.url:
        return one.url != other.url
    return bool(one.specifier and other.specifier) and window_of([one, other]).is_empty
