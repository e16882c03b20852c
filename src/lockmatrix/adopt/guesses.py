"""Work out the accelerator, Python and platform that a lock is for, and note what is a guess."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from lockmatrix.adopt.glibc import with_glibc_for
from lockmatrix.adopt.names import accelerator_in, platform_named_in, python_named_in
from lockmatrix.adopt.scan import nearest
from lockmatrix.checks.freshness import find_stale_locks
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.config import CONFIG_FILE, DEFAULTS, build_project
from lockmatrix.formats.pyproject import Pyproject
from lockmatrix.formats.state import read_lock, read_states
from lockmatrix.model.locks import Lock
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Guess, Project, Target
from lockmatrix.model.vendors import ACCELERATORS, accelerator_among, accelerator_of, vendor_of
from lockmatrix.system.files import Files

#: The likeliest first.
_PYTHONS = (DEFAULTS["python"], "3.12", "3.13", "3.14", "3.10", "3.9", "3.15", "3.8")
_LINUX = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28")
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
    "aarch64-manylinux_2_28",
)


@dataclass
class Candidate:
    """A target that a tree's files describe, in the terms of our configuration."""

    #: Keys of a `[targets.NAME]` table.
    table: dict[str, Any]
    guesses: list[Guess] = field(default_factory=list)
    #: What does not carry over.
    notes: list[str] = field(default_factory=list)
    #: Why `lock` could not keep the lock as it is. Empty if it could.
    obstacle: str = ""
    #: Its markers choose the pins, so it is right for any Python and platform that it allows.
    is_universal: bool = False
    #: What made the lock, with uv's settings filled in.
    command: CompileCommand | None = None

    def target(self, root: Path, name: str = "cpu", **keys: str) -> Target:
        """The target that the table describes, with these keys changed."""
        return self._built(root, name, keys, obeys_uv=False)

    def configured(self, root: Path, name: str = "cpu") -> Target:
        """The target as it will be in the configuration, where the project's uv settings hold."""
        return self._built(root, name, {}, obeys_uv=True)

    def _built(self, root: Path, name: str, keys: dict[str, str], *, obeys_uv: bool) -> Target:
        table = {"accelerator": "cpu", **self.table, **keys}
        if self.obstacle:
            table["resolver"] = "none"
        project = build_project(
            root, {"targets": {name: table}}, "", CONFIG_FILE, obeys_uv=obeys_uv
        )
        return replace(project.targets[0], guesses=tuple(self.guesses))

    def drop_inputs(self) -> None:
        """Have the lock checked by itself, and not against any other file."""
        for key in ("constraints", "overrides", "runtime", "extras", "groups"):
            self.table.pop(key, None)
        self.table["inputs"] = []

    def assume(self, key: str, value: str, reason: str, others: tuple[str, ...] = ()) -> None:
        """Set a key that no file states. It may really have one of the other values."""
        self.table[key] = value
        self.guesses.append(Guess(key, value, reason, tuple(o for o in others if o != value)))


def settle_accelerator(candidate: Candidate, lock: Lock, *names: str) -> None:
    """Take the accelerator from the first name that states one, else from the packages.

    Names come first, so that a wrong build in the lock is a finding and not a fact.
    """
    content = content_of(lock)
    for name in names:
        if stated := accelerator_in(name, content):
            candidate.table["accelerator"] = stated
            return
    reason = "by its packages" if content else "it has no GPU's packages"
    torch, is_linux = lock.version_of("torch"), "x86_64-manylinux" in candidate.table["platform"]
    if not (content or lock.has_graph) and torch and not torch.local and is_linux:
        content, reason = "cuda", "a torch with no label installs as a CUDA build"
    candidate.assume("accelerator", content or "cpu", reason, ACCELERATORS)


def content_of(lock: Lock) -> str | None:
    """The accelerator that a lock's torch is labelled for, or else most of its runtimes are for."""
    torch = lock.version_of("torch")
    return accelerator_of(torch.local if torch else None) or accelerator_among(lock.by_name)


def pythons_for(requires: SpecifierSet) -> list[str]:
    """The Pythons that a `requires-python` allows, the likeliest first."""
    # `>=3.13.14` must be met with that very release, since 3.13 alone means 3.13.0 in markers.
    floors = [each.version for each in requires if re.fullmatch(r"3\.\d+\.[1-9]\d*", each.version)]
    allowed = []
    for python in _PYTHONS:
        if Platform.parse(DEFAULTS["platform"], python).has_python_in(requires):
            exact = (each for each in floors if each.startswith(f"{python}.") and each in requires)
            allowed.append(python if f"{python}.0" in requires else next(exact, python))
    return allowed or [DEFAULTS["python"]]


def requires_python_around(files: Files, file: str) -> SpecifierSet:
    """The `requires-python` of the nearest pyproject.toml. With none, any Python will do."""
    with suppress(InputError):
        if pyproject := nearest(files.root, file, "pyproject.toml"):
            return Pyproject(files, pyproject).requires_python
    return SpecifierSet()


def likely_python(files: Files, file: str, requires: SpecifierSet) -> tuple[str, str]:
    """The Python that the project around a file most likely uses, and what says so."""
    if pinned := nearest(files.root, file, ".python-version"):
        with suppress(InputError):
            text = re.sub(r"#.*", "", files.text(pinned) or "").replace("+freethreaded", "t")
            version = re.search(r"3\.\d{1,2}(\.\d{1,2})?t?", text)
            if version and Platform.parse("linux", version[0]).has_python_in(requires):
                return version[0], f"from {pinned}"
    reason = "`requires-python` allows it" if requires else "nothing names one"
    return pythons_for(requires)[0], reason


def settle_system(files: Files, candidate: Candidate, requires: SpecifierSet | None) -> Lock:
    """Fill in the Python and platform that a lock's header does not name, and read the lock.

    It was made on some machine, and the guess under which it fits its inputs best wins.
    """
    table, output = candidate.table, candidate.table["output"]
    if "python" not in table and (named := python_named_in(output)):
        table["python"] = named
    platform = platform_named_in(output)
    if "platform" not in table and platform and "linux" not in platform:
        table["platform"] = platform
    if requires is None:
        requires = requires_python_around(files, output)
    python, reason = likely_python(files, output, requires)
    choices = {"python": (python, *pythons_for(requires)), "platform": PLATFORMS}
    choices |= {"platform": (platform,)} if platform else {}
    choices = {key: values for key, values in choices.items() if key not in table}
    lock = read_lock(files, candidate.target(files.root, **_first(choices))) or Lock()
    if "platform" in choices and not platform and any(map(vendor_of, lock.by_name)):
        choices["platform"] = _LINUX
    best = _first(choices)
    if choices and not candidate.is_universal:
        best = _best_fit(files, candidate, choices)
    if best != _first(choices):
        lock = read_lock(files, candidate.target(files.root, **best)) or Lock()
    for key, value in best.items():
        why = reason if key == "python" else "by its name" if platform else "nothing names one"
        if value != choices[key][0]:
            why = "the lock fits it best"
        elif key == "platform" and candidate.is_universal:
            why = "the lock serves several, and one is checked"
        candidate.assume(key, value, why, () if candidate.is_universal else choices[key])
    if "platform" in best:
        releases = ([file.filename for file in pin.artifacts] for pin in lock.pins)
        raise_glibc(candidate, with_glibc_for(candidate.target(files.root).platform, releases))
    return lock


def raise_glibc(candidate: Candidate, platform: Platform) -> None:
    """Replace a guessed platform by the same one with the glibc that the pins' wheels need."""
    if platform.name != candidate.table["platform"]:
        candidate.table["platform"] = platform.name
        candidate.guesses = [with_platform(guess, platform) for guess in candidate.guesses]


def with_platform(guess: Guess, platform: Platform) -> Guess:
    """The guess with this platform, if it is the guess of a platform."""
    if guess.key != "platform":
        return guess
    return replace(
        guess, value=platform.name, reason=f"a pin's wheel needs glibc 2.{platform.glibc}"
    )


def _first(choices: dict[str, tuple[str, ...]]) -> dict[str, str]:
    return {key: values[0] for key, values in choices.items()}


def _best_fit(
    files: Files, candidate: Candidate, choices: dict[str, tuple[str, ...]]
) -> dict[str, str]:
    """The values under which the lock is least stale, and has most of the files that it needs."""

    def misfits(keys: dict[str, str]) -> int:
        project = Project(files.root, (candidate.target(files.root, **keys),))
        [state] = read_states(project, files)
        tags = state.target.platform.tags_of_newer_systems
        listed = [pin.artifacts for pin in state.lock.pins if any(f.tags for f in pin.artifacts)]
        unserved = [each for each in listed if all(tags.isdisjoint(file.tags) for file in each)]
        return len(list(find_stale_locks(state))) + len(unserved)

    tried = []
    for values in product(*choices.values()):
        keys = dict(zip(choices, values, strict=True))
        if not (count := misfits(keys)):
            return keys
        tried.append((count, keys))
    return min(tried, key=lambda each: each[0])[1]
