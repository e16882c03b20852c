"""Expand `${NAME}` in a URL only to fetch, and keep secrets out of all that we show or write.

A secret is a login, a query parameter that is named like one, or the value of a variable. One that
may well be an ordinary word or version is hidden only within URLs, and in other programs' output.
"""

import os
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from lockmatrix.errors import InputError
from lockmatrix.model.sources import ARCHIVES, contains_url
from lockmatrix.model.vendors import TORCH_INDEX_NAME

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
MASK = "****"

_URL = re.compile(r"(?<![\w+])[\w+]+://\S+")
#: In running text, a quote or a bracket ends a URL too.
_URL_IN_TEXT = re.compile(r'(?<![\w+])[\w+]+://[^\s"<>]+')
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
#: Long, and with digits, capitals or a run of letters as no name has them.
_LOOKS_LIKE_TOKEN = re.compile(
    r"/(?=[\w=~.:-]{12,}$).*(\d\D+\d|\d{9}|[A-Z]{5}|[A-Za-z]{12}|([a-z][A-Z].*){3}).*"
    r"|/(?=\w{8,}$)(.*\d[A-Za-z]){2}.*"
)
#: Such as `py311-cu128-prod` and `AcmeRobotics`.
_WORD = r"([A-Z]?[a-z]{1,11}\d{0,4}|\d{1,8})"
_WORDS = re.compile(rf"/({_WORD}([-_.]{_WORD})+|([A-Z][a-z]{{2,9}}){{2}})")
#: Such as `requirements` and `cuda-3.11`, which a path or a name may have for other reasons.
_ORDINARY = re.compile(r"(?:[A-Z]?[a-z]{0,12}\d{0,4}(?:[-_./+]|$))+")
_SHORTEST_PASSWORD, _LONG_PASSWORD = 6, 12

#: What to show in place of each secret that this command has met.
_url_parts: dict[str, str] = {}
_passwords: dict[str, str] = {}
#: The variables that the project's URLs are made from.
_variables: set[str] = set()


def remember_url(url: str) -> None:
    """Hide the secrets of a URL as it is written, whether or not this command will fetch it."""
    if not ("@" in url or "?" in url or "${" in url):
        return
    for name in VARIABLE.findall(url):
        value = os.environ.get(name, "")
        is_folder = value.startswith("file:") or (value.startswith("/") and url.startswith("${"))
        if not (is_folder or url.startswith("file:")):
            _variables.add(name)
        if _is_token(f"/{value}"):
            hide_password(value, f"${{{name}}}")
    with suppress(InputError):  # whatever needs the URL reports that
        expand_url(url)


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
    for parameter in _SECRET_PARAMETER.findall(expanded):
        hide_password(parameter.partition("=")[2])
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
        for name in VARIABLE.findall(match["login"].split(":", 1)[-1]):
            hide_password(os.environ[name], f"${{{name}}}")
        user, _, password = login.partition(":")
        hide_login(unquote(user), unquote(password))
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
    bare = _LOGIN.sub(r"\g<scheme>", url)
    for part in _PART.findall(bare):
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
        elif guess_tokens and _is_token(part) and f"/{part}" not in bare:  # it is no host
            found[part] = f"/{MASK}"
            hide_password(part[1:])
    for secret, shown in list(found.items()):
        found[quote(secret, safe="/:?&=#@%+")] = found[unquote(secret)] = shown
    return found


def _is_token(part: str) -> bool:
    is_name = _WORDS.fullmatch(part) or _HARMLESS_PART.fullmatch(part)
    return not is_name and _LOOKS_LIKE_TOKEN.fullmatch(part) is not None


def hide_url_parts(parts: Mapping[str, str]) -> None:
    """Have `redact` replace these, which `secret_parts` found."""
    _url_parts.update(parts)


def hide_password(password: str, shown: str = MASK) -> None:
    """Mask a password from now on, unless it is short enough to be a common word."""
    if len(password) >= _SHORTEST_PASSWORD:
        _passwords.setdefault(password, shown)
        _passwords.setdefault(quote(password, safe=""), shown)
        _passwords.setdefault(quote(password, safe="%:"), shown)


def hide_login(user: str, password: str) -> None:
    """Mask a login, also as an HTTP header has it. Beside a filler, the user is the token."""
    is_filler = password in ("", "x-oauth-basic") or len(password) < _SHORTEST_PASSWORD
    if is_filler:
        hide_password(user)
    hide_password(password)
    hide_password(b64encode(os.fsencode(f"{user}:{password}")).decode())


def is_secret_variable(name: str, value: str) -> bool:
    """Whether one of the project's URLs is made from the variable, or it holds a known secret."""
    if name in _variables or without_credentials(value) != value:
        return True
    is_path = value.startswith("/")
    for secret in _unmistakable() if is_path else dict(_passwords):
        if secret in value and (len(secret) >= _LONG_PASSWORD or not _ORDINARY.fullmatch(secret)):
            return True
    return False


def _unmistakable() -> dict[str, str]:
    """The passwords that no ordinary text has by chance."""
    known = dict(_passwords)  # another thread may add one
    return {secret: known[secret] for secret in known if not _ORDINARY.fullmatch(secret)}


def forget_secrets() -> None:
    """Start afresh, so that one command's variables do not show in the next one's output."""
    _url_parts.clear()
    _passwords.clear()
    _variables.clear()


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
    """Take the secrets out of plain text. All that we print does this before it is escaped."""
    if "://" in text:
        text = _URL_IN_TEXT.sub(lambda match: public_url(match[0], _url_parts), text)
    return _replaced(text, _unmistakable())


def redact_foreign(text: str) -> str:
    """Redact what another program or a library said, which may quote a secret by itself."""
    return _replaced(redact(text), _url_parts | _passwords)


def redact_within(value: Any, clean: Callable[[str], str] = redact_foreign) -> Any:
    """A copy of JSON's kind of value, with every key and string redacted."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, Mapping):
        return {redact_within(key, clean): redact_within(value[key], clean) for key in value}
    if isinstance(value, list | tuple):
        return [redact_within(item, clean) for item in value]
    return value


def redact_malformed(text: str) -> str:
    """Redact a line that could not be read, where a login may hold any character at all."""
    text = re.sub(r"(?<=/)[^/@\n]*:(?!\$\{).*@(?=\S)", "", text)
    return redact(_LOGIN_WITH_NO_SCHEME.sub("", text))


def _replaced(text: str, replacements: Mapping[str, str]) -> str:
    for secret in sorted(replacements, key=len, reverse=True):
        text = text.replace(secret, replacements[secret])
    return text
