"""Combinations that every resolver accepts, and that are known to crash."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from lockmatrix.model.findings import Finding
from lockmatrix.model.state import TargetState


@dataclass(frozen=True)
class Combination:
    """Versions of packages that fail together, how they fail, and where that is reported."""

    #: The last package is the one to move.
    versions: dict[str, str]
    symptom: str
    source: str
    platform: str | None = None


KNOWN_BAD = (
    Combination(
        {"xgrammar": ">=0.2.3,<=0.2.4", "apache-tvm-ffi": "==0.1.13"},
        "crash together on macOS arm64",
        "https://github.com/mlc-ai/xgrammar/issues/799",
        "sys_platform == 'darwin' and platform_machine == 'arm64'",
    ),
    Combination(
        {"tilelang": "==0.1.11", "apache-tvm-ffi": "==0.1.12"},
        "abort at import, on any platform",
        "https://github.com/tile-ai/tilelang/issues/2367",
    ),
)


def find_bad_combinations(state: TargetState) -> Iterator[Finding]:
    """Report a lock that has all the packages of a combination in `KNOWN_BAD`."""
    for known in KNOWN_BAD:
        pins = []
        for name, versions in known.versions.items():
            pin = state.lock.by_name.get(name)
            if pin and pin.version and pin.version in SpecifierSet(versions):
                pins.append(pin)
        is_here = known.platform is None or state.target.platform.matches(Marker(known.platform))
        if len(pins) == len(known.versions) and is_here:
            listed = " and ".join(f"`{pin}`" for pin in pins)
            yield state.finding(
                "bad-combination",
                f"{listed} {known.symptom}\n  {known.source}",
                hint=f"add a rule that requires `{pins[-1].name}!={pins[-1].version}`",
                package=pins[-1].name,
            )
