"""Checks on hashes that need no index: those that the inputs give, and a lock that has none."""

from collections.abc import Iterator, Sequence

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import describe
from lockmatrix.formats.lock_format import format_of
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
    return [each for each in demands if each.hashes and each.file not in project.lock_files]


def other_algorithms(lines: Sequence[Demand | Pin]) -> list[str]:
    """The kinds of hash in the lines or pins that only a download can tell."""
    kinds = {each.partition(":")[0] for line in lines for each in line.hashes}
    return sorted(kinds - {"sha256"})


def allows_file(lines: Sequence[Demand], *hashes: str) -> bool:
    """Whether every one of the lines lists one of a file's hashes."""
    return all(set(hashes).intersection(line.hashes) for line in lines)


def unlisted_hash_finding(state: TargetState, pin: Pin, lines: Sequence[Demand]) -> Finding:
    """The finding for a pin with a file that the input lines do not allow."""
    return state.finding(
        "wrong-hash",
        f"`{pin}` has a file whose hash the inputs do not list{describe(lines)}",
        hint=f"correct or remove the line's `--hash`, and {relock(state.target)}",
        package=pin.name,
        location=lines[0].location,
    )


def find_unlisted_hashes(facts: Facts) -> Iterator[Finding]:
    """Report pins that would install a file which an input's `--hash` rules out."""
    hashed = {demand.name for demand in facts.inputs.demands if demand.hashes}
    for pin in (pin for pin in facts.lock.pins if pin.name in hashed):
        lines = [d for d in hashed_lines(facts.project, facts, pin.name) if not d.has_other_hashes]
        if lines and not all(allows_file(lines, each) for each in pin.sha256_hashes):
            yield unlisted_hash_finding(facts, pin, lines)


def find_unhashable(state: TargetState) -> Iterator[Finding]:
    """Report a pin that keeps pip and uv from checking a pip-format lock's hashes."""
    target = state.target
    is_ours = not (format_of(target).lists_files or target.is_read_only)
    if target.hashes and is_ours and state.lock.unhashable:
        pin = state.lock.unhashable[0]
        yield state.finding(
            "unhashable",
            f"{target.output} has its hashes in comments: `{pin.name}` is a repository or a "
            "folder, and pip takes `--hash` on every line or on none",
            hint="install it with `lockmatrix sync`, which checks them, or lock to a pylock file",
            package=pin.name,
            severity="warning",
        )
