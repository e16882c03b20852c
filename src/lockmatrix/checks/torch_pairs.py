"""Work out which torch an extension was built for, and report one that has another.

torch's C++ interface changes with each minor release, in ways that linking does not show. Its C
interface is stable.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import chain_of, torch_in_words
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import PYTORCHS_OWN, minor_of, names_torch

#: Only a bound that rules out this minor release of a major says more than "not the next major".
_FAR_MINOR = 999


class BuiltFor(NamedTuple):
    """The minor release of torch that a package was built for."""

    torch: Version
    evidence: str
    #: False if only the date of some other publisher than PyTorch says so.
    is_sure: bool = True


def built_for(facts: Facts, package: str) -> BuiltFor | None:
    """Which torch a package was built for, if anything tells.

    The first of these counts: its label or its libraries' names; a locked package that pins both it
    and torch, as SGLang does its kernels; its own requirement on torch, if that ends at some minor
    release; the newest torch on the day of its first upload.
    """
    torch = facts.target.torch_version(facts.lock)
    if torch is None or package not in facts.torch_at_upload:
        return None
    names = [facts.lock.by_name[package].label]
    names += [library.path for library in facts.linked[package].libraries]
    if any(map(names_torch, names)):  # the labels' check and the linker hold those against torch
        return BuiltFor(minor_of(torch), "its name says so")
    by_package: dict[str, list[Demand]] = {}
    for need in facts.torch_needs[package]:
        assert isinstance(need.origin, PackageMetadata)
        by_package.setdefault(need.origin.package, []).append(need)
    own = by_package.pop(package, [])
    for parent, needs in by_package.items():
        unlabelled = [need.unlabelled for need in needs]
        pins_package = any(need.name == package and need.exact_version for need in needs)
        if pins_package and _caps(needs, torch) and facts.lock.satisfies(*unlabelled):
            return BuiltFor(minor_of(torch), f"{parent} pins the two together")
    if _caps(own, torch) and all(need.unlabelled.allows(torch) for need in own):
        return BuiltFor(minor_of(torch), "it pins torch")
    for need in own:
        if need.exact_version:  # and an override has set that aside
            return BuiltFor(minor_of(need.exact_version), f"it requires {need}")
    dated = facts.torch_at_upload[package]
    if dated and all(need.unlabelled.allows(dated) for need in own):
        evidence = f"torch {dated} was the newest when it was uploaded"
        return BuiltFor(minor_of(dated), evidence, is_sure=package in PYTORCHS_OWN)
    return None


def _caps(needs: Sequence[Demand], torch: Version) -> bool:
    """Whether the demands on torch end at some minor release."""
    far = Version(f"{torch.major}.{_FAR_MINOR}")
    return any(need.name == "torch" and not need.allows(far) for need in needs)


def is_built_for_its_torch(facts: Facts, package: str) -> bool:
    """Whether it is known to be for the target's torch, or with the C interface an older one."""
    torch, built = facts.target.torch_version(facts.lock), built_for(facts, package)
    if torch is None or built is None or not built.is_sure:
        return False
    is_stable = facts.linked[package].torch_interface == "C"
    return built.torch == minor_of(torch) or (is_stable and built.torch < torch)


def find_other_torches(facts: Facts) -> Iterator[Finding]:
    """Report each package that uses the C++ interface of another torch than the target has.

    Finding every symbol is not enough: torchcodec 0.9.1 links against torch 2.8.0, and aborts at
    import. It is an error for PyTorch's own packages, and a warning for others.
    """
    torch = facts.target.torch_version(facts.lock)
    for package, outcome in facts.linked.items():
        if outcome.torch_interface != "C++" or package in facts.target.allow:
            continue
        pin, built = facts.lock.by_name[package], built_for(facts, package)
        if built and torch and built.torch != minor_of(torch):
            yield facts.finding(
                "mixed-builds",
                f"`{pin}` was built for torch {built.torch}, and the target has "
                f"{torch_in_words(facts)}\n  it uses torch's C++ interface, and {built.evidence}"
                f"\n  {chain_of(facts.lock, package)}",
                hint=f"pin a release of `{package}` that was built for this torch, or move torch",
                package=package,
                severity="error" if package in PYTORCHS_OWN else "warning",
            )
        elif built is None and package in PYTORCHS_OWN and package in facts.torch_at_upload:
            yield facts.finding(
                "mixed-builds",
                f"the indexes' dates do not tell which torch `{pin}` was built for",
                hint="`lockmatrix verify` imports it",
                package=package,
                severity="note",
            )
