"""Tell which releases of a package would load beside the rest of a lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from lockmatrix.audit.runner import Audit
from lockmatrix.checks.binaries import cuda_majors_linked
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import Linked
from lockmatrix.checks.torch_pairs import built_for
from lockmatrix.errors import UnavailableError
from lockmatrix.loading.advice import audit_with
from lockmatrix.loading.faults import audit_packages, in_short
from lockmatrix.loading.search import ReleaseSearch
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import PYTORCHS_OWN, minor_of, public
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.libraries import owner_of


@dataclass
class Survey:
    """What is left of some versions of a package, once those that do not load are set aside."""

    versions: list[Version]
    #: By version, why it does not load, as in `needs libcudart.so.13…`.
    faults: dict[Version | None, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def survey(
    session: Session, project: Project, state: TargetState, name: str, versions: Sequence[Version]
) -> Survey:
    """Judge these versions of a locked package. Raises UnavailableError."""
    state = over_base(state)
    if name == "torch" and len(versions) < 2:  # it would take reading the whole lock
        return Survey(list(versions))
    found = audit_packages(
        session, project, state, state.lock.by_name if name == "torch" else [name]
    )
    facts = found.targets[state.target.name]
    if facts.unread:
        raise UnavailableError(next(iter(facts.unread.values())))
    result = Survey(list(versions))
    search = ReleaseSearch(session, facts, name)
    locked = facts.lock.version_of(name)
    assert locked is not None
    if errors := [error for error in found.errors if name in (error.package, "torch")]:
        subject = "" if errors[0].package == name else f"does not suit {errors[0].package}, which "
        result.faults[public(locked)] = subject + in_short(facts, errors[0])
    releases = {public(each.version): each for each in search.releases() if each.version}
    if name == "torch":
        _judge_torches(facts, search, result)
    elif facts.code.get(name) and (facts.code[name].paths or errors):
        is_tied = bool(errors) or _links_the_stack(facts.linked.get(name, Linked()))
        # What links only the system's libraries can fail only for being too new for it.
        wanted = [v for v in (versions if is_tied else versions[-1:]) if v in releases]
        _judge_releases(session, facts, search, [releases[v] for v in reversed(wanted)], result)
    if count := len([version for version in result.versions if version in result.faults]):
        result.notes.insert(0, f"{count} more would meet these requirements, and not load")
    result.versions = [version for version in result.versions if version not in result.faults]
    return result


def _links_the_stack(linked: Linked) -> bool:
    return bool(linked.torch_interface) or any(map(owner_of, linked.needed))


def _judge_releases(
    session: Session, facts: Facts, search: ReleaseSearch, releases: list[Pin], result: Survey
) -> None:
    """Read each release, as far as one search may. Those from this torch's time come first."""

    def trial(release: Pin) -> Audit | None:
        found = audit_with(session, facts, release.name, release)
        if found and found.errors:
            faults[release] = in_short(found.targets[facts.target.name], found.errors[0])
        return found

    faults: dict[Pin, str] = {}
    unread = []
    for release in dict.fromkeys([*releases[:1], *search.of_this_torch(releases), *releases]):
        assert release.version is not None
        if search.is_spent:
            unread.append(public(release.version))
        elif not search.loads(release, trial):
            other = "is for another torch, or is from before it had native code"
            result.faults[public(release.version)] = faults.get(release, other)
    if unread:
        result.versions = [version for version in result.versions if version not in unread]
        result.notes.append(f"{len(unread)} more, up to {max(unread)}, were not read")


def _judge_torches(facts: Facts, search: ReleaseSearch, result: Survey) -> None:
    """Judge each torch by its version and its CUDA alone, since its libraries take gigabytes."""
    torch = facts.lock.by_name["torch"]
    for package, linked in facts.linked.items():
        if package == "torch" or not linked.torch_interface:
            continue
        is_tied = package in PYTORCHS_OWN and linked.torch_interface == "C++"
        built = built_for(facts, package) if is_tied else None
        majors = cuda_majors_linked(facts, package)
        misfit = f"does not suit {package} {facts.lock.by_name[package].release}, which"
        for version in result.versions:
            if version in result.faults or version == public(torch.version or version):
                continue
            if built and built.torch != minor_of(version):
                result.faults[version] = f"{misfit} was built for torch {built.torch}"
            elif majors and not torch.from_torch_index:
                stated = search.cuda_stated_by(replace(torch, version=version))
                if stated and stated not in majors:
                    result.faults[version] = f"{misfit} needs CUDA {max(majors)}"
