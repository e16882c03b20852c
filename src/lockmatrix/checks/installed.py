"""Checks that only an installed environment can fail: nothing has resolved it as a whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from packaging.version import Version

from lockmatrix.checks.wording import pin_finding
from lockmatrix.model.findings import Finding
from lockmatrix.model.installed import Distribution, Intruder
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import stands_for
from lockmatrix.stack.wording import some


def is_binding(state: TargetState, needer: Distribution, need: Demand) -> bool:
    """Whether a requirement counts: the project, or conda, has not set it aside."""
    installed = state.lock.installed
    other = installed.get(need.name)
    if needer.is_of_system and (other is None or other.is_of_system):
        return False
    if other is None and any(stands_for(name, need.name) for name in installed):
        return False
    lines = state.inputs.by_name.get(need.name, ())
    is_overridden = any(line.role == "override" for line in lines)
    return not is_overridden and (other is not None or need.name not in state.target.left_out)


def is_met_by(need: Demand, other: Distribution | None) -> bool:
    """Whether an installed package suits. A vendor's `2.13.0a0+COMMIT` counts as 2.13.0."""
    if other is None:
        return False
    version = other.version
    is_vendors = version is not None and version.local and version.is_prerelease
    return need.allows(version) or bool(
        version and is_vendors and need.unlabelled.allows(Version(version.base_version))
    )


def find_unmet_installed(state: TargetState) -> Iterator[Finding]:
    """Report each package that is absent, or at a version that another rules out."""
    lock = state.lock
    unmet = defaultdict(list)
    for needer in lock.installed.values():
        for need in needer.needs:
            is_met = is_met_by(need, lock.installed.get(need.name))
            if not is_met and is_binding(state, needer, need):
                unmet[need.name].append(f"`{lock.by_name[needer.name]}` needs `{need}`")
    for name, (first, *others) in sorted(unmet.items()):
        has = f"`{lock.by_name[name]}` is" if name in lock.by_name else "it is not"
        yield state.finding(
            "unmet-requirement",
            "\n  ".join([f"{first}, and {has} installed", *dict.fromkeys(others)]),
            hint=f"install a release of `{name}` that fits, or move what needs it",
            package=name,
        )


def shadowed_finding(state: TargetState, intruder: Intruder, modules: Sequence[str]) -> Finding:
    """The error for something from outside, without which these modules load."""
    message = f"{intruder.message}\n  without that, this loads: {some(modules, 3)}"
    return state.finding("shadowed", message, hint=intruder.hint, package=intruder.package)


def find_damaged_installs(state: TargetState) -> Iterator[Finding]:
    """Report packages that have lost files, and warn of those that are installed twice over."""
    for name, each in state.lock.installed.items():
        if each.missing:
            summary = f"has lost {some(each.missing, 2)}"
            hint = f"install `{name}` again; removing a package that shared its files does this"
            yield pin_finding(state, "damaged-install", name, summary, [], hint)
        elif each.leftovers:
            pin = state.lock.by_name[name]
            yield state.finding(
                "damaged-install",
                f"`{pin}` was installed over {some(each.leftovers)}, which is still listed too",
                hint=f"uninstall `{name}` until none is left, and install it again",
                package=name,
                severity="warning",
            )
