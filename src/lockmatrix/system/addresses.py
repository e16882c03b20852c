"""Turn a source, as a project writes it, into something that can be fetched."""

from pathlib import Path
from urllib.parse import urlsplit

from lockmatrix.model.sources import LocalPath, Source, parse_source
from lockmatrix.system.redaction import expand_url


def fetchable(source: Source, root: Path) -> Source:
    """The source with its variables expanded, or its path made absolute."""
    expanded = parse_source(expand_url(str(source)))
    if isinstance(expanded, LocalPath):
        return LocalPath(str((root / Path(expanded.path).expanduser()).resolve()))
    return expanded


def as_url(source: Source, root: Path) -> str:
    """The URL to fetch a source from. A path becomes a `file:` URL."""
    expanded = fetchable(source, root)
    return Path(expanded.path).as_uri() if isinstance(expanded, LocalPath) else str(expanded)


def local_path(url: str) -> Path | None:
    """The path behind a `file:` URL; None for any other."""
    if not url.startswith("file:"):
        return None
    from urllib.request import url2pathname  # slow to import, and seldom needed

    return Path(url2pathname(urlsplit(url).path))
