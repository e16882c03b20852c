"""Render changed locks for a reviewer: what may hurt comes first, and the rest is folded away."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from lockmatrix.diagnose.diff import CrateChange
from lockmatrix.diagnose.risks import Risks
from lockmatrix.locking.changes import Change
from lockmatrix.model.vendors import STACK_PACKAGES, TORCH_FAMILY, is_triton
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.markup import block, bullets, counted, paragraphs, prose, section, table
from lockmatrix.stack.wording import some
from lockmatrix.upgrade.tags import TagChange

_DOWNGRADES, _MAJOR = "Downgrades", "Major upgrades"
_STACK, _NAMED = "torch and the decoding stack", "Other packages that the inputs name"
_REST = ""


def risk_sections(
    changes: Sequence[Change], risks: Risks, style: str, crates: Sequence[CrateChange] = ()
) -> Iterator[str]:
    """The sections that lead a report. One that has nothing to say is empty."""
    yield section(style, "GPUs and drivers", bullets(style, _gpu_lines(risks)))
    groups = _grouped(changes, risks)
    for title in (_DOWNGRADES, _MAJOR, _STACK, _NAMED):
        yield section(style, title, changes_table(groups[title], style))
    yield section(style, "Tracked crates", changes_table([], style, crates))
    yield section(style, "Download size", _sizes_table(risks, style))
    yield section(style, "Not compared", bullets(style, risks.not_compared))


def other_changes(changes: Sequence[Change], risks: Risks, style: str, remark: str = "") -> str:
    """The changes that no leading section has. In Markdown they are folded."""
    rest = _grouped(changes, risks)[_REST]
    if not rest:
        return ""
    title = counted(len({change.package for change in rest}), "other package") + remark
    listed = changes_table(rest, style)
    if style == "markdown":
        return f"<details><summary>{title}</summary>\n\n{listed}\n\n</details>"
    return section(style, title, listed)


def _grouped(changes: Sequence[Change], risks: Risks) -> dict[str, list[Change]]:
    """Each change under the first title that fits it."""
    groups = defaultdict(list)
    for change in changes:
        name = change.package
        if change.kind == "downgraded":
            title = _DOWNGRADES
        elif change.is_major_upgrade:
            title = _MAJOR
        elif name in TORCH_FAMILY or name in STACK_PACKAGES or is_triton(name):
            title = _STACK
        else:
            title = _NAMED if name in risks.named else _REST
        # Most upgrades are "the newest that fits", which would only widen the table.
        is_plain = change.kind == "upgraded" and title != _STACK
        groups[title].append(replace(change, reason="") if is_plain else change)
    return groups


def _gpu_lines(risks: Risks) -> list[str]:
    """A line for each change of CUDA or of architectures, with the targets that share it."""
    targets = defaultdict(list)
    for cuda in risks.cuda:
        line = f"CUDA {cuda.old} -> {cuda.new}, which needs NVIDIA driver {cuda.driver} or newer"
        targets[line].append(cuda.target)
    for change in risks.archs:
        verbs = {
            "no longer has code for": change.lost,
            "now has only PTX for": change.ptx_only,
            "gains": change.gained,
        }
        clauses = [f"{verb} {', '.join(archs)}" for verb, archs in verbs.items() if archs]
        targets[f"{change.package} {'; '.join(clauses)}"].append(change.target)
    return [f"{', '.join(names)}: {line}" for line, names in targets.items()]


def _sizes_table(risks: Risks, style: str) -> str:
    rows = [[each.target, _signed(each.bytes), some(each.unknown, 3)] for each in risks.sizes]
    if any(each.unknown for each in risks.sizes):
        return table(style, ["target", "change", "not counted, for want of a size"], rows)
    return table(style, ["target", "change"], [row[:2] for row in rows])


def _signed(size: int) -> str:
    return f"{size / 1e6:+,.1f} MB" if abs(size) >= 10**5 else f"{size / 1e3:+,.1f} kB"


def tags_section(tags: Sequence[TagChange], style: str) -> str:
    """The changed tags by parser, with one sample for all the parsers that share it."""
    by_parser = defaultdict(list)
    for tag in tags:
        by_parser[tag.label.partition("/")[0]].append(tag)
    by_sample = defaultdict(list)
    for parser, own in by_parser.items():
        variants = ", ".join(str(tag).partition("/")[2] for tag in own)
        sample = next((tag.sample for tag in own if tag.sample), "")
        by_sample[sample].append(f"{parser}: {variants}")
    parts = []
    for sample, lines in sorted(by_sample.items(), key=lambda pair: bool(pair[0])):
        parts += [bullets(style, lines), block(style, sample, "diff") if sample else ""]
    return section(style, "Tool-call tags that changed", paragraphs(*parts))


def render_diff(
    changes: Sequence[Change], risks: Risks, crates: Sequence[CrateChange], revision: str
) -> str:
    """The Markdown output of `diff`."""
    style = "markdown"
    advice = ""
    if any(change.package == "xgrammar" and change.old and change.new for change in changes):
        advice = prose(style, "xgrammar has moved. To see which tool-call tags it changes, run:")
        advice += "\n\n" + block(style, f"lockmatrix bisect {revision} --probe tool-calls", "sh")
    leading = risk_sections(changes, risks, style, crates)
    return paragraphs(*leading, advice, other_changes(changes, risks, style))


def risks_json(changes: Sequence[Change], risks: Risks) -> dict[str, Any]:
    """The risks as a JSON object."""
    named = [change for change in changes if change.package in risks.named]
    return {
        "major": [change_json(change) for change in changes if change.is_major_upgrade],
        "named": list(map(change_json, named)),
        "cuda": [asdict(change) | {"driver": change.driver} for change in risks.cuda],
        "archs": list(map(asdict, risks.archs)),
        "sizes": list(map(asdict, risks.sizes)),
        "not_compared": risks.not_compared,
    }
