"""Expand `${NAME}` only to fetch, and keep what it held out of everything we show or write."""

import os
import re
from urllib.parse import unquote, urlsplit

from lockmatrix.errors import InputError

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_USERINFO = re.compile(r"(?P<scheme>[\w+]+://)(?P<login>[^/\s]+)@")
# Shorter values, such as a user called "ci", would match ordinary words.
_SHORTEST_SECRET = 6
_placeholders: dict[str, str] = {}


def expand_url(url: str) -> str:
    """The address to fetch from. `redact` hides its secrets from then on."""

    def value_of(match: re.Match[str]) -> str:
        value = os.environ.get(match[1])
        if not value:
            raise InputError(
                f"{without_credentials(url)} needs the environment variable {match[1]}",
                hint=f"set {match[1]}",
            )
        # A user's name is shown nowhere, and may well be an ordinary word too.
        if not re.match(r":[^/@]*@", url[match.end() :]):
            _placeholders[value] = match[0]
        return value

    expanded = VARIABLE.sub(value_of, url)
    if password := urlsplit(expanded).password:
        _placeholders.setdefault(password, "****")
        _placeholders.setdefault(unquote(password), "****")
    return expanded


def without_credentials(text: str) -> str:
    """Drop logins that are spelt out in URLs. Those that end in a variable stay."""

    def replace(match: re.Match[str]) -> str:
        password = match["login"].rpartition(":")[2]
        is_ssh_user = "ssh" in match["scheme"] and ":" not in match["login"]
        return match[0] if is_ssh_user or VARIABLE.fullmatch(password) else match["scheme"]

    return _USERINFO.sub(replace, text)


def redact(text: str) -> str:
    text = without_credentials(text)
    for secret in sorted(_placeholders, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, _placeholders[secret])
    return text
