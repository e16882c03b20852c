"""Run uv with nothing of the user's settings but the way to reach indexes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.formats.toml import toml_text
from lockmatrix.index.client import Index
from lockmatrix.index.http import UNREACHABLE_HINT
from lockmatrix.index.settings import Settings
from lockmatrix.system import process
from lockmatrix.system.redaction import redact

_UNREACHABLE = re.compile(
    r"\b40[13] (Unauthorized|Forbidden)|Failed to fetch|Request failed|error sending request"
    r"|HTTP status|timed out|network timeout|[Nn]etwork (connectivity is|was) disabled"
    r"|Missing credentials"
)
_UVS_ADVICE = re.compile(r"^(error|hint|cause): | If the failing package .*")


def index_settings(default: Index | None, extras: Sequence[Index], **each: Any) -> dict[str, Any]:
    """The keys of a uv.toml for these indexes; `each` is added to every one of them."""
    indexes = [{"url": index.url, **each} for index in extras if not index.flat]
    settings: dict[str, Any] = {"find-links": [index.url for index in extras if index.flat]}
    if default is None:
        return settings | {"no-index": True}
    return settings | {"index": [*indexes, {"url": default.url, "default": True, **each}]}


def run_uv(
    settings: Settings,
    arguments: Sequence[str | Path],
    folder: Path,
    config: Mapping[str, Any] = {},
    env: Mapping[str, str] = {},
) -> process.Completed:
    """Raises UnavailableError for a failure that an index caused, and returns all others."""
    hosts = [*settings.insecure_hosts, *config.get("allow-insecure-host", ())]
    config = {"cache-dir": str(settings.uv_cache), **settings.uv_transport, **config}
    text = toml_text({**config, "allow-insecure-host": hosts})
    (folder / "uv.toml").write_text(text, encoding="utf-8")
    done = process.run(
        [find_uv_bin(), "--config-file", folder / "uv.toml", "--color", "never", *arguments],
        cwd=folder,
        env={**settings.child_environment(), "UV_NO_WRAP": "1", **env},
    )
    if done.returncode and "Failed to initialize cache" in done.stderr:
        raise InputError(error_text(done), hint="set UV_CACHE_DIR to a folder that can be written")
    if done.returncode and "Git operation failed" in done.stderr:
        raise UnavailableError(
            error_text(done), hint="check the repository's address, the revision and your access"
        )
    if done.returncode and _UNREACHABLE.search(done.stderr):
        raise UnavailableError(
            redact(f"an index is out of reach\n{_cause_in(done.stderr)}"), hint=UNREACHABLE_HINT
        )
    return done


def _cause_in(output: str) -> str:
    """uv words a refusal as a conflict, and gives the cause in a hint."""
    lines = [line.strip() for line in output.splitlines() if _UNREACHABLE.search(line)]
    return "\n".join("  " + _UVS_ADVICE.sub("", line) for line in lines)


def error_text(done: process.Completed) -> str:
    text = re.sub(r"(?s)\A.*?^error: ", "", done.stderr, count=1, flags=re.MULTILINE)
    return redact(text.strip() or f"uv {done.ending}")
