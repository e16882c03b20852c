"""Tables and escaping. Whatever packages and probes say stays text in every format."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import indent
from typing import Any

from lockmatrix.system.redaction import redact, redact_within

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
#: CI runners obey a line that starts with `::`, and `##[` or `##vso[` anywhere in one.
COMMAND_AT_START = re.compile(r"^([^\S\n]*)::", re.MULTILINE)
COMMAND_IN_LINE = re.compile(r"##(?=(vso)?\[)")

Rows = Sequence[Sequence[str]]


class Serialised(str):
    """A document whose parts were made printable before they were escaped. It is final."""


def printable(text: str) -> str:
    """The text without secrets, terminal escapes and control characters but tabs and newlines."""
    return redact(_CONTROL.sub("", text))


def for_log(text: str) -> Serialised:
    """The text as it may be shown: printable, and with nothing that a CI runner would obey."""
    if isinstance(text, Serialised):
        return text
    return Serialised(COMMAND_IN_LINE.sub("## ", COMMAND_AT_START.sub(r"\1| ::", printable(text))))


def counted(number: int, noun: str) -> str:
    """A number with its noun: `1 lock`, `2 locks`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def text_table(headings: Sequence[str], rows: Rows) -> str:
    """A plain table, with its columns aligned."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [headings, *rows])
    return "\n".join(lines)


def markdown_text(text: str) -> str:
    """Escape text into one line of Markdown with no markup, mention or issue reference in it."""
    escaped = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", " ".join(printable(text).split()))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([@#])(?=\w)", r"\1&#8203;", escaped)


def markdown_table(headings: Sequence[str], rows: Rows) -> str:
    """A Markdown table, with every cell escaped."""
    cells = [list(map(markdown_text, row)) for row in [headings, *rows]]
    cells.insert(1, ["---"] * len(headings))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def markdown_block(text: str, language: str = "text") -> str:
    """A code block, with a fence longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(style: str, headings: Sequence[str], rows: Rows) -> str:
    """A Markdown table or a plain one, as the style asks. Nothing if there are no rows."""
    return (markdown_table if style == "markdown" else text_table)(headings, rows) if rows else ""


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty, with a blank line after each but the last."""
    if any(isinstance(part, Serialised) for part in parts):
        return Serialised("\n\n".join(map(for_log, filter(None, parts))))
    return "\n\n".join(filter(None, parts))


def annotations(lines: Iterable[str]) -> Serialised:
    """What `annotation` gave, ready to be printed as commands."""
    return Serialised("\n".join(lines))


def annotation(level: str, message: str, **properties: object) -> str:
    """A GitHub Actions workflow command that shows a message. Empty properties are left out."""
    given = []
    for key, value in properties.items():
        if value:
            given.append(f"{key}=" + _percent_encoded(str(value), "%,:\n"))
    return f"::{level} {','.join(given)}::" + _percent_encoded(message, "%\n")


def _percent_encoded(text: str, special: str) -> str:
    text = COMMAND_IN_LINE.sub("## ", printable(text))
    return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", text)


def json_document(content: Mapping[str, Any]) -> Serialised:
    """A verb's JSON output, with the number of its schema."""
    text = json.dumps({"schema": 1, **redact_within(content, redact)}, indent=2)
    return Serialised(COMMAND_IN_LINE.sub(r"#\\u0023", text))


def prose(style: str, text: str) -> str:
    """Running text, escaped if the style is Markdown."""
    return markdown_text(text) if style == "markdown" else text


def block(style: str, text: str, language: str = "text") -> str:
    """Verbatim text: fenced in Markdown, and indented otherwise."""
    return markdown_block(text, language) if style == "markdown" else indent(text, "    ")


def bullets(style: str, items: Iterable[str]) -> str:
    """A list with a dash before each item."""
    return "\n".join(f"- {prose(style, item)}" for item in items)


def section(style: str, title: str, content: str) -> str:
    """The content under a heading, or nothing if there is no content."""
    if not content:
        return ""
    heading = f"## {title}" if style == "markdown" else f"{title}\n{'-' * len(title)}"
    return f"{heading}\n\n{content}"
