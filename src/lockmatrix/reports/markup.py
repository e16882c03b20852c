"""Tables and escaping. Whatever packages and probes say stays text in every format."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import indent
from typing import Any

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
Rows = Sequence[Sequence[str]]


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def text_table(headings: Sequence[str], rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [headings, *rows])
    return "\n".join(lines)


def markdown_text(text: str) -> str:
    """One line with no markup, mention or issue reference in it."""
    escaped = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", " ".join(printable(text).split()))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([@#])(?=\w)", r"\1&#8203;", escaped)


def markdown_table(headings: Sequence[str], rows: Rows) -> str:
    cells = [list(map(markdown_text, row)) for row in [headings, *rows]]
    cells.insert(1, ["---"] * len(headings))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def markdown_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(style: str, headings: Sequence[str], rows: Rows) -> str:
    return (markdown_table if style == "markdown" else text_table)(headings, rows)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def annotation(level: str, message: str, **properties: object) -> str:
    """A GitHub Actions workflow command."""

    def escaped(text: object, special: str) -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", printable(str(text)))

    given = (
        f"{key}={escaped(value, '%,:' + chr(10))}" for key, value in properties.items() if value
    )
    return f"::{level} {','.join(given)}::{escaped(message, '%' + chr(10))}"


def json_document(content: Mapping[str, Any]) -> str:
    """A verb's JSON, with its schema."""
    return json.dumps({"schema": 1, **content}, indent=2)


def prose(style: str, text: str) -> str:
    return markdown_text(text) if style == "markdown" else text


def block(style: str, text: str, language: str = "text") -> str:
    return markdown_block(text, language) if style == "markdown" else indent(text, "    ")


def bullets(style: str, items: Iterable[str]) -> str:
    return "\n".join(f"- {prose(style, item)}" for item in items)


def section(style: str, title: str, content: str) -> str:
    """Nothing, if there is no content."""
    heading = f"## {title}" if style == "markdown" else f"{title}\n{'-' * len(title)}"
    return content and f"{heading}\n\n{content}"
