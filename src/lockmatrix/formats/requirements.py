"""The syntax of one requirements file, as pip reads it."""

import optparse
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NoReturn
from urllib.parse import parse_qs, unquote

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.origins import Location
from lockmatrix.model.requirements import ARCHIVES, Demand, Role
from lockmatrix.system.files import read_text
from lockmatrix.system.redaction import VARIABLE

_COMMENT = re.compile(r"(^|\s+)#.*")
_HASH = re.compile(r"\s--hash[=\s]\s*(\w+:\w+)")
_NAMED_URL = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?\s*@")
# Targets share most of their lines.
_requirement = lru_cache(maxsize=20_000)(Requirement)


@dataclass(frozen=True)
class Line:
    location: Location
    demand: Demand | None
    hashes: tuple[str, ...] = ()
    #: By long name. A flag's value is empty.
    options: tuple[tuple[str, str], ...] = ()


class _OptionParser(optparse.OptionParser):
    """optparse, because pip uses it: `-rbase.in` and `--req base.in` mean the same to both."""

    def __init__(self) -> None:
        super().__init__(add_help_option=False)
        with_values = (
            "-r --requirement, -c --constraint, -e --editable, -i --pypi-url --index-url, "
            "--extra-index-url, -f --find-links, --no-binary, --only-binary, --trusted-host, "
            "--use-feature, --hash, -C --config-settings, --global-option, "
            "--all-releases, --only-final"
        )
        for names in map(str.split, with_values.split(",")):
            self.add_option(*names, dest=names[-1], action="append")
        flags = "--no-index --pre --prefer-binary --require-hashes --no-require-hashes"
        for flag in flags.split():
            self.add_option(flag, dest=flag, action="append_const", const="")

    def error(self, msg: str) -> NoReturn:
        raise ValueError(msg)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Join continued lines and drop comments. Each comes with the number of its first line."""
    pieces: list[str] = []
    first = 1
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        first = first if pieces else number
        is_comment = line.lstrip().startswith("#")
        if is_comment and not pieces:
            continue
        if line.endswith("\\") and not is_comment:
            pieces.append(line.strip("\\"))
            continue
        joined = "".join([*pieces, " " if is_comment else line])
        pieces = []
        if content := (_COMMENT.sub("", joined) if "#" in joined else joined).strip():
            yield first, content


def parse_lines(text: str, file: str, root: Path) -> Iterator[Line]:
    for number, content in logical_lines(text):
        location = Location(file, number)
        try:
            yield _parse_line(content, location, root)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{location}: cannot read `{content[:200]}`: {str(error).splitlines()[0]}",
                hint="write `==` to pin a version"
                if re.match(r"[\w.-]+\s*=\s*\d", content)
                else "",
            ) from error


def _parse_line(content: str, location: Location, root: Path) -> Line:
    if "://" not in content:
        content = VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[0], content)
    hashes = tuple(_HASH.findall(content))
    requirement, *rest = re.split(r"(?:^|\s)(?=-)", _HASH.sub("", content), maxsplit=1)
    options: tuple[tuple[str, str], ...] = ()
    if rest:
        values, _ = _OptionParser().parse_args(shlex.split(rest[0]))
        options = tuple((name, v) for name, given in vars(values).items() for v in given or ())
    if editable := dict(options).get("--editable"):
        demand = parse_demand(editable, location, root, is_path=True)
        return Line(location, replace(demand, editable=True))
    if requirement:
        return Line(location, parse_demand(requirement.strip(), location, root), hashes)
    return Line(location, None, options=options)


def parse_demand(text: str, origin: Location, root: Path, *, is_path: bool = False) -> Demand:
    """Read a PEP 508 requirement, a URL or a path. Raises ValueError."""
    head = text.partition(";")[0].strip()
    is_path = (
        is_path or head.startswith(".") or "/" in head or head.partition("[")[0].endswith(ARCHIVES)
    )
    if is_path and not _NAMED_URL.match(head):
        return _parse_unnamed(text, origin, root)
    try:
        return demand_from(_requirement(text), origin)
    except (InvalidRequirement, SyntaxError) as error:
        raise ValueError(error) from error


def demand_from(requirement: Requirement, origin: Location, role: Role = "requirement") -> Demand:
    return Demand(
        canonicalize_name(requirement.name),
        origin,
        requirement.specifier,
        role,
        extras=frozenset(map(canonicalize_name, requirement.extras)),
        marker=requirement.marker,
        url=requirement.url,
    )


def _parse_unnamed(text: str, origin: Location, root: Path) -> Demand:
    url, _, marker = map(str.strip, text.partition("; " if "://" in text else ";"))
    url, _, fragment = url.partition("#")
    extras = ""
    if url.endswith("]") and "[" in url:
        url, _, extras = url.removesuffix("]").rpartition("[")
    egg = parse_qs(fragment).get("egg", [""])[0]
    if others := [part for part in fragment.split("&") if part and not part.startswith("egg=")]:
        url += "#" + "&".join(others)
    try:
        named = Requirement(egg or f"{_name_at(url, root)}[{extras}]")
        demand = Demand(canonicalize_name(named.name), origin, extras=frozenset(named.extras))
        return replace(demand, url=url, marker=Marker(marker) if marker else None)
    except (InvalidRequirement, InvalidMarker) as error:
        raise ValueError("it names no package; write `NAME @ URL`") from error


def _name_at(url: str, root: Path) -> str:
    """The package's name, as far as it can be told without building anything."""
    path = url.partition("#")[0]
    last = unquote(PurePosixPath(path).name)
    if last.endswith(ARCHIVES):
        return re.split(r"-(?=\d)", last)[0]
    if "://" in path:
        return last.partition("@")[0].removesuffix(".git")
    if not (root / path).is_dir():
        raise ValueError(f"there is no folder {path}")
    if (root / path / "pyproject.toml").is_file():
        file = f"{path}/pyproject.toml"
        project = parse_toml(read_text(root, file), file).get("project")
        if isinstance(project, dict) and "name" in project:
            return str(project["name"])
    return "-".join(["local", *re.findall(r"[A-Za-z0-9]+", os.path.relpath(root / path, root))])


def requirement_text(name_and_extras: str, url: str, *, editable: bool) -> str:
    """A requirement by URL or path, spelt so that pip and uv both read it."""
    if "://" not in url:
        extras = "".join(name_and_extras.partition("[")[1:])
        return f"-e {shlex.quote(url + extras)}" if editable else url + extras
    if editable:
        return f"-e {url}{'&' if '#' in url else '#'}egg={name_and_extras}"
    return f"{name_and_extras} @ {url}"
