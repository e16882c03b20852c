"""Expand `${NAME}` in a URL only to fetch, and keep secrets out of all that we show or write.

A secret is a login, a query parameter that is named like one, or the value of a variable. Outside
a login a value may well be an ordinary word or version, so there it is hidden only within URLs.
"""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlsplit

from lockmatrix.errors import InputError
from lockmatrix.model.sources import ARCHIVES, contains_url
from lockmatrix.model.vendors import TORCH_INDEX_NAME

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
MASK = "****"

_URL = re.compile(r"(?<![\w+])[\w+]+://\S+")
_LOGIN = re.compile(r"(?<![\w+])(?P<scheme>[\w+]+://)(?P<login>[^/\s]+)@")
_LOGIN_WITH_NO_SCHEME = re.compile(r"(?<![^\s`])[^\s`/@]+@(?=\w[\w.:-]*\w/)")
_SECRET_PARAMETER = re.compile(
    r"[?&](?:[\w.-]*(?:token|secret|signature|password|credential|(?:api|access)[_-]?key(?:id)?)"
    r"|sig|auth|pass)=(?!\$\{)[^\s&#\"'`)\\]*",
    re.IGNORECASE,
)
#: A host, a folder, a parameter or a fragment, with the sign in front of it.
_PART = re.compile(r"[/#@]?[^/?&#@]+")
_USUAL_FOLDERS = "simple|artifactory|repository|_packaging|packages|projects|python|pytorch|wheels"
#: Parts that are too short for a secret, or are known not to be one.
_HARMLESS_PART = re.compile(rf".{{0,6}}|/({_USUAL_FOLDERS}|{TORCH_INDEX_NAME})")
#: Long, and with digits or capitals as no name has them.
_LOOKS_LIKE_TOKEN = re.compile(r"/(?=[\w=~-]{12,}$).*(\d\D+\d|[A-Z]{5}|([a-z][A-Z].*){3}).*")
#: Such as `/py311-cu128-prod`.
_WORDS = re.compile(r"/([A-Z]?[a-z]+\d*|\d+)([-_]([A-Z]?[a-z]+\d*|\d+))+")
_SHORTEST_PASSWORD = 6

#: What to show in place of each secret that this command has met.
_url_parts: dict[str, str] = {}
_passwords: dict[str, str] = {}


def expand_url(url: str) -> str:
    """The address to fetch from. `redact` hides its secrets from then on."""
    _url_parts.update(secret_parts(url))
    # A login is encoded before the rest is expanded, since its variables may hold any character.
    expanded = _LOGIN.sub(lambda match: _encoded_login(match, url), url, count=1)
    if VARIABLE.search(expanded):
        expanded = _expand(expanded, url)
        expanded = _LOGIN.sub(lambda match: _encoded_login(match, url), expanded, count=1)
    if not is_well_formed(expanded):
        raise InputError(
            f"{redact_malformed(url)} is not a valid URL",
            hint="check its host and port, and percent-encode any `/` in its login",
        )
    return expanded


def _expand(text: str, url: str) -> str:
    for name in VARIABLE.findall(text):
        if not os.environ.get(name):
            raise InputError(
                f"{without_credentials(url)} needs the environment variable {name}",
                hint=f"set {name}",
            )
    return VARIABLE.sub(lambda match: os.environ[match[1]], text)


def _encoded_login(match: re.Match[str], url: str) -> str:
    login = quote(_expand(match["login"], url), safe="%:")
    if not _is_ssh_user(match):
        written = match["login"].rpartition(":")[2]
        hide_password(login.split(":", 1)[-1], written if VARIABLE.fullmatch(written) else MASK)
    return f"{match['scheme']}{login}@"


def _is_ssh_user(match: re.Match[str]) -> bool:
    return "ssh" in match["scheme"] and ":" not in match["login"]


def is_well_formed(url: str) -> bool:
    """Whether the host and port of a URL can be read. A variable among them counts as readable."""
    try:
        urlsplit(VARIABLE.sub("0", _LOGIN.sub(r"\g<scheme>", url))).port  # noqa: B018 - it raises
    except ValueError:
        return False
    return True


def secret_parts(url: str, *, guess_tokens: bool = False) -> dict[str, str]:
    """For each secret of the expanded URL, other than its login, what to show in its place.

    `guess_tokens` is for a URL from the user's settings, where a folder may be a token.
    """
    found = {}
    for part in _PART.findall(_LOGIN.sub(r"\g<scheme>", url)):
        value = _expand(part, url)
        if contains_url(value):
            # The variable is a whole URL, and any part after its host may be the secret.
            address = _LOGIN.sub(r"\g<scheme>", value).rstrip("/")
            found[address] = part
            for inner in _PART.findall(address)[2:]:
                if not _HARMLESS_PART.fullmatch(inner) and not inner.endswith(ARCHIVES):
                    found[inner] = f"/{MASK}" if inner.startswith("/") else MASK
        elif value != part and not _HARMLESS_PART.fullmatch(value):
            found[value] = part
        elif guess_tokens and _LOOKS_LIKE_TOKEN.fullmatch(part) and not _WORDS.fullmatch(part):
            found[part] = f"/{MASK}"
    for secret, shown in list(found.items()):
        found[quote(secret, safe="/:?&=#@%+")] = found[unquote(secret)] = shown
    return found


def hide_url_parts(parts: Mapping[str, str]) -> None:
    """Have `redact` replace these, which `secret_parts` found."""
    _url_parts.update(parts)


def hide_password(password: str, shown: str = MASK) -> None:
    """Have `redact_foreign` replace a password, unless it is short enough to be a common word."""
    if len(password) >= _SHORTEST_PASSWORD:
        _passwords.setdefault(password, shown)
        _passwords.setdefault(unquote(password), shown)


def forget_secrets() -> None:
    """Start afresh, so that one command's variables do not show in the next one's output."""
    _url_parts.clear()
    _passwords.clear()


def without_login(text: str) -> str:
    """Drop the logins that are spelt out in URLs. Those that end in a variable stay."""

    def replace(match: re.Match[str]) -> str:
        password = match["login"].rpartition(":")[2]
        return match[0] if _is_ssh_user(match) or VARIABLE.fullmatch(password) else match["scheme"]

    return _LOGIN.sub(replace, text) if "@" in text else text


def without_credentials(text: str) -> str:
    """Drop the logins, and parameters such as `?token=`, that are spelt out in URLs."""

    def replace(match: re.Match[str]) -> str:
        url = _SECRET_PARAMETER.sub("", without_login(match[0]))
        lost_its_question_mark = "?" in match[0] and "?" not in url
        return url.replace("&", "?", 1) if lost_its_question_mark else url

    return _URL.sub(replace, text)


def public_url(url: str, parts: Mapping[str, str]) -> str:
    """An expanded URL without credentials, and with its secret `parts` replaced."""
    return without_credentials(_replaced(without_login(url), parts))


def redact(text: str) -> str:
    """Take the secrets out of each URL in the text. All that we print goes through this."""
    return _URL.sub(lambda match: public_url(match[0], _url_parts), text)


def redact_foreign(text: str) -> str:
    """Redact what another program or a library said, which may quote a secret by itself."""
    return _replaced(redact(text), _url_parts | _passwords)


def redact_malformed(text: str) -> str:
    """Redact a line that could not be read, where a login may hold any character at all."""
    text = re.sub(r"(?<=/)[^/@\n]*:(?!\$\{).*@(?=\S)", "", text)
    return redact(_LOGIN_WITH_NO_SCHEME.sub("", text))


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    for secret in sorted(replacements, key=len, reverse=True):
        text = text.replace(secret, replacements[secret])
    return text
