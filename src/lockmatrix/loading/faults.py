"""The faults that keep a package's native code from loading, and what could move to mend one."""

import posixpath
from collections.abc import Collection
from dataclasses import replace

from lockmatrix.audit.runner import Audit, audit
from lockmatrix.audit.table import Need
from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.checks.architectures import has_device_wheels
from lockmatrix.checks.binaries import other_numbers, runtime_of
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import PACKAGES, Linked
from lockmatrix.checks.toolkits import find_dropped_archs, find_foreign_labels, find_old_driver
from lockmatrix.model.binaries import libraries_in, owner_of_symbol
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import is_toolkit_part, without_cuda_major
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.libraries import owner_of

_CODES = (
    *("missing-symbol", "missing-library", "glibc-too-new"),
    *("no-gpu-code", "old-driver", "mixed-builds", "two-cuda-majors"),
)


def is_native_fault(finding: Finding) -> bool:
    """Whether a finding says that a package does not load, or may not."""
    return finding.code in _CODES and finding.severity != "note" and finding.package is not None


def audit_packages(
    session: Session, project: Project, state: TargetState, names: Collection[str]
) -> Audit:
    """Audit the native code of some packages. One whose name or label condemns it is not read."""
    whole = over_base(state)
    by_name = [*find_foreign_labels(whole), *find_dropped_archs(whole), *find_old_driver(whole)]
    by_name = [finding for finding in by_name if finding.package in names]
    condemned = {each.package for each in by_name if not project.accepts(each, state.target.name)}
    # Of twins such as nixl-cu12 and nixl-cu13, one is enough.
    stems = {without_cuda_major(name) for name in names if name not in condemned}
    judged = {name for name in whole.lock.by_name if without_cuda_major(name) in stems}
    if "torch" in condemned:
        judged = set()
    found = audit(project, [state], Need.LIBRARIES, session, judged=judged)
    made = [each for each in found.made if each.package in names or each.code == UNREAD]
    return replace(found, made=list(dict.fromkeys([*by_name, *made])))


def may_affect_others(
    session: Session, state: TargetState, new: Collection[str], gone: Collection[str]
) -> bool:
    """Whether any of these packages is one whose libraries others link, such as torch."""
    if {*new, *gone} & {*PACKAGES.values()} or any(map(is_toolkit_part, gone)):
        return True
    wheels = TargetWheels(session, state)
    wheels.list_files(pin.name for pin in state.lock.pins if pin.name in new)
    paths = (path for listing in wheels.listings.values() for path in libraries_in(listing))
    return any(owner_of(posixpath.basename(path)) for path in paths)


def may_move_itself(facts: Facts, fault: Finding) -> bool:
    """Whether another release of the faulty package is a cure, and not only a way to hide it."""
    pin = facts.lock.by_name.get(fault.package or "")
    if pin is None or pin.version is None or pin in facts.lock.provided:
        return False
    if pin.name != "torch":
        return True
    lacks_extra = fault.code == "no-gpu-code" and has_device_wheels(facts)
    return not lacks_extra and fault.code != "missing-library"


def suppliers_at_fault(facts: Facts, fault: Finding) -> list[str]:
    """The packages that have another version of what the faulty one needs, torch last."""
    lock, package = facts.lock, fault.package or ""
    names = ["torch"] if fault.code in ("mixed-builds", "two-cuda-majors") else []
    for lack in facts.linked.get(package, Linked()).lacks:
        if not lack.is_certain or lack.code != fault.code:
            continue
        owner = owner_of(lack.name) or owner_of_symbol(lack.name)
        if owner in PACKAGES:
            names.append(PACKAGES[owner])
        elif lack.code == "missing-symbol":
            names.append(runtime_of(facts, package).name)
        else:
            suppliers = facts.linker.suppliers
            names += [suppliers[each] for each in other_numbers([lack.name], suppliers)]
            # Another release of torch may bring more of the toolkit.
            names += ["torch"] * (owner == facts.target.accelerator and not names)
    # torch pins its toolkit, so that moves only with torch.
    names = ["torch" if "torch" in lock.chain_to(name) else name for name in names]
    movable = {pin.name for pin in lock.pins if pin.version} - {package}
    return sorted(movable.intersection(names), key=lambda name: (name == "torch", name))


def in_short(facts: Facts, fault: Finding) -> str:
    """A fault as the rest of a sentence that begins with the release: `needs libcudart.so.13…`."""
    package, suppliers = fault.package or "", facts.linker.suppliers
    for lack in facts.linked.get(package, Linked()).lacks:
        if lack.is_certain and lack.code == fault.code:
            for other in other_numbers([lack.name], suppliers):
                holder = suppliers[other]
                pin = facts.lock.by_name[
                    "torch" if "torch" in facts.lock.chain_to(holder) else holder
                ]
                number = other.partition(".so.")[2]
                return f"needs {lack.name}, and {pin.name} {pin.release} brings {number}"
    summary = fault.message.partition("\n")[0].partition("` ")[2]
    return summary.replace("`", "").replace("==", " ")
