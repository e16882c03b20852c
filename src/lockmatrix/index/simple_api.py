"""An index's page for one project, in the HTML or the JSON form of the simple API."""

import json
import re
from datetime import UTC, datetime
from html.parser import HTMLParser
from typing import Any
from urllib.parse import parse_qs, urldefrag, urljoin

from packaging.utils import canonicalize_name

from lockmatrix.model.artifacts import Artifact, ProjectStatus, artifact_named, filename_in
from lockmatrix.model.sources import ARCHIVES
from lockmatrix.system.files import to_text

_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_STATUS = "pypi:project-status"


def parse_page(
    body: bytes, content_type: str, url: str, project: str, *, is_flat: bool = False
) -> tuple[list[Artifact], ProjectStatus | None]:
    """A project's files and status. Raises ValueError if the page is damaged, or is no such page.

    A flat page, as for `--find-links`, lists the files of any number of projects.
    """
    try:
        if "json" in content_type:
            document = json.loads(body)
            entries, mark = document["files"], document.get("project-status") or {}
            word, reason = mark.get("status") or mark.get("state"), mark.get("reason")
        else:
            page = _Page(to_text(body))
            word, reason = page.meta.get(_STATUS), page.meta.get(f"{_STATUS}-reason")
            if not word and not page.is_listing(None if is_flat else project):
                raise ValueError("it lists no files; it may be a login page")
            url = urljoin(url, page.base)
            entries = [_entry_of(anchor) for anchor in page.anchors]
        artifacts = [_artifact(entry, url, project) for entry in entries]
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"not a page of the simple API: {cause}") from error
    status = ProjectStatus(str(word), str(reason or "")) if word and not is_flat else None
    return [artifact for artifact in artifacts if artifact is not None], status


def _artifact(entry: dict[str, Any], page: str, project: str) -> Artifact | None:
    uploaded = datetime.fromisoformat(entry["upload-time"]) if entry.get("upload-time") else None
    if uploaded and not uploaded.tzinfo:
        uploaded = uploaded.replace(tzinfo=UTC)
    # urljoin is slow, and a page may have thousands of absolute links.
    address = entry["url"] if entry["url"].startswith("https:") else urljoin(page, entry["url"])
    hashes = entry.get("hashes", {})
    sha256 = hashes.get("sha256")
    artifact = artifact_named(
        entry["filename"],
        address.partition("#")[0],
        project,
        sha256=sha256.lower() if sha256 else None,
        other_hashes=() if sha256 else tuple(f"{kind}:{hashes[kind]}" for kind in hashes),
        requires_python=entry.get("requires-python"),
        yanked=entry.get("yanked") not in (None, False),
        uploaded=uploaded,
        has_metadata=bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
        size=entry["size"] if isinstance(entry.get("size"), int) else None,
    )
    if artifact and sha256 and not _SHA256.fullmatch(sha256):
        raise ValueError(f"`{sha256:.80}` is no SHA-256, yet is given for {artifact.filename}")
    return artifact


def _entry_of(anchor: dict[str, str]) -> dict[str, Any]:
    """A link of the HTML form, with the keys of the JSON form."""
    url, fragment = urldefrag(anchor["href"])
    return {key.removeprefix("data-"): value for key, value in anchor.items()} | {
        "url": url,
        "filename": filename_in(url),
        "hashes": {name: values[0] for name, values in parse_qs(fragment).items()},
    }


class _Page(HTMLParser):
    """The links, base address, tags and text of an HTML page."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.anchors: list[dict[str, str]] = []
        self.base = ""
        self.meta: dict[str, str] = {}
        self._tags: set[str] = set()
        self._words: list[str] = []
        self.feed(source)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self._tags.add(tag)
        if tag == "a" and attributes.get("href"):
            self.anchors.append(attributes)
        elif tag == "meta":
            self.meta[attributes.get("name", "")] = attributes.get("content", "")
        elif tag == "base":
            self.base = self.base or attributes.get("href", "")

    def handle_data(self, data: str) -> None:
        self._words += data.split()

    def is_listing(self, project: str | None) -> bool:
        """Whether this lists files, or is an index's way of saying that there are none.

        Resolvers read any page without links as a project with no releases, which is a conflict.
        """
        links = (_entry_of(anchor)["filename"] for anchor in self.anchors)
        if any(link.endswith((*ARCHIVES, ".egg", ".exe")) for link in links):
            return True
        if not self._tags or self._tags & {"form", "input"}:
            return False
        if project is None or not self._words:
            return True
        return project in canonicalize_name(" ".join(self._words)) or "Links" in self._words
