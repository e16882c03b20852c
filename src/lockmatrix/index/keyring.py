"""Ask the `keyring` program for a login, as uv does."""

import logging
import os
import shutil
import sysconfig
from urllib.parse import urlsplit

from lockmatrix.system import process
from lockmatrix.system.redaction import hide_login, without_login

_PATIENCE = 120
_log = logging.getLogger(__name__)


def search_path() -> str:
    """PATH, and then our own programs, among which the `keyring` extra puts that one."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def keyring_login(url: str, user: str = "") -> tuple[str, str] | None:
    """The user and password stored for a URL, or else for its host."""
    program = shutil.which("keyring", path=search_path())
    if program is None:
        _log.warning("there is no `keyring` program: install lockmatrix with its `keyring` extra")
        return None
    url = without_login(url)
    for service in (url, f"{url}/", urlsplit(url).netloc):
        question = [user] if user else ["--mode", "creds"]
        done = process.run([program, "get", service, *question], timeout=_PATIENCE)
        answer = done.stdout.splitlines()
        if done.returncode == 0 and answer:
            hide_login(user or answer[0], answer[-1])
            return user or answer[0], answer[-1]
    return None
