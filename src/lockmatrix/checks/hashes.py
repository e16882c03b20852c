"""Checks on hashes that need no index: those that the inputs give, and a lock that has none."""

from collections.abc import Iterator, Sequence

from lockmatrix.checks.wording import describe
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState


def hashed_lines(project: Project, state: TargetState, name: str) -> list[Demand]:
    """The input lines that allow only certain files of a package.

    The hashes in another target's lock are for that target's platform, and bind no other.
    """
    demands = state.inputs.by_name.get(name, ())
    return [each for each in demands if _has_sha256(each) and each.file not in project.lock_files]


def _has_sha256(line: Demand) -> bool:
    return any(each.startswith("sha256:") for each in line.hashes)


def allows_hash(lines: Sequence[Demand], hash_: str) -> bool:
    """Whether every one of the lines lists the hash."""
    return all(hash_ in line.hashes for line in lines)


def unlisted_hash_finding(state: TargetState, pin: Pin, lines: Sequence[Demand]) -> Finding:
    """The finding for a pin with a file that the input lines do not allow."""
    return state.finding(
        "wrong-hash",
        f"`{pin}` has a file whose SHA-256 the inputs do not list{describe(lines)}",
        hint=f"correct or remove the line's `--hash`, and {relock(state.target)}",
        package=pin.name,
        location=lines[0].location,
    )


def find_unlisted_hashes(project: Project, state: TargetState) -> Iterator[Finding]:
    """Report pins that would install a file which an input's `--hash` rules out."""
    for pin in state.lock.pins:
        lines = hashed_lines(project, state, pin.name)
        if lines and not all(allows_hash(lines, each) for each in pin.hashes):
            yield unlisted_hash_finding(state, pin, lines)


def find_other_algorithms(project: Project, state: TargetState) -> Iterator[Finding]:
    """Warn of input lines whose hashes cannot be compared with an index's, which are SHA-256."""
    for line in state.inputs.demands:
        if line.hashes and not _has_sha256(line) and line.name in state.lock.by_name:
            yield state.finding(
                "wrong-hash",
                f"the hashes of `{line}` are not checked, since none is a SHA-256",
                hint="give `--hash=sha256:...`",
                package=line.name,
                location=line.location,
                severity="warning",
            )


def find_unhashable(state: TargetState) -> Iterator[Finding]:
    """Report a pin that costs a pip-format lock all of its hashes."""
    target = state.target
    is_ours = not (target.is_pylock or target.is_view or target.is_read_only)
    if target.hashes and is_ours and state.lock.unhashable:
        pin = state.lock.unhashable[0]
        yield state.finding(
            "unhashable",
            f"{target.output} has no hashes: `{pin.name}` is a repository or a folder, "
            "and pip takes hashes on every line or on none",
            hint="depend on a release or an archive, or set `hashes = false`",
            package=pin.name,
            severity="warning",
        )
