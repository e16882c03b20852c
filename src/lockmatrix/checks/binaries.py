"""Findings on what a lock's libraries need in order to load."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import PACKAGES, Lack, Linked
from lockmatrix.checks.toolkits import beyond_driver, cuda_of_torch
from lockmatrix.checks.wording import pin_finding, torch_in_words
from lockmatrix.model.binaries import CUDA_RUNTIME, owner_of_symbol
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.gpus import needs_of_cuda
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import without_cuda_major
from lockmatrix.stack.libraries import cuda_major_of_library, driver_of, owner_of, without_hash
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
            yield _missing_libraries(facts, package, lacks)
        if lacks := by_code["missing-symbol"]:
            yield _missing_symbols(facts, package, lacks)
        if lacks := by_code["glibc-too-new"]:
            yield _glibc_too_new(facts, package, lacks)


def _missing_libraries(state: Facts, package: str, lacks: Sequence[Lack]) -> Finding:
    names = sorted({lack.name for lack in lacks})
    lines, words, suppliers = _by_file(lacks), state.words, state.linker.suppliers
    if others := other_numbers(names, suppliers):
        lines.append(f"{words.lock} has {some([f'{name} ({suppliers[name]})' for name in others])}")
    owners = {owner_of(name) or driver_of(name) for name in names} - {None}
    if not owners:
        cause = f"which only a wheel can supply, and none in {words.lock} does"
    elif owners <= PACKAGES.keys():
        cause = f"which {_owner_in(state, 'torch' if 'torch' in owners else 'tvm-ffi')} lacks"
    else:
        cause = f"which neither {words.lock} nor {words.system} supplies"
    if foreign := owners - {*PACKAGES, state.target.accelerator}:
        cause += f": it is a {min(map(str, foreign))} build"
    if package == "torch" and not foreign:
        hint = "lock torch's own requirements; if the image has them, say so in `system-libraries`"
    elif (
        foreign or others or state.target.torch.provided or owners <= PACKAGES.keys()
    ):  # a second toolkit would be no cure
        hint = _other_build(state, package)
    else:
        hint = "add the vendor's wheel that has it, or list the image's in `system-libraries`"
    summary = f"needs {some(names, 4)}, {cause}"
    return pin_finding(state, "missing-library", package, summary, lines, hint)


def other_numbers(names: Iterable[str], present: Iterable[str]) -> list[str]:
    """Those of the libraries present that are the named ones, or their front, at another number."""
    stems = {name.partition(".so")[0] for name in names}
    stems.update(["libcudnn"] * any(stem.startswith("libcudnn") for stem in stems))
    return sorted(name for name in present if ".so." in name and name.partition(".so")[0] in stems)


def _missing_symbols(facts: Facts, package: str, lacks: Sequence[Lack]) -> Finding:
    symbols = sorted({lack.name for lack in lacks})
    owner = owner_of_symbol(symbols[0])
    names = list(dict.fromkeys(map(_readable, symbols)))
    if owner == "cuda":
        owner, holder = "CUDA", f"the CUDA runtime in `{runtime_of(facts, package)}`"
        outside = (each.path for each in facts.linked[package].libraries if each.path[0] == "/")
        holder = next((path for path in outside if CUDA_RUNTIME in path), holder)
    else:
        holder = _owner_in(facts, owner)
    summary = f"needs {some(names, 2)}, which {holder} lacks"
    hint = f"pin a release of `{package}` that was built for this {owner}, or move {owner}"
    return pin_finding(facts, "missing-symbol", package, summary, _by_file(lacks), hint)


def runtime_of(facts: Facts, package: str) -> Pin:
    """The pin that has the CUDA runtime which a package links."""
    suppliers = facts.linker.suppliers
    names = [n for n in sorted(facts.linked[package].needed) if CUDA_RUNTIME in without_hash(n)]
    holder = next((suppliers[name] for name in names if name in suppliers), package)
    return facts.lock.by_name[holder]


def cuda_majors_linked(facts: Facts, package: str) -> set[int]:
    """The major versions of CUDA whose libraries a package needs."""
    needed = facts.linked.get(package, Linked()).needed
    return set(filter(None, map(cuda_major_of_library, needed)))


def find_linked_cuda_beyond_driver(facts: Facts) -> Iterator[Finding]:
    """Report a package that links only a CUDA which `driver` cannot run, though no name says so."""
    target = facts.target
    if target.accelerator != "cuda" or beyond_driver(target, facts.lock):
        return
    for package, outcome in facts.linked.items():
        majors = cuda_majors_linked(facts, package)
        twins = [
            name for name in facts.linked if without_cuda_major(name) == without_cuda_major(package)
        ]
        served = (major for twin in twins for major in cuda_majors_linked(facts, twin))
        if majors and outcome.loads and not any(map(target.can_run_cuda, served)):
            driver = needs_of_cuda(min(majors)).driver
            summary = f"links CUDA {min(majors)}, which needs driver {driver}, and "
            summary += f"{facts.words.machine} has {target.driver}"
            hint = "pin a build for an older CUDA, or raise `driver`"
            yield pin_finding(facts, "old-driver", package, summary, [], hint)


def find_other_cuda_in_image(facts: Facts) -> Iterator[Finding]:
    """Warn of a package that takes another major version of CUDA from the image than torch has."""
    own = cuda_of_torch(facts.target, facts.lock) or max(
        cuda_majors_linked(facts, "torch"), default=0
    )
    for package, outcome in facts.linked.items():
        majors = {name: cuda_major_of_library(name) for name in sorted(outcome.needed)}
        of_image = [name for name in majors if majors[name] and facts.linker.is_in_image(name)]
        if own and of_image and own not in majors.values():
            summary = f"takes CUDA {majors[of_image[0]]} from {facts.words.system}, and "
            summary += f"{torch_in_words(facts)} brings CUDA {own}"
            lines, hint = [f"it needs {some(of_image)}"], _other_build(facts, package)
            found = pin_finding(facts, "two-cuda-majors", package, summary, lines, hint)
            yield replace(found, severity="warning")


def _glibc_too_new(state: TargetState, package: str, lacks: Sequence[Lack]) -> Finding:
    platform = state.target.platform
    minor = max(int(lack.name.partition(".")[2]) for lack in lacks)
    has = f"2.{platform.glibc}" if platform.glibc else "musl"
    summary = f"needs glibc 2.{minor}, and {state.words.target} has {has}"
    hint = (
        f"pin another release, or if every machine has that glibc, "
        f'set `platform = "{platform.arch}-manylinux_2_{minor}"`'
    )
    return pin_finding(state, "glibc-too-new", package, summary, _by_file(lacks, "GLIBC_"), hint)


def find_new_glibcxx(facts: Facts) -> Iterator[Finding]:
    """Note libraries that need a newer libstdc++ than systems with the target's glibc come with.

    It is no error, because a compiler or conda often brings a newer one.
    """
    # An environment is imported with the very libstdc++ that it is to run with.
    glibc = 0 if facts.lock.installed else facts.target.platform.glibc or 0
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
    if torch.provided and not torch.label and state.target.accelerator == "cuda":
        return f"{other_release}; if the image's CUDA is another, give `torch.provided` its label"
    if pin.from_torch_index or pin.source or state.target.torch_version(state.lock) is None:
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
            f"the {'files' if facts.lock.installed else 'wheel'} of `{package}` could not be read: "
            + reason,
            hint="check the index and try again, or pin another release",
            package=package,
            severity="warning",
        )
