"""Read from a failure which packages it points at, or that no version can be its cause."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from packaging.utils import canonicalize_name

from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.model.locks import Pin
from lockmatrix.model.results import ProbeResult
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.causes import DROPPED_MODULES, Missing, missing_in, without_paths

_ERROR = re.compile(r"\b\w*(Error|Exception|Warning)\b:.*|(?<= raised )\w+:.*")
#: A frame as Python prints it, or as pytest does.
_FRAME = re.compile(r'File "([^"]+)", line (\d+)|^(?:\S*/site-packages/)?(\S+\.py):(\d+): ')
#: The loader names the library that has an undefined symbol, and Python has no frame for that.
_LIBRARY = re.compile(r"-packages/(\S+\.so[.\d]*): ")
_NOT_OUTPUT = ("hint: ", "note: ", "warning: ")
_MOST_SUSPECTS = 4


@dataclass(frozen=True)
class Clues:
    """What one failure of one probe tells."""

    target: str
    result: ProbeResult
    #: The error's own line, or else the summary.
    error: str
    missing: Missing | None
    #: The package that lacks it.
    supplier: str | None
    #: Whose code was running, the innermost first: a package, or else a place in the project.
    frames: tuple[Pin | str, ...]
    #: The packages that might move to cure it, the likeliest first.
    suspects: tuple[str, ...]
    #: Those of the result's faults that have this cause.
    faults: frozenset[str] = frozenset()

    @property
    def raised_in(self) -> Pin | str | None:
        """The innermost of the frames."""
        return self.frames[0] if self.frames else None

    @property
    def signature(self) -> tuple[str, str, str]:
        """The same for two runs that fail in the same way, whatever versions they name."""
        return self.target, self.result.name, re.sub(r"\d+", "", without_paths(self.error))


class ClueReader:
    """Reads the failures of one lock."""

    def __init__(self, session: Session, state: TargetState) -> None:
        """The `state` has its base's pins too."""
        self._session = session
        self._state = state
        self._pins = state.lock.by_name

    def read(self, result: ProbeResult, ignored: Set[str] = frozenset()) -> Clues:
        """The clues in a result that failed, for its first cause that is not to be ignored."""
        causes = _causes_in(result)
        faults, lines = next((each for each in causes if not each[0] <= ignored), causes[0])
        return replace(self._read(result, lines), faults=faults)

    def each_cause(self, result: ProbeResult) -> list[tuple[str, Clues]]:
        """The first line and the clues of each cause in a result that failed."""
        return [(lines[0], self._read(result, lines)) for _, lines in _causes_in(result)]

    def unrelated_faults(self, clues: Clues) -> set[str]:
        """The faults whose other causes point at none of the packages that this one does."""
        suspects, found = set(clues.suspects), set[str]()
        for faults, lines in _causes_in(clues.result):
            if suspects and suspects.isdisjoint(self._read(clues.result, lines).suspects):
                found |= faults
        return found

    def _read(self, result: ProbeResult, lines: list[str]) -> Clues:
        # A wrapper's error comes after its cause's, and says less.
        errors = [match[0] for match in map(_ERROR.search, lines) if match]
        error = next(filter(missing_in, errors), errors[0] if errors else lines[0])
        error = re.sub(r"( \[\d+ names\])?( \(and \d+ more\))?$", "", error)
        missing = missing_in(error)
        supplier = self._supplier_of(missing) if missing else None
        frames = list(dict.fromkeys(self._frames(lines)))
        # What a module's `__getattr__` raises is its caller's trouble.
        frames = [each for each in frames if not (isinstance(each, Pin) and each.name == supplier)]
        in_frames = [each.name for each in frames if isinstance(each, Pin)]
        blamed = [each.get("package") for each in result.facts.get("findings", ())]
        named = [] if supplier else self._named_in(error, lines, in_frames[:1])
        found = [supplier, *blamed, *in_frames[:1], *named, *in_frames[1:]]
        suspects = tuple(dict.fromkeys(filter(None, found)))[:_MOST_SUSPECTS]
        target = self._state.target.name
        return Clues(target, result, error, missing, supplier, tuple(frames), suspects)

    def _supplier_of(self, missing: Missing) -> str | None:
        if not missing.module:
            return DROPPED_MODULES.get(missing.name)
        path = missing.module.replace(".", "/")
        while path and path not in self._owners:
            path = path.rpartition("/")[0]
        return self._owners.get(path)

    def _frames(self, lines: list[str]) -> Iterator[Pin | str]:
        """The package or the place of each frame of a traceback, the innermost first."""
        for line in reversed(lines):
            if (library := _LIBRARY.search(line)) and library[1] in self._owners:
                yield self._pins[self._owners[library[1]]]
            elif match := _FRAME.search(line):
                file, number = match[1] or match[3], match[2] or match[4]
                if owner := self._owners.get(file.removesuffix(".py").removesuffix("/__init__")):
                    yield self._pins[owner]
                elif file == "<string>" or (self._session.root / file).is_file():
                    yield f"{file}:{number}"

    def _named_in(self, error: str, lines: list[str], needers: list[str]) -> list[str]:
        """The packages that the error names, and the needers' own that its code hints at."""
        words = re.findall(r"[A-Za-z][\w-]*", without_paths(error.partition("  [")[0]))
        names = [self._owners.get(word, canonicalize_name(word)) for word in words]
        code = " ".join(line for line in lines if not _FRAME.search(line)).lower()
        for needer in needers:
            children = self._state.lock.children.get(needer, ())
            names += [name for name in children if name[3:] and name.replace("-", "_") in code]
        return [name for name in names if name in self._pins]

    @cached_property
    def _owners(self) -> Mapping[str, str]:
        """By module, written as a path with no suffix, or by library, the package that has it."""
        wheels = TargetWheels(self._session, self._state)
        wheels.list_files(pin.name for pin in self._state.lock.pins)
        owners = {name.replace("-", "_"): name for name in self._pins}
        for name, listing in wheels.listings.items():
            for path in listing:
                if path.endswith(".py") or ".so" in path:
                    owners[path.removesuffix(".py").removesuffix("/__init__")] = name
        return owners


def _causes_in(result: ProbeResult) -> list[tuple[frozenset[str], list[str]]]:
    """The faults and the lines of each cause. `imports` lists them, and indents their details."""
    lines = [each for each in result.detail.splitlines() if not each.startswith(_NOT_OUTPUT)]
    if not result.facts.get("causes"):
        return [(result.faults, lines or [""])]
    starts = [number for number, line in enumerate(lines) if not line.startswith(" ")]
    accounts = (lines[start:end] for start, end in pairwise([*starts, len(lines)]))
    return list(zip(map(frozenset, result.facts["causes"]), accounts, strict=False))
