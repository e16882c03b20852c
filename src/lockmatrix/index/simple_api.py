"""An index's page for one project, in the HTML or the JSON form of the simple API."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from html.parser import HTMLParser
from typing import Any
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

from lockmatrix.model.artifacts import Artifact, artifact_named


def parse_page(body: bytes, content_type: str, url: str, project: str) -> list[Artifact]:
    """Raises ValueError for a page that is neither form."""
    try:
        entries = json.loads(body)["files"] if "json" in content_type else _html_entries(body)
        artifacts = [_artifact(entry, url, project) for entry in entries]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"not a page of the simple API: {error!r}") from error
    return [artifact for artifact in artifacts if artifact is not None]


def _artifact(entry: dict[str, Any], page: str, project: str) -> Artifact | None:
    uploaded = datetime.fromisoformat(entry["upload-time"]) if entry.get("upload-time") else None
    address = entry["url"] if entry["url"].startswith("https://") else urljoin(page, entry["url"])
    return artifact_named(
        entry["filename"],
        address.partition("#")[0],
        project,
        sha256=entry.get("hashes", {}).get("sha256"),
        requires_python=entry.get("requires-python"),
        yanked=entry.get("yanked") not in (None, False),
        uploaded=uploaded and (uploaded if uploaded.tzinfo else uploaded.replace(tzinfo=UTC)),
        has_metadata=bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
    )


def _html_entries(body: bytes) -> Iterator[dict[str, Any]]:
    parser = _Anchors()
    parser.feed(body.decode(errors="replace"))
    for anchor in parser.anchors:
        url, fragment = urldefrag(anchor["href"])
        yield {key.removeprefix("data-"): value for key, value in anchor.items()} | {
            "url": url,
            "filename": unquote(urlsplit(url).path.rpartition("/")[2]),
            "hashes": {name: values[0] for name, values in parse_qs(fragment).items()},
        }


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.anchors: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "a" and attributes.get("href"):
            self.anchors.append(attributes)
