"""Tell which variables are credentials, and keep them from the code of packages."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase

from lockmatrix.model.sources import contains_url
from lockmatrix.system.redaction import (
    hide_login,
    hide_password,
    is_secret_variable,
    remember_url,
    without_credentials,
)

#: Matched against a name in capitals.
_SECRET_NAME = re.compile(
    r"TOKEN(?!I[SZ])|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|CONNECTION_?STRING"
    r"|(API|ACCESS|PRIVATE|DEPLOY|SSH|SIGNING)_?KEY|(?<!BY)(?<!COM)PASS$|._PWD$|^(BW|OP)_SESSION"
    r"|(^|_)(KEYS?|PASS|PW|CREDS|AUTH|AUTHORIZATION|BEARER|PAT|JWT|COOKIE|DSN|SAS|WEBHOOK)(_|$)"
)
_HARMLESS_NAME = r"GIT_CONFIG_KEY_\d+|BUILDKITE_(STEP|GROUP)_KEY|CACHE_KEY"
_SECRET_VALUE = re.compile(
    r"\b(gh[opsur]_|github_pat_|glpat-|hf_|npm_|pypi-|sk-|xox[a-z]-|bk[a-z]{2,3}_)"
    r"(?=[\w-]*[A-Z\d])[\w-]{24,}|\bA[KS]IA[A-Z\d]{16}\b|\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"
    r"|(?i:(?<=authorization: basic )|(?<=authorization: bearer ))\S+"
    r"|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*)"
)
#: These are no secrets, but lead to some, or let a program steer the rest of a CI job.
_GIVES_ACCESS = re.compile(
    r"GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)|ACTIONS_.+|BUILDKITE_(ENV_.*FILE|AGENT_JOB_API_.+)"
    r"|.*ASKPASS|NETRC|PGPASSFILE|KUBECONFIG|DOCKER_CONFIG|AWS_CONFIG_FILE|.+_CLIENT_CERT"
    r"|UV_INDEX_.+_USERNAME"
)
_SWITCH_OR_NUMBER = re.compile(r"|\d{1,5}|true|false|yes|no|on|off|none", re.IGNORECASE)
_PATH = re.compile(r"(~?/|[A-Za-z]:\\)[^\s+=]*\.\w+|/.*/[a-z_-]+")


def hide_credentials() -> None:
    """Mask, from now on, the credentials in our variables and in `.netrc`."""
    for name, value in os.environ.items():
        if contains_url(value) and without_credentials(value) != value:
            for word in value.replace(",", " ").split():
                remember_url(word)
        secrets = [match[0] for match in _SECRET_VALUE.finditer(value)]
        if _is_named_secret(name, value) and not _PATH.fullmatch(value):
            secrets.append(value)
        for secret in secrets:
            for line in secret.splitlines():
                hide_password(line.strip())
    file = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")  # noqa: PTH111 - never raises
    if os.access(file, os.R_OK):
        import netrc  # few users have the file

        with suppress(OSError, ValueError, netrc.NetrcParseError):
            for user, _, password in netrc.netrc(file).hosts.values():
                hide_login(user, password)


def _is_named_secret(name: str, value: str) -> bool:
    name = name.upper()
    if not _SECRET_NAME.search(name) or re.fullmatch(_HARMLESS_NAME, name):
        return False
    is_count = "TOKEN" in name and value.isdecimal() and len(value) < 10  # a language model's
    return not (is_count or _SWITCH_OR_NUMBER.fullmatch(value))


def is_credential(name: str, value: str) -> bool:
    """Whether a variable holds a secret, or gives access to one."""
    if _is_named_secret(name, value) or _GIVES_ACCESS.fullmatch(name.upper()):
        return True
    return bool(_SECRET_VALUE.search(value)) or is_secret_variable(name, value)


def without_credential_variables(pass_env: Collection[str] = ()) -> dict[str, str]:
    """Our variables, for a process that may run a package's code. `pass_env` are exempt."""
    kept = {}
    for name, value in os.environ.items():
        if any(fnmatchcase(name, each) for each in pass_env) or not is_credential(name, value):
            kept[name] = value
    # git refuses to start if one of the settings that this counts is missing.
    if any(name.startswith("GIT_CONFIG_") and name not in kept for name in os.environ):
        kept.pop("GIT_CONFIG_COUNT", None)
    return kept
