"""How an upgrade of xgrammar changes the structural tags of tool calls."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lockmatrix.model.state import TargetState, over_base
from lockmatrix.stack.protocol import TAG_SOURCES
from lockmatrix.upgrade.trials import Trials

_SAMPLE_LINES = 8
_SAMPLE_WIDTH = 100


@dataclass(frozen=True, order=True)
class TagChange:
    """A tag that is new, gone or different."""

    #: `PARSER/VARIANT`.
    label: str
    kind: Literal["changed", "new", "gone"]
    #: For a changed one, the first lines that differ.
    sample: str = ""

    def __str__(self) -> str:
        return self.label if self.kind == "changed" else f"{self.label} ({self.kind})"


def changed_tags(
    trials: Trials, upgrades: Sequence[tuple[TargetState, TargetState]]
) -> list[TagChange]:
    """The tags that differ between each target's old state and its new one, which is verified.

    The tags are xgrammar's work alone, so one target for each move of it is enough.
    """
    changes: dict[str, TagChange] = {}
    seen = set()
    for old, new in upgrades:
        before, after = (over_base(state).lock.version_of("xgrammar") for state in (old, new))
        if before == after or (before, after) in seen:
            continue
        if "tool-calls" not in (probe.name for probe in trials.verify(new).probes):
            continue
        now = trials.probe(new, "tool-calls").facts.get(TAG_SOURCES)
        then = now and trials.probe(old, "tool-calls").facts.get(TAG_SOURCES)
        if now and then is not None:
            seen.add((before, after))
            changes |= {change.label: change for change in tag_changes(then, now)}
    return sorted(changes.values())


def tag_changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[TagChange]:
    """Compare each tag's JSON text, then and now."""
    for label in then.keys() - now.keys():
        yield TagChange(label, "gone")
    for label, source in now.items():
        if label not in then:
            yield TagChange(label, "new")
        elif then[label] != source:
            yield TagChange(label, "changed", _sample(then[label], source))


def _sample(old: str, new: str) -> str:
    """The first lines that differ once both are laid out with one value on a line."""
    differences = list(difflib.unified_diff(_lines(old), _lines(new), n=0, lineterm=""))[2:]
    lines = dict.fromkeys(line[:_SAMPLE_WIDTH] for line in differences if not line.startswith("@@"))
    # A new option that is unset tells least, so it comes last.
    telling_first = sorted(lines, key=lambda line: line.endswith((": null", ": []")))
    return "\n".join(telling_first[:_SAMPLE_LINES])


def _lines(source: str) -> list[str]:
    text = json.dumps(json.loads(source), indent=0, ensure_ascii=False)
    return [" " + line.rstrip(",") for line in text.splitlines() if line.strip("{}[],")]
