"""Keep one pull request open for a branch, through GitHub's own `gh`."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from lockmatrix.ci.branch import Branch
from lockmatrix.errors import UnavailableError
from lockmatrix.system import process

BODY_LIMIT = 65_536

_TIMEOUT = 120
_LEFT_OUT = "\n\nPart of the report is too long for a pull request. See the job's summary."


def compose_body(parts: Sequence[str]) -> str:
    """Join the parts into a body that fits `BODY_LIMIT`.

    A part goes in whole or not at all: a cut could turn quoted text into markup.
    """
    kept: list[str] = []
    for part in parts:
        if len("\n\n".join([*kept, part]) + _LEFT_OUT) <= BODY_LIMIT:
            kept.append(part)
    body = "\n\n".join(kept)
    if len(kept) < len(parts):
        body += _LEFT_OUT
    return body


def open_or_update(branch: Branch, title: str, body: str) -> Literal["opened", "updated"]:
    """Open a pull request for the branch, or edit the one that is open, and say which."""
    number = _open_number(branch)
    with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
        file = Path(folder, "body.md")
        file.write_text(body, encoding="utf-8", newline="\n")
        content = [f"--title={title}", f"--body-file={file}"]
        if number:
            _gh(branch, "edit", number, *content)
            return "updated"
        base = [f"--base={branch.base}"] if branch.base else []
        _gh(branch, "create", f"--head={branch.name}", *base, *content)
        return "opened"


def close_if_open(branch: Branch) -> Literal["closed"] | None:
    """Close the branch's pull request. Returns None if none is open."""
    if not (number := _open_number(branch)):
        return None
    _gh(branch, "close", number, "--comment=The latest refresh leaves the locks as they are.")
    return "closed"


def _open_number(branch: Branch) -> str | None:
    """The number of the branch's open pull request, if it has one."""
    query = ["--state=open", f"--head={branch.name}", "--json=number,isCrossRepository"]
    found = json.loads(_gh(branch, "list", *query))
    # `--head` also matches a fork's branch of that name.
    return next((str(pull["number"]) for pull in found if not pull["isCrossRepository"]), None)


def _gh(branch: Branch, verb: str, *arguments: str) -> str:
    # Left to itself, gh prefers a remote called `upstream`.
    command = ["gh", "pr", verb, *arguments, f"--repo={branch.repository}"]
    done = process.run(command, cwd=branch.root, timeout=_TIMEOUT)
    if done.returncode or done.stopped:
        raise UnavailableError(
            f"`gh pr {verb}` {done.ending}: {done.stderr.strip()}",
            hint="set GH_TOKEN to a token that may write pull requests; on GitHub Actions, also"
            " allow workflows to create them in the repository's settings",
        )
    return done.stdout
