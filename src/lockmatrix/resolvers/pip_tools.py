"""The pip-tools back end."""

import importlib.util
import os
import re
import sys
import sysconfig
from dataclasses import replace

from lockmatrix.errors import InputError, LockmatrixError, UnavailableError
from lockmatrix.index.settings import Settings
from lockmatrix.model.locks import Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target
from lockmatrix.resolvers.builds import build_constraints_text
from lockmatrix.resolvers.protocol import (
    BuildError,
    ConflictError,
    Request,
    one_of_packages,
    seed_text,
    unrecognised,
)
from lockmatrix.resolvers.uv_runner import warn_of_unknown_extras
from lockmatrix.system import process
from lockmatrix.system.addresses import local_path
from lockmatrix.system.staging import staging

_ARGUMENTS = (
    *("requirements.in", "--constraint", "constraints.txt", "--output-file", "lock.txt"),
    *("--no-config", "--no-header", "--no-emit-options", "--strip-extras", "--allow-unsafe"),
    *("--cache-dir", "cache"),
)
_UNMATCHED = re.compile(r"(?:the requirement|Cannot install) ([A-Za-z0-9][\w.-]*)")
_NO_SOLUTION = re.compile(
    r"ResolutionImpossible|No matching distribution|Could not find a version|Cannot install "
    r"|Incompatible requirements found|requires a different Python"
)
_BUILD_FAILED = re.compile(
    r"subprocess-exited-with-error|metadata-generation-failed|Failed to build"
)
_PACKAGE_BUILT = re.compile(r"Failed to build '([\w.-]+)'")


def can_obey(settings: Settings, request: Request) -> bool:
    """Whether pip can do all that is asked. If not, uv resolves in its place."""
    target, catalog = request.target, request.catalog
    # pip takes the newest release of any index, even a stranger's of a private name.
    is_ordered = target.index_strategy != "unsafe-best-match"
    has_private = any(not (index.flat or index.is_torch_index) for index in catalog.extras)
    return not (
        (is_ordered and has_private)
        or request.builds.no_build  # nothing keeps it from building a package given by URL
        or any(demand.index or demand.role == "override" for demand in request.demands)
        or target.no_deps
        or target.uv_settings
        or request.uv_keys
        or settings.proxy_logins
    )


def resolve_with_pip_tools(settings: Settings, request: Request) -> list[Pin]:
    """Run pip-compile, dropping the preferences that stand in its way."""
    _refuse_other_platforms(request.target)
    indexes = filter(None, (*request.catalog.indexes, request.catalog.torch))
    if settings.offline and not all(local_path(index.url) for index in indexes):
        raise UnavailableError(
            f"`{request.target.name}` needs an index, and uv is set to be offline",
            hint="unset UV_OFFLINE, or uv's `offline`",
        )
    try:
        return _compile(settings, request)
    except ConflictError as conflict:
        # pip-tools treats preferences as constraints, and does not drop all that clash.
        preferred = tuple(pin for pin in request.preferred if pin.name not in conflict.words)
        if preferred != request.preferred:
            return resolve_with_pip_tools(settings, replace(request, preferred=preferred))
        request.confirm_missing(_UNMATCHED.findall(str(conflict)))
        raise


def _compile(settings: Settings, request: Request) -> list[Pin]:
    files = {
        "requirements.in": _index_lines(settings, request) + request.text_of("requirement"),
        "constraints.txt": request.text_of("constraint") + request.others_ruled_out(request.routed),
        "build.txt": build_constraints_text(request.builds, request.root),
        "lock.txt": seed_text(request.preferred),
    }
    env = settings.child_environment() | {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INPUT": "1",
        "PIP_TRUSTED_HOST": " ".join(settings.insecure_hosts),
    }
    if settings.uses_keyring:
        # pip will not run a `keyring` program of its own environment; it imports that one.
        is_ours = importlib.util.find_spec("keyring") is not None
        env["PIP_KEYRING_PROVIDER"] = "import" if is_ours else "subprocess"
    with staging(files) as folder:
        # Before 25.3, pip had only the first of these for builds.
        env["PIP_CONSTRAINT"] = env["PIP_BUILD_CONSTRAINT"] = (folder / "build.txt").as_uri()
        command = [sys.executable, "-m", "piptools", "compile", *_ARGUMENTS]
        done = process.run(command, cwd=folder, env=env)
        text = (folder / "lock.txt").read_text(encoding="utf-8")
    if done.returncode:
        raise _error_of(done, request)
    warn_of_unknown_extras(done.stderr)
    return request.pins_in(text, "pip-compile")


def _error_of(done: process.Completed, request: Request) -> LockmatrixError:
    output = _without_tracebacks(done.stderr)
    if _BUILD_FAILED.search(done.stderr):
        named = _PACKAGE_BUILT.search(done.stderr)
        package = named[1] if named else one_of_packages(request.local_packages)
        return BuildError(package, request.target, output)
    if _NO_SOLUTION.search(done.stderr):
        return ConflictError(output)
    return unrecognised("pip-compile", done.ending, output)


def _refuse_other_platforms(target: Target) -> None:
    if importlib.util.find_spec("piptools") is None:
        raise InputError(
            f"target `{target.name}` asks for pip-tools, which is not installed",
            hint="install lockmatrix with its `pip-tools` extra",
        )
    if not (_is_our_python(target.platform) and target.platform.runs_here()):
        raise InputError(
            f"pip-tools cannot lock target `{target.name}` ({target.platform}): it locks only for "
            "the Python and platform that it runs on",
            hint='set `resolver = "uv"` for this target, or lock it on a matching machine',
        )


def _is_our_python(platform: Platform) -> bool:
    """Whether we run on the platform's minor version of Python, in the same build."""
    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    is_same_version = platform.python_minor == sys.version_info[:2]
    return is_same_version and platform.is_free_threaded == is_free_threaded


def _index_lines(settings: Settings, request: Request) -> str:
    catalog, lines = request.catalog, []
    # pip forgets the extra indexes that come before `--index-url`.
    for index in filter(None, (catalog.default, *catalog.extras)):
        option = "index-url" if index is catalog.default else "extra-index-url"
        lines.append(
            f"--{'find-links' if index.flat else option} {settings.with_password(index.url)}"
        )
    if catalog.default is None:
        lines.append("--no-index")
    if ("--pre", "") in request.options:
        lines.append("--pre")
    if catalog.torch:
        # pip has no routing, but a project's page on an index serves as a page of links.
        for name in sorted(request.routed):
            lines += [f"--find-links {catalog.torch.page_of(name)}", name]
    return "".join(f"{line}\n" for line in lines)


def _without_tracebacks(output: str) -> str:
    text = re.sub(
        r"(?m)^Traceback .*\n(?:[ \t].*\n)*|^During handling .*\n|^The above .*\n", "", output
    )
    return "\n".join(dict.fromkeys(line.strip() for line in text.splitlines() if line.strip()))
