"""Run uv with only the settings that we give it, and read its failures."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from lockmatrix.errors import InputError, LockmatrixError, UnavailableError
from lockmatrix.formats.toml import toml_text
from lockmatrix.index.errors import UnreachableError
from lockmatrix.index.indexes import Index
from lockmatrix.index.settings import Settings
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.resolvers.protocol import one_of_packages, unrecognised
from lockmatrix.system import process
from lockmatrix.system.progress import Progress, silent
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.system.staging import staging


class Failure(Enum):
    """What uv blames, where that is the packages or what was asked of them."""

    CONFLICT = auto()
    BUILD = auto()
    BAD_REQUIREMENT = auto()
    UNKNOWN_PLATFORM = auto()
    BAD_FILE = auto()


class UvError(Exception):
    """A failure that we recognise. Locking and installing each say what it means for them."""

    def __init__(self, failure: Failure, text: str) -> None:
        super().__init__(text)
        self.failure = failure

    def package_built(self, local_packages: Sequence[str]) -> str:
        """The package whose build failed. uv does not name one that was given by its path."""
        named = re.search(r"Failed to (?:download and )?build `([^\s`]+)", str(self))
        return named[1] if named else one_of_packages(local_packages)


# These stay strings, since a command in which nothing fails should not pay to compile them.
_MISSING = r"(?:no versions? of |[Bb]ecause (?=\S+ was not found))([A-Za-z0-9][\w.-]*\b)"
_WITH_VERSION = (
    r"(?:(?<=[\s`])|^)([A-Za-z][\w.-]*)(?:\[[\w,-]*\])?(?:\{[^}]*\})?"
    r"(?:[<>=!~]=?\d| (?:has|have) no )"
)
_UNKNOWN_EXTRA = (
    r"(?:package `|WARNING: )([\w.-]+)[^\n]* does not (?:have an extra named|provide the extra) "
    r"[`']([\w.-]+)"
)
_BACKEND_FAILED = r"(?m)^(error|  cause): The build backend returned an error"
_NO_PYTHON = r"No interpreter found for|Failed to inspect Python interpreter"
_UNREACHABLE = (
    r"\b40[13] (Unauthorized|Forbidden)|Failed to fetch|Request failed|error sending request"
    r"|HTTP status|timed out|network timeout|[Nn]etwork (connectivity is|was) disabled"
    r"|Missing credentials|error decoding response body|error reading a body"
    r"|Received some unexpected (JSON|HTML)|`Content-Type`"
)
#: The first that matches decides.
_FAILURES = {
    Failure.BAD_FILE: (
        r"Hash mismatch|The wheel is invalid|Failed to extract archive|Failed to unzip wheel"
        r"|Wheel (package name|version) does not match|incompatible with the current platform"
    ),
    Failure.BUILD: (
        r"Failed to build|Failed to parse metadata from built wheel"
        r"|Failed to resolve requirements from `|Building source distributions .*is disabled"
    ),
    Failure.CONFLICT: (
        r"No solution found|conflicting URLs for package|was included as a URL dependency"
    ),
    Failure.UNKNOWN_PLATFORM: (r"for '--python-platform"),
    Failure.BAD_REQUIREMENT: (
        r"Couldn't parse requirement|Unsupported editable requirement|Distribution not found at"
        r"|does not appear to be a Python project|name `[^`]+` does not match|Invalid URL in"
        r"|Failed to read `--find-links` directory|Unnamed requirements are not allowed"
    ),
}
_UVS_ADVICE = r"^(error|hint|cause): | If the failing package .*"

_log = logging.getLogger(__name__)


def missing_packages(conflict: str) -> list[str]:
    """The packages of which uv's account of a conflict says that it found no such release."""
    return [canonicalize_name(name) for name in re.findall(_MISSING, conflict)]


def packages_named(error: str) -> list[str]:
    """The packages that a resolver's error names with a version, or as missing."""
    names = [*missing_packages(error), *map(canonicalize_name, re.findall(_WITH_VERSION, error))]
    return list(dict.fromkeys(names))


def warn_of_unknown_extras(output: str) -> None:
    """Pass on what uv or pip said of an extra that a package does not have."""
    for package, extra in re.findall(_UNKNOWN_EXTRA, output):
        _log.warning("`%s` has no extra `%s`, so that adds nothing to the lock", package, extra)


def index_entry(settings: Settings, index: Index) -> dict[str, Any]:
    """An index as an entry of uv's `index`."""
    lenient = {"ignore-error-codes": [403]} if index.is_torch_index else {}
    flat = {"format": "flat"} if index.flat else {}
    return {"url": settings.with_password(index.url), **lenient, **index.uv_keys, **flat}


def index_settings(
    settings: Settings, default: Index | None, extras: Sequence[Index], **each: Any
) -> dict[str, Any]:
    """The keys of a uv.toml for these indexes; `each` is added to every one of them."""
    keys: dict[str, Any] = {"find-links": [index.url for index in extras if index.flat]}
    if default is None:
        return keys | {"no-index": True}
    indexes = [index_entry(settings, index) | each for index in extras if not index.flat]
    last = index_entry(settings, default) | each | {"default": True}
    return keys | {"index": [*indexes, last]}


def routing_project(settings: Settings, routes: Mapping[str, Index], **each: Any) -> str:
    """A pyproject.toml that sends the routed packages to their indexes, as only a project can."""
    entries: dict[Index, dict[str, Any]] = {}
    sources = {}
    for name, index in sorted(routes.items()):
        entry = index_entry(settings, index) | each
        entry |= {"explicit": True, "name": f"route-{len(entries)}"}
        sources[name] = {"index": entries.setdefault(index, entry)["name"]}
    names, indexes = list(sources), list(entries.values())
    return toml_text(
        {
            "project": {"name": "lockmatrix-routing", "version": "0", "dependencies": names},
            "tool": {"uv": {"workspace": {"members": []}, "sources": sources, "index": indexes}},
        }
    )


def run_uv(
    settings: Settings,
    arguments: Sequence[str | Path],
    files: Mapping[str, str] = {},
    config: Mapping[str, Any] = {},
    env: Mapping[str, str] = {},
    progress: Progress = silent,
    gate: BuildGate | None = None,
) -> process.Completed:
    """Run uv in a folder with these files and this configuration.

    Raises UvError if it blames the packages. An index's fault, or an answer that we do not
    recognise, raises UnavailableError.
    """
    config = {"cache-dir": str(settings.uv_cache), **settings.uv_transport, **config}
    if "pyproject.toml" in files:  # a `routing_project`, whose routes are sources too
        config = {key: config[key] for key in config if not key.startswith("no-sources")}
    with (
        staging({**files, "uv.toml": toml_text(config)}) as folder,
        builds_shown(progress) as watch,
    ):
        command = [find_uv_bin(), "--config-file", "uv.toml", "--color", "never", *arguments]
        env = {**settings.child_environment(), "UV_NO_WRAP": "1", **env}
        run = partial(process.run, command, cwd=folder, watch=watch)
        cache, for_builds = Path(config["cache-dir"]), config.get("extra-build-variables", {})
        done = gate.run(run, env, cache, for_builds) if gate else run(env=env)
    if done.returncode or done.stopped:
        raise error_of(done)
    return done


@contextmanager
def builds_shown(progress: Progress) -> Iterator[Callable[[str], None]]:
    """A reader of uv's lines, which shows each package as progress while it is being built."""
    running: dict[str, ExitStack] = {}

    def watch(line: str) -> None:
        event = re.fullmatch(r" +(Building|Built) (\S+)(?: @ .*)?", line.rstrip())
        if event and event[1] == "Building" and event[2] not in running:
            running[event[2]] = ExitStack()
            running[event[2]].enter_context(progress(f"building {redact_foreign(event[2])}"))
        elif event and event[1] == "Built" and event[2] in running:
            running.pop(event[2]).close()

    try:
        yield watch
    finally:
        for shown in running.values():
            shown.close()


def error_of(done: process.Completed) -> UvError | LockmatrixError:
    """The error to raise for a run of uv that failed."""
    text = _error_text(done)
    # What a build printed comes next, and may hold any of the words that are looked for below.
    if re.search(_BACKEND_FAILED, done.stderr):
        return UvError(Failure.BUILD, text)
    if "Failed to initialize cache" in text:
        return InputError(text, hint="set UV_CACHE_DIR to a folder that can be written")
    if re.search(_NO_PYTHON, text):
        return UnavailableError(text, hint="put that Python on PATH, or have uv install it")
    if "Git operation failed" in text:
        return UnavailableError(
            text,
            hint="check the repository's address, the revision and your access; if git needs a "
            "variable such as SSH_AUTH_SOCK or GH_TOKEN, name it in `pass-env`",
        )
    if causes := _network_causes(done.stderr):
        return UnreachableError("\n  ".join(["an index is out of reach", *causes]))
    # A full disk or a missing permission is no fault of the package that uv was working on.
    is_this_machines = done.returncode < 0 or "(os error " in text
    for failure, pattern in _FAILURES.items():
        if re.search(pattern, text) and (
            failure is Failure.BAD_REQUIREMENT or not is_this_machines
        ):
            return UvError(failure, text)
    return unrecognised("uv", done.ending, done.stderr)


def _network_causes(output: str) -> list[str]:
    """The lines that blame an index. uv words a refusal as a conflict, and gives it in a hint."""
    causes = []
    for line in map(str.strip, output.splitlines()):
        # The account of a conflict quotes packages, such as their reasons for a yank.
        is_account = re.match(r"(cause: )?(And b|B)ecause ", line)
        if re.search(_UNREACHABLE, line) and not is_account:
            causes.append(re.sub(_UVS_ADVICE, "", line))
    return causes


def _error_text(done: process.Completed) -> str:
    """uv's error, without the progress and warnings before it."""
    text = re.sub(r"(?s)\A.*?^error: ", "", done.stderr, count=1, flags=re.MULTILINE)
    return redact_foreign(text.strip())
