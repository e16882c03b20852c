"""Findings on what a lock's libraries need in order to load."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import PACKAGES, Lack
from lockmatrix.checks.wording import chain_of, torch_in_words
from lockmatrix.model.binaries import owner_of_symbol
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.state import TargetState
from lockmatrix.stack.libraries import driver_of, owner_of
from lockmatrix.stack.wording import some

#: By the glibc of a manylinux policy, the newest GLIBCXX_3.4.N that auditwheel allows it.
_GLIBCXX = {17: 19, 24: 22, 27: 24, 31: 28, 34: 29, 35: 30, 39: 33}
_FILES_SHOWN = 4


def find_link_errors(facts: Facts) -> Iterator[Finding]:
    """Report each package's missing libraries and symbols, and a glibc that is too new."""
    for package, outcome in facts.linked.items():
        by_code = defaultdict(list)
        for lack in outcome.lacks:
            if lack.is_certain:
                by_code[lack.code].append(lack)
        if lacks := by_code["missing-library"]:
            yield _missing_libraries(facts, package, lacks, facts.linker.suppliers)
        if lacks := by_code["missing-symbol"]:
            yield _missing_symbols(facts, package, lacks)
        if lacks := by_code["glibc-too-new"]:
            yield _glibc_too_new(facts, package, lacks)


def _missing_libraries(
    state: TargetState, package: str, lacks: Sequence[Lack], suppliers: Mapping[str, str]
) -> Finding:
    names = sorted({lack.name for lack in lacks})
    owners = {owner_of(name) or driver_of(name) or "" for name in names}
    lines = _by_file(lacks)
    stems = tuple(f"{name.partition('.so')[0]}.so." for name in names)
    if others := sorted(name for name in suppliers if name.startswith(stems)):
        lines.append(f"the lock has {some([f'{name} ({suppliers[name]})' for name in others])}")
    if owners <= PACKAGES.keys():
        cause = f"which {_owner_in(state, min(owners))} lacks"
    else:
        cause = "which neither the lock nor `system-libraries` supplies"
    if foreign := owners - {*PACKAGES, state.target.accelerator}:
        cause += f": it is a {min(foreign)} build"
    if foreign or "torch" in owners:
        hint = _other_build(state, package)
    elif package == "torch":
        hint = "lock torch's own requirements; if the image has them, say so in `system-libraries`"
    else:
        hint = f"{_other_build(state, package)}; list what the image has in `system-libraries`"
    summary = f"needs {some(names, 4)}, {cause}"
    return _finding(state, "missing-library", package, summary, lines, hint)


def _missing_symbols(state: TargetState, package: str, lacks: Sequence[Lack]) -> Finding:
    symbols = sorted({lack.name for lack in lacks})
    owner = owner_of_symbol(symbols[0]) or "torch"
    names = list(dict.fromkeys(map(_readable, symbols)))
    summary = f"needs {some(names, 2)}, which {_owner_in(state, owner)} lacks"
    hint = f"pin a release of `{package}` that was built for this {owner}, or move {owner}"
    return _finding(state, "missing-symbol", package, summary, _by_file(lacks), hint)


def _glibc_too_new(state: TargetState, package: str, lacks: Sequence[Lack]) -> Finding:
    platform = state.target.platform
    minor = max(int(lack.name.partition(".")[2]) for lack in lacks)
    has = f"2.{platform.glibc}" if platform.glibc else "musl"
    summary = f"needs glibc 2.{minor}, and the target has {has}"
    hint = (
        f"pin another release, or if every machine has that glibc, "
        f'set `platform = "{platform.arch}-manylinux_2_{minor}"`'
    )
    return _finding(state, "glibc-too-new", package, summary, _by_file(lacks, "GLIBC_"), hint)


def find_new_glibcxx(facts: Facts) -> Iterator[Finding]:
    """Note libraries that need a newer libstdc++ than systems with the target's glibc come with.

    It is no error, because a compiler or conda often brings a newer one.
    """
    glibc = facts.target.platform.glibc or 0
    allowed = max((newest for since, newest in _GLIBCXX.items() if since <= glibc), default=None)
    for package, outcome in facts.linked.items():
        library = max(outcome.libraries, key=lambda each: each.glibcxx)
        if allowed and library.glibcxx > allowed:
            yield facts.finding(
                "glibc-too-new",
                f"`{facts.lock.by_name[package]}` needs GLIBCXX_3.4.{library.glibcxx}, and a "
                f"system with glibc 2.{glibc} may have only 3.4.{allowed}\n  {library.path}",
                hint="give the image a newer libstdc++",
                package=package,
                severity="note",
            )


def _finding(
    state: TargetState, code: str, package: str, summary: str, lines: list[str], hint: str
) -> Finding:
    message = "\n  ".join(
        [f"`{state.lock.by_name[package]}` {summary}", *lines, chain_of(state.lock, package)]
    )
    return state.finding(code, message, hint=hint, package=package)


def _by_file(lacks: Sequence[Lack], prefix: str = "") -> list[str]:
    """A line for each of the first few files, with what it lacks."""
    by_file = defaultdict(list)
    for lack in lacks:
        by_file[lack.needed_by].append(prefix + lack.name)
    most = 2 if lacks[0].code == "missing-symbol" else 4  # a symbol can fill a line
    lines = [f"{file} needs {some(names, most)}" for file, names in sorted(by_file.items())]
    if more := len(lines[_FILES_SHOWN + 1 :]):
        return [*lines[:_FILES_SHOWN], f"and {more + 1} more files"]
    return lines


def _owner_in(state: TargetState, owner: str) -> str:
    """torch or tvm-ffi as the target has it, in words."""
    if owner == "torch":
        return torch_in_words(state)
    return f"`{state.lock.by_name[PACKAGES[owner]]}`"


def _other_build(state: TargetState, package: str) -> str:
    """The hint for a package that was built for another torch or toolkit."""
    pin, torch = state.lock.by_name[package], state.target.torch
    other_release = f"pin a build of `{package}` for this torch and toolkit"
    if pin.from_torch_index or pin.source:
        return other_release
    key = f'`torch.packages = ["{package}"]`'
    setting = key if torch.index else f"`torch.index` and {key}"
    return f"{other_release}; if torch's index has one, take it with {setting}"


def _readable(symbol: str) -> str:
    """A C++ symbol's qualified name, such as `c10::Device::validate`. Any other as it is."""
    start = re.match(r"_Z(T[A-Z])?N[KRO]*", symbol)
    parts, rest = [], symbol[start.end() :] if start else ""
    while length := re.match(r"[0-9]{1,3}", rest):
        stop = length.end() + int(length[0])
        parts.append(rest[length.end() : stop])
        rest = rest[stop:]
    return "::".join(parts) if len(parts) > 1 else symbol


def find_unread_wheels(facts: Facts) -> Iterator[Finding]:
    """Warn of each wheel that could not be fetched, or that has a damaged library."""
    reasons = dict(facts.unread)
    for package, code in facts.code.items():
        for path, reason in code.damaged.items():
            reasons.setdefault(package, f"{path}: {reason}")
    for package, reason in sorted(reasons.items()):
        yield facts.finding(
            UNREAD,
            f"the wheel of `{package}` could not be read: {reason}",
            hint="check the index and try again, or pin another release",
            package=package,
            severity="warning",
        )
