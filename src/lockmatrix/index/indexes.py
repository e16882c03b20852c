"""An index, and the login that the user's settings have for it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_header import torch_index_url
from lockmatrix.model.sources import LocalPath, is_on_disk, parse_source, url_below
from lockmatrix.model.vendors import pytorch_index_in
from lockmatrix.system.addresses import as_url
from lockmatrix.system.redaction import MASK, hide_url_parts, secret_parts


@dataclass(frozen=True)
class Index:
    """A place that packages come from."""

    #: Expanded, so it may hold a secret.
    url: str = field(repr=False)
    #: One folder or page of files, as for `--find-links`.
    flat: bool = False
    #: Such an index holds partial copies of other packages, and answers 403 where others say 404.
    is_torch_index: bool = False
    #: For each secret in the URL, what a lock may hold in its place.
    secrets: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    #: What its entry in uv's settings adds, such as `ignore-error-codes`.
    uv_keys: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def at(cls, place: str, root: Path, *, flat: bool = False, is_setting: bool = False) -> Self:
        """The index at a URL or path, as a project or the user's settings write it.

        One of PyTorch's is taken from the user's mirror of them, if there is one.
        """
        index = cls._as_written(place, root, is_setting=is_setting)
        name = pytorch_index_in(index.url)
        mirror = os.environ.get("LOCKMATRIX_TORCH_MIRROR")
        if name is not None and mirror:
            index = cls._as_written(torch_index_url(name, mirror), root, is_setting=True)
        return replace(index, flat=flat, is_torch_index=name is not None)

    @classmethod
    def _as_written(cls, place: str, root: Path, *, is_setting: bool) -> Self:
        source = parse_source(place)
        if isinstance(source, LocalPath) and "@" in place and not (root / place).exists():
            raise InputError(
                f"{MASK}@{place.rpartition('@')[2]} is neither a URL nor a folder",
                hint="begin a URL with its scheme, such as `https:` and two slashes",
            )
        secrets = secret_parts(place, guess_tokens=is_setting and not is_on_disk(source))
        hide_url_parts(secrets)
        return cls(as_url(source, root).rstrip("/"), secrets=secrets)

    def with_login(self, url: str) -> str:
        """The URL of one of its files, with the index's own login if it is on the same host."""
        own, other = urlsplit(self.url), urlsplit(url)
        is_same_host = (own.scheme, own.netloc.rpartition("@")[2]) == (other.scheme, other.netloc)
        return other._replace(netloc=own.netloc).geturl() if is_same_host else url

    def page_of(self, name: str) -> str:
        """The URL that lists a project's files."""
        return self.url if self.flat else url_below(self.url, f"{name}/")


def login_variables(name: str) -> tuple[str, str]:
    """The two variables in which uv looks for a named index's login."""
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    return f"{prefix}_USERNAME", f"{prefix}_PASSWORD"


def with_named_login(name: str, url: str) -> str:
    """Add the variables that have a named index's login, if they are set."""
    variables = login_variables(name)
    user, password = (f"${{{each}}}" if os.environ.get(each) else "" for each in variables)
    return with_login(url, user, password) if user or password else url


def with_login(url: str, user: str, password: str) -> str:
    """The URL with this login in place of any other. Its own user stays if none is given."""
    own = re.search(r"//(?:([^/:]*)[^/]*@)?", url)
    if own is None:
        return url
    user = user or own[1] or ""
    login = f"{user}:{password}" if password else user
    return f"{url[: own.start()]}//{login}@{url[own.end() :]}"
