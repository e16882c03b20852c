"""Where a package comes from, when it is not a release on an index.

`str()` of a source gives back the text that it was parsed from, with variables unexpanded.
"""

import posixpath
import re
from dataclasses import dataclass
from typing import TypeGuard

ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")

_REPOSITORY = re.compile(
    r"(?P<vcs>git|hg|svn|bzr)\+(?P<address>(?:\w+://[^/]*/)?[^@#]*)"
    r"(?:@(?P<revision>[^#]+))?(?P<fragment>#.*)?"
)


@dataclass(frozen=True)
class Url:
    """The address of an archive, an index or a page of links."""

    address: str

    def __str__(self) -> str:
        return self.address


@dataclass(frozen=True)
class Repository:
    """A repository under version control: `git+ADDRESS@REVISION#FRAGMENT`."""

    vcs: str
    address: str
    revision: str | None = None
    #: With its `#`, or empty.
    fragment: str = ""

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"{self.vcs}+{self.address}{revision}{self.fragment}"


@dataclass(frozen=True)
class LocalPath:
    """A folder or an archive on disk. A relative path starts at the project's root."""

    path: str

    def __str__(self) -> str:
        return self.path


Source = Url | Repository | LocalPath


def parse_source(text: str) -> Source:
    """Tell a repository, a URL and a path apart. A leading `${VARIABLE}` stands for a URL."""
    if match := _REPOSITORY.fullmatch(text):
        return Repository(
            match["vcs"], match["address"], match["revision"], match["fragment"] or ""
        )
    if contains_url(text) or text.startswith("${"):
        return Url(text)
    return LocalPath(text)


def contains_url(text: str) -> bool:
    """Whether a URL is spelt out anywhere in the text."""
    return "://" in text


def is_url(text: str) -> bool:
    """Whether the text is the address of an archive or an index, and not a path."""
    return isinstance(parse_source(text), Url)


def url_below(url: str, path: str) -> str:
    """The URL of a path under another URL. A query stays at the end."""
    base, question_mark, query = url.partition("?")
    return f"{base.rstrip('/')}/{path}{question_mark}{query}"


def is_on_disk(source: Source | None) -> TypeGuard[Url | LocalPath]:
    """Whether the source is a path or a `file:` URL, whose content can change at any time."""
    if isinstance(source, Url):
        return source.address.startswith("file:")
    return isinstance(source, LocalPath)


def is_archive(source: Source) -> bool:
    """Whether the source is a single file, which has a hash. Folders and repositories have none."""
    if is_on_disk(source):
        return str(source).partition("#")[0].endswith(ARCHIVES)
    return isinstance(source, Url)


def path_from(folder: str, path: str) -> LocalPath:
    """A path that is written in one of the project's folders, as seen from the root."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    is_plainly_a_path = re.match(r"\.\.?(/|$)|/|[A-Za-z]:", joined)
    return LocalPath(joined if is_plainly_a_path else f"./{joined}")


def index_from(folder: str, place: str) -> str:
    """An index's URL as it is, or its path as seen from the root."""
    return place if contains_url(place) else str(path_from(folder, place))
