"""What a back end is asked, and how it answers."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError, LockmatrixError, UnavailableError
from lockmatrix.formats.pip_lock import parse_pip_lock
from lockmatrix.formats.requirements import requirement_text
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.indexes import Index
from lockmatrix.model.builds import Builds
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Options, Role
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.system.addresses import as_url, fetchable
from lockmatrix.system.redaction import redact_foreign

Answer = TypeVar("Answer")

ALLOW_BUILDS = "use a wheel, or lift `no-build` here and in your uv and pip settings"
_FORBIDDEN = re.compile(r"[Bb]uilding .*is disabled")


class ResolutionError(LockmatrixError):
    """These demands give no lock, though others might."""

    @property
    def words(self) -> set[str]:
        """The words of the message, as package names: a superset of the packages involved."""
        words = re.findall(r"(?<![\w.-])[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", str(self), re.ASCII)
        return {canonicalize_name(word) for word in words if re.search("[A-Za-z]", word)}


class ConflictError(ResolutionError):
    """No set of versions fits. The message is the resolver's own."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_foreign(message.strip()))


class NotLoadingError(ConflictError):
    """Every lock that was found has a pin whose native code does not load."""

    def __init__(self, pins: Sequence[Pin]) -> None:
        super().__init__(f"{' and '.join(map(str, pins))} cannot load beside this torch")
        self.pins = pins


class SharedVersionError(ResolutionError):
    """A target could meet a demand by itself, but not in a uv.lock that it shares with others."""

    def __init__(self, demand: Demand) -> None:
        super().__init__(f"the rest of the lock cannot have `{demand}`")
        self.demand = demand


class BuildError(ResolutionError):
    """A package had to be built, to tell its requirements, and the build failed."""

    def __init__(self, package: str, target: Target, output: str) -> None:
        hint = "install what its build needs, or use a release that has a wheel"
        if re.search(r"No module named|is not installed", output):
            hint = "name what its build needs under `extra-build-dependencies`, or use a wheel"
            if " @ " in package:
                hint += "; a folder needs its `name` under `[project]` for that"
        elif _FORBIDDEN.search(output):
            hint = ALLOW_BUILDS
        super().__init__(
            redact_foreign(f"cannot build {package} for target `{target.name}`\n{output}"),
            hint=hint,
        )
        self._package = package

    def suspects(self, packages: Iterable[Demand | Pin]) -> list[str]:
        """The package's name; or, if the resolver gave none, those of the packages on disk."""
        on_disk = [each.name for each in packages if is_on_disk(each.source)]
        named = re.fullmatch(r"([\w.-]+)(==\S+)?", self._package)
        return [canonicalize_name(named[1])] if named else on_disk


@dataclass(frozen=True)
class Request:
    """One question to a back end: the demands on a target, and the indexes to meet them from."""

    root: Path
    target: Target
    catalog: Catalog
    demands: tuple[Demand, ...]
    options: Options = ()
    #: To be taken where they fit.
    preferred: tuple[Pin, ...] = ()
    #: Pins that are staying, so that a cached index page will do for them.
    kept: frozenset[tuple[str, str]] = frozenset()
    #: Not needed. A back end that cannot leave them out may return them.
    excluded: frozenset[str] = frozenset()
    #: To be required, and taken from the torch index alone.
    routed: frozenset[str] = frozenset()
    #: To be required, and taken from the default index, whatever copy an earlier one has.
    past_copies: frozenset[str] = frozenset()
    builds: Builds = field(default_factory=Builds)
    #: Keys of a uv.toml that come before the project's own.
    uv_keys: Mapping[str, Any] = field(default_factory=dict)
    gate: BuildGate | None = None

    @property
    def local_packages(self) -> list[str]:
        """The packages on disk. A resolver cannot name one whose build fails."""
        local = (demand for demand in self.demands if is_on_disk(demand.source))
        return [str(demand) for demand in local if not str(demand.source).endswith(".whl")]

    @cached_property
    def routes(self) -> Mapping[str, Index]:
        """By package, the one index that may serve it: torch's, or that of its own source."""
        default = self.catalog.default
        routes = dict.fromkeys(self.past_copies, default) if default else {}
        for demand in self.demands:
            if demand.index and demand.role == "requirement":
                routes[demand.name] = self.catalog.index_at(demand.index)
        if self.catalog.torch:
            routes |= dict.fromkeys(self.routed, self.catalog.torch)
        return routes

    def others_ruled_out(self, routed: Iterable[str]) -> str:
        """Constraints against the releases of routed packages that only the other indexes have.

        They stand in for routing, where the torch index is given as pages of links. A labelled
        build wins a tie.
        """
        catalog, lines = self.catalog, []
        for name in sorted(routed):
            own = catalog.installable(catalog.all_artifacts(name, from_torch_index=True))
            others = {file.version for file in catalog.all_artifacts(name)}
            others -= {public(file.version) for file in own}
            lines += [f"{name}!={version}\n" for version in sorted(others)]
        return "".join(lines)

    def confirm_missing(self, names: Iterable[str]) -> None:
        """Read the pages of packages that a resolver could not find. Raises if one is faulty.

        Resolvers take a failing index, an empty answer or a login page for a package with no files.
        """
        for name in sorted(set(map(canonicalize_name, names))):
            self.catalog.only(self.routes.get(name)).all_artifacts(name)

    def pins_in(self, output: str, program: str) -> list[Pin]:
        """Read the lock that a resolver printed."""
        try:
            return list(parse_pip_lock(output, f"{program}'s output", self.target, self.root).pins)
        except InputError as error:
            raise unrecognised(program, "succeeded", f"{error}\n{output}") from error

    def demand_behind(self, error: str) -> Demand | None:
        """The demand whose line or source a resolver's error names, if it names one."""
        if place := re.search(r"`(requirement|constraint|override)s\.\w+` at line (\d+)", error):
            demands = [demand for demand in self.demands if demand.role == place[1]]
            return next(iter(demands[int(place[2]) - 1 :]), None)
        for demand in self.demands:
            if demand.source and as_url(demand.source, self.root).partition("#")[0] in error:
                return demand
        return None

    def text_of(self, role: Role, *, for_uv: bool = False) -> str:
        """The demands of one role as a requirements file."""
        lines = [
            self._line(demand, for_uv=for_uv) for demand in self.demands if demand.role == role
        ]
        if role == "requirement":
            lines += [f"{name} {value}" for name, value in self.options if name.endswith("-binary")]
        return "".join(f"{line}\n" for line in lines)

    def _line(self, demand: Demand, *, for_uv: bool) -> str:
        name = demand.name if demand.role == "constraint" else demand.name_and_extras
        if demand.source is None:
            return f"{name}{demand.specifier}"
        if self.builds.forbids(demand.name, demand.source):
            # uv would still build an editable package, or one whose name it is not told.
            return f"{name} @ {as_url(demand.source, self.root)}"
        source = fetchable(demand.source, self.root)
        return requirement_text(name, source, editable=demand.editable, for_uv=for_uv)


class Limits(NamedTuple):
    """A cooldown as uv takes it."""

    #: `exclude-newer` and `exclude-newer-package`.
    keys: Mapping[str, Any] = {}
    constraints: tuple[Demand, ...] = ()
    build_constraints: tuple[Demand, ...] = ()


class Answers(Generic[Answer]):
    """A resolver's answers and refusals, so that no question is put to it twice."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Answer | ResolutionError] = {}

    def to(self, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        """The answer, from `ask` the first time. Raises the same ResolutionError each time."""
        if question not in self._known:
            try:
                self._known[question] = ask()
            except ResolutionError as refusal:
                self._known[question] = refusal
        answer = self._known[question]
        if isinstance(answer, ResolutionError):
            raise answer
        return answer


#: A back end. It answers with pins and their parents, or raises ResolutionError or
#: UnavailableError.
Resolver = Callable[[Request], list[Pin]]


def seed_text(pins: tuple[Pin, ...]) -> str:
    """Write preferences as an earlier run's output, without hashes: resolvers copy wrong ones."""
    return "".join(f"{pin}\n" for pin in pins if pin.version)


def unrecognised(program: str, ending: str, output: str) -> UnavailableError:
    """The error for an answer that we cannot place, which is shown as it is."""
    return UnavailableError(
        redact_foreign(
            f"{program} {ending}, and its answer is not one that we know:\n{output.strip()}"
        ),
        hint=f"`-v` shows the command, and keeps the files that {program} was given",
    )


def one_of_packages(suspects: Sequence[str]) -> str:
    """What to call a package that failed to build, when the resolver did not name it."""
    return " or ".join(suspects) or "a package"
