"""Why a package is in each lock, at the version that it is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.audit.bounds import demands_on, dependents_demands, on_target, unmet_needs
from lockmatrix.checks.wording import place_of
from lockmatrix.errors import InputError, UnavailableError, did_you_mean
from lockmatrix.formats.state import read_project_files, read_states
from lockmatrix.index.catalog import Catalog
from lockmatrix.loading.survey import survey
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import InputFile, Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand, from_runtime, merged_options, window_of
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.threads import in_parallel


@dataclass(frozen=True)
class Explanation:
    """One target's explanation of a package."""

    target: str
    #: None if only the runtime files bring it.
    pin: Pin | None
    #: From an input line down to the package.
    chain: list[str]
    demands: list[Demand]
    #: Releases with a file for the target that all the demands allow, and that load, oldest first.
    fitting: list[Version]
    newest: Version | None
    #: What rules the newest release out: demands on it, or its own.
    blockers: list[Demand]
    notes: list[str]
    #: Why the newest release does not load, if it is known not to.
    load_fault: str = ""

    @property
    def window(self) -> str:
        """The versions that all the demands allow: a specifier, `any version` or `empty`."""
        demands = [demand.unlabelled for demand in self.demands]
        window = window_of(demands)
        if window.is_empty:
            return "empty"
        clauses: set[str] = set()
        for demand in demands:
            clauses.update(map(str, demand.specifier))
        written = ",".join(sorted(clauses))
        return str(window.to_specifier_set() or written) or "any version"


def why(
    session: Session, project: Project, targets: Sequence[Target], name: str
) -> list[Explanation]:
    """Explain a package on each of the targets that has it."""
    states = read_states(project, read_project_files(project, session.progress))
    states = [state for state in states if state.target in targets and state.text]
    if not states:
        raise InputError("there is no lock to explain", hint="run `lockmatrix lock`")
    found = in_parallel(
        lambda state: _explanation(session, project, state, name), states, workers=4
    )
    if not any(found):
        known = {each for state in states for each in state.lock.by_name}
        raise InputError(f"no lock has `{name}`{did_you_mean(name, known)}")
    return [explanation for explanation in found if explanation]


def fitting_all(explanations: Sequence[Explanation]) -> list[Version]:
    """The releases that fit every one of the targets, oldest first."""
    return sorted(set.intersection(*(set(explanation.fitting) for explanation in explanations)))


def _explanation(
    session: Session, project: Project, state: TargetState, name: str
) -> Explanation | None:
    """Explain a package on one target. None if neither its lock nor its runtime has it."""
    catalog = session.catalog_of(state)
    notes: list[str] = []
    with session.progress(f"asking what binds {name} on {state.target.name}"):
        state = _fully_known(catalog, state, name)
        lock, pin = state.lock, state.lock.by_name.get(name)
        beside, runtime = _runtime_demands(session, state, name, notes)
        if pin is None and name not in beside.by_name:
            return None
        demands = demands_on(name, project, state, catalog)
        demands = [demand for demand in demands if demand.file != state.target.output]
        said = {(place_of(demand), str(demand)) for demand in demands}
        demands += [demand for demand in runtime if (place_of(demand), str(demand)) not in said]
        releases = _releases(catalog, name, pin, is_provided=pin in lock.provided)
        releases = _within_reach(state, catalog, name, releases, notes)
        newest = releases[-1] if releases else None
        blockers = []
        if newest and not (pin and pin.version and pin.version >= newest):
            blockers = _blockers(catalog, lock, name, newest, demands)
    if name in project.same_version:
        notes.append("it is in `same-version`, so it moves on all targets or on none")
    if mates := project.mates_of(name, state.target):
        notes.append(f"a rule holds it to the version of {', '.join(mates)}")
    chain = lock.chain_to(name) if pin else beside.chain_to(name)
    fitting = []
    for version in releases:
        if all(demand.unlabelled.allows(version) for demand in demands):
            fitting.append(version)
    load_fault = ""
    if pin and pin.version and pin not in lock.provided and state.target.platform.system == "linux":
        with session.progress(f"reading which releases of {name} load on {state.target.name}"):
            loadable = survey(session, project, state, name, fitting)
        fitting, load_fault = loadable.versions, loadable.faults.get(newest, "")
        notes += loadable.notes
    return Explanation(
        target=state.target.name,
        pin=pin,
        chain=_from_input_line(state, chain),
        demands=demands,
        fitting=fitting,
        newest=newest,
        blockers=blockers,
        notes=notes,
        load_fault=load_fault,
    )


def _from_input_line(state: TargetState, chain: list[str]) -> list[str]:
    """The chain, headed by the place of the line that names its first package, if one does."""
    for line in (*state.inputs.requirements, *state.runtime.demands):
        if line.name == chain[0]:
            return [str(line.location), *chain]
    return chain


def _fully_known(catalog: Catalog, state: TargetState, name: str) -> TargetState:
    """The state, with who needs whom read from metadata where the lock's `# via` gives out."""
    lock = state.lock
    unexplained = {pin.name for pin in lock.by_name.values() if not (pin.parents or pin.named_in)}
    if lock.chain_to(name)[0] not in unexplained:
        return state
    parents = defaultdict(set)
    for pin, needs in zip(lock.pins, in_parallel(catalog.demands_of, lock.pins), strict=True):
        for need in needs:
            if catalog.platform.matches(need.marker):
                parents[need.name].add(pin.name)
    named_in = {d.name: frozenset([InputFile(d.file or "")]) for d in state.inputs.requirements}

    def explained(pin: Pin) -> Pin:
        if pin.name not in unexplained:
            return pin
        needed_by = tuple(sorted(parents[pin.name]))
        return replace(pin, parents=needed_by, named_in=named_in.get(pin.name, frozenset()))

    pins = tuple(map(explained, lock.pins))
    provided = tuple(map(explained, lock.provided))
    return replace(state, lock=replace(lock, pins=pins, provided=provided))


def _releases(catalog: Catalog, name: str, pin: Pin | None, *, is_provided: bool) -> list[Version]:
    """The versions that the target could have, and the locked one, oldest first."""
    files = catalog.releases_beside(pin) if pin else catalog.all_artifacts(name)
    if not is_provided:
        files = catalog.installable(files)
    versions = usable_versions(files)
    if pin and pin.version:
        versions.add(pin.version)
    return sorted({public(version) for version in versions})


def _within_reach(
    state: TargetState, catalog: Catalog, name: str, releases: list[Version], notes: list[str]
) -> list[Version]:
    """The releases that `lock -P` can get to. A note tells of a newer one on a later index."""
    target, pin = state.target, state.lock.by_name.get(name)
    sees_all = target.index_strategy == "unsafe-best-match" or target.resolver == "pip-tools"
    if sees_all or pin is None or pin.version is None or pin.from_torch_index or pin.index:
        return releases
    first = catalog.first_index_of(name)
    seen: set[Version] = set()
    for index in catalog.indexes:
        if index.flat or index == first:
            seen.update(public(file.version) for file in catalog.client.artifacts(index, name))
    if first is None or public(pin.version) not in seen:
        return releases
    if releases[-1] not in seen:
        notes.append(
            f"{releases[-1]} is only on a later index than {first.url}, which "
            f'`{target.index_strategy}` stops at; `index-strategy = "unsafe-best-match"` looks on'
        )
    return [version for version in releases if version in seen]


def _blockers(
    catalog: Catalog, lock: Lock, name: str, newest: Version, demands: list[Demand]
) -> list[Demand]:
    """What rules the newest release out: demands on it, or else its own requirements."""
    if against := [demand for demand in demands if not demand.unlabelled.allows(newest)]:
        return against
    index = lock.by_name[name].index if name in lock.by_name else None
    return unmet_needs(catalog, lock, Pin(name, newest, index=index))


def _runtime_demands(
    session: Session, state: TargetState, name: str, notes: list[str]
) -> tuple[Lock, list[Demand]]:
    """What the runtime files would install, and what they and those packages ask."""
    runtime = state.runtime
    if not runtime.requirements:
        return Lock(), []
    options = merged_options(state.inputs.options, runtime.options)
    catalog = session.catalog(state.target, options)
    target = replace(state.target, resolver="uv", exclude=tuple(sorted(state.target.left_out)))
    try:
        beside = session.resolve(Problem(target, runtime.demands, options, kept=state.lock.pins))
        needs = dependents_demands(catalog, beside, name)
    except (ResolutionError, UnavailableError):
        notes.append("the runtime files do not resolve here, so only their exact pins are counted")
        beside = Lock(
            tuple(Pin(d.name, d.exact_version) for d in runtime.demands if d.exact_version)
        )
        catalog = replace(catalog, extras=(), torch=None)
        all_needs = []
        for of_one_pin in in_parallel(catalog.demands_of, beside.pins):
            all_needs += of_one_pin
        needs = on_target(catalog, all_needs, name)
    demands = [*runtime.by_name.get(name, ()), *needs]
    return beside, [from_runtime(demand) for demand in demands]
