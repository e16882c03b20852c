"""Each target's account of a package."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from packaging.version import Version

from lockmatrix.checks.evidence import describe
from lockmatrix.diagnose.why import Account, fitting_all
from lockmatrix.model.requirements import Demand
from lockmatrix.reports.markup import json_document, markdown_block, paragraphs


def render_why(name: str, accounts: Sequence[Account], style: str) -> str:
    shared = fitting_all(accounts)
    if style == "json":
        targets = [_json(account) for account in accounts]
        return json_document({"package": name, "targets": targets, "fits_all": _texts(shared)})
    names = ", ".join(account.target for account in accounts)
    scope = f"{names} at once" if len(accounts) > 1 else names
    ending = f"Fits {scope}, as the dependents stand: {_listed(shared)}."
    text = paragraphs(*(_text(name, account) for account in accounts), ending)
    return markdown_block(text) if style == "markdown" else text


def _texts(versions: Sequence[Version]) -> list[str]:
    return list(map(str, versions))


def _listed(versions: Sequence[Version]) -> str:
    if len(versions) > 6:
        return f"{len(versions)} releases from {versions[0]} to {versions[-1]}"
    return ", ".join(_texts(versions)) or "no release"


def _text(name: str, account: Account) -> str:
    pin = account.pin
    lines = [
        f"{account.target}: {pin or f'{name}, in the runtime only'}",
        f"  chain:   {' -> '.join(account.chain)}",
        f"  asked:{indent(describe(account.demands), '  ') or '   nothing'}",
        f"  window:  {account.window} ({_listed(account.fitting)})",
    ]
    if account.blockers:
        blockers = "; ".join(f"{each.origin} ({each})" for each in account.blockers)
        lines.append(f"  newest:  {account.newest}, blocked by {blockers}")
    elif pin and pin.version and account.newest and pin.version < account.newest:
        lines.append(f"  newest:  {account.newest}; nothing blocks it: `lockmatrix lock -P {name}`")
    elif account.newest:
        lines.append(f"  newest:  {account.newest}")
    return "\n".join([*lines, *(f"  note:    {note}" for note in account.notes)])


def _json(account: Account) -> dict[str, Any]:
    return {
        "name": account.target,
        "version": account.pin and account.pin.release,
        "chain": account.chain,
        "demands": list(map(_demand_json, account.demands)),
        "window": account.window,
        "fitting": _texts(account.fitting),
        "newest": account.newest and str(account.newest),
        "blockers": list(map(_demand_json, account.blockers)),
        "notes": account.notes,
    }


def _demand_json(demand: Demand) -> dict[str, str]:
    return {"from": str(demand.origin), "kind": demand.role, "requirement": str(demand)}
