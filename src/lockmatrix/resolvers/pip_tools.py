"""The pip-tools back end."""

import importlib.util
import os
import re
import sys
from dataclasses import replace

from lockmatrix.errors import InputError
from lockmatrix.formats.pip_lock import parse_pip_lock
from lockmatrix.index.settings import Settings
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.protocol import ConflictError, Request, seed_text
from lockmatrix.system import process
from lockmatrix.system.staging import staging

_ARGUMENTS = (
    *("requirements.in", "--constraint", "constraints.txt", "--output-file", "lock.txt"),
    *("--no-config", "--no-header", "--no-emit-options", "--strip-extras", "--allow-unsafe"),
    *("--cache-dir", "cache"),
)


class PipToolsResolver:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def resolve(self, request: Request) -> list[Pin]:
        _refuse_other_platforms(request.target)
        try:
            return self._compile(request)
        except ConflictError as conflict:
            # pip-tools treats preferences as constraints, and does not drop all that clash.
            preferred = tuple(pin for pin in request.preferred if pin.name not in conflict.words)
            if preferred != request.preferred:
                return self.resolve(replace(request, preferred=preferred))
            # pip takes an index that fails for one that is empty. This raises for the first.
            for name in _unmatched_in(str(conflict)):
                request.catalog.all_artifacts(name, from_torch_index=name in request.routed)
            raise

    def _compile(self, request: Request) -> list[Pin]:
        files = {
            "requirements.in": _index_lines(request) + request.text_of("requirement"),
            "constraints.txt": request.text_of("constraint") + _routing_constraints(request),
            "lock.txt": seed_text(request.preferred),
        }
        env = self._settings.child_environment() | {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INPUT": "1",
            "PIP_TRUSTED_HOST": " ".join(self._settings.insecure_hosts),
        }
        if self._settings.certificates:
            env["PIP_CERT"] = self._settings.certificates
        with staging(files) as folder:
            command = [sys.executable, "-m", "piptools", "compile", *_ARGUMENTS]
            done = process.run(command, cwd=folder, env=env)
            text = (folder / "lock.txt").read_text(encoding="utf-8")
        if done.returncode:
            raise ConflictError(_without_tracebacks(done.stderr))
        return list(parse_pip_lock(text, "pip-compile's output", request.target, request.root).pins)


def _refuse_other_platforms(target: Target) -> None:
    if importlib.util.find_spec("piptools") is None:
        raise InputError(
            f"target `{target.name}` asks for pip-tools, which is not installed",
            hint="install lockmatrix with its `pip-tools` extra",
        )
    if target.platform.python_minor != sys.version_info[:2] or not target.platform.runs_here():
        raise InputError(
            f"pip-tools cannot lock target `{target.name}` ({target.platform}): it locks only for "
            "the Python and platform that it runs on",
            hint='set `resolver = "uv"` for this target, or lock it on a matching machine',
        )


def _index_lines(request: Request) -> str:
    catalog = request.catalog
    lines = [f"--index-url {catalog.default.url}" if catalog.default else "--no-index"]
    lines += [f"--{'find-links' if i.flat else 'extra-index-url'} {i.url}" for i in catalog.extras]
    lines += [" ".join(pair) for pair in request.options if pair[0] in ("--pre", "--trusted-host")]
    if index := catalog.torch:
        # pip has no routing, but a project's page on an index serves as a page of links.
        for name in sorted(request.routed):
            lines += [f"--find-links {index.url if index.flat else f'{index.url}/{name}/'}", name]
    return "".join(f"{line}\n" for line in lines)


def _routing_constraints(request: Request) -> str:
    """Rule out the releases that only the other indexes have. A labelled build wins a tie."""
    lines = []
    for name in sorted(request.routed):
        routed = request.catalog.installable(
            request.catalog.all_artifacts(name, from_torch_index=True)
        )
        others = {file.version for file in request.catalog.all_artifacts(name)}
        others -= {public(file.version) for file in routed}
        lines += [f"{name}!={version}\n" for version in sorted(others)]
    return "".join(lines)


def _unmatched_in(message: str) -> list[str]:
    return re.findall(r"(?:the requirement|Cannot install) ([A-Za-z0-9][\w.-]*)", message)


def _without_tracebacks(output: str) -> str:
    text = re.sub(
        r"(?m)^Traceback .*\n(?:[ \t].*\n)*|^During handling .*\n|^The above .*\n", "", output
    )
    return "\n".join(dict.fromkeys(line.strip() for line in text.splitlines() if line.strip()))
