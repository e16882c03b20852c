"""The syntax of one requirements file, as pip reads it."""

import optparse
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NoReturn
from urllib.parse import parse_qs, unquote

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.freeze import is_condas_export
from lockmatrix.formats.toml import parse_toml
from lockmatrix.model.origins import InputLine, Location, LockedPin, Origin
from lockmatrix.model.requirements import Demand, Options, Role
from lockmatrix.model.sources import (
    ARCHIVES,
    LocalPath,
    Source,
    Url,
    contains_url,
    is_on_disk,
    parse_source,
)
from lockmatrix.system.addresses import local_path
from lockmatrix.system.files import UNREADABLE, read_text
from lockmatrix.system.redaction import VARIABLE, is_well_formed, redact_malformed

HASH_NAMES = "sha256|sha384|sha512|sha224|sha1|md5"

_COMMENT = re.compile(r"(^|\s+)#.*")
_HASH = re.compile(r"\s--hash[=\s]\s*(\w+:\w+)")
_FIRST_OPTION = re.compile(r"(?:^|\s)(?=-)")
# uv takes the rest of the line for the path, where pip would stop at a space.
_UNQUOTED_EDITABLE = re.compile(r"-e\s+(?P<path>[./](?:(?!\s--?[A-Za-z])[^\\])*)")
_NAMED_URL = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[^\]]*\])?\s*@")
# Nearly every line of a lock has this form, and needs no full parser.
_PLAIN_PIN = re.compile(
    r"(?P<name>[a-z0-9]+(?:-[a-z0-9]+)*)(?P<specifier>==[0-9]+(?:\.[0-9]+)*)"
    r"(?: +--hash=sha256:\w+)*"
)
_NEED = re.compile(r"(?P<name>[\w.-]+)(?:\[(?P<extras>[\w.,-]+)\])?(?P<rest>.*)")
# Targets share most of their lines.
_specifier = lru_cache(maxsize=20_000)(SpecifierSet)
_requirement = lru_cache(maxsize=20_000)(Requirement)


@dataclass(frozen=True)
class Line:
    """One logical line: a requirement, or options."""

    location: Location
    demand: Demand | None
    options: Options = ()


class _OptionParser(optparse.OptionParser):
    """Reads options with optparse, as pip does, so `-rbase.in` and `--req base.in` work too."""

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
        # As for uv, a comment ends with its line. pip would swallow the next one too.
        if line.endswith("\\") and not ("#" in line and _COMMENT.search(line)):
            pieces.append(line.strip("\\"))
            continue
        joined = "".join([*pieces, " " if is_comment else line])
        pieces = []
        if content := (_COMMENT.sub("", joined) if "#" in joined else joined).strip():
            yield first, content


def parse_lines(text: str, file: str, root: Path) -> Iterator[Line]:
    """Read each line of a requirements file. Includes are not followed."""
    if is_condas_export(text):
        raise InputError(
            f"{file} is conda's export, which pip cannot install; give its environment to "
            "`verify --python`, or save `pip list --format=freeze` there"
        )
    for number, content in logical_lines(text):
        location = Location(file, number)
        if UNREADABLE in content:
            raise InputError(f"{location}: not valid UTF-8", hint="save it as UTF-8")
        try:
            yield _parse_line(_with_variables(content), location, root)
        except (ValueError, RecursionError) as error:
            has_one_equals_sign = re.match(r"[\w.-]+\s*=\s*\d", content)
            hint = "write `==` to pin a version" if has_one_equals_sign else ""
            raise InputError(f"{location}: {unreadable(content, error)}", hint=hint) from error


def unreadable(requirement: str, error: Exception) -> str:
    """Say that a requirement cannot be read and why, without any login that it holds."""
    cause = redact_malformed(str(error).partition("\n")[0])
    if odd := _invisible_in(requirement):
        import unicodedata  # needed only here

        name = unicodedata.name(odd, "character").lower()
        cause = f"it has a {name} (U+{ord(odd):04X}); type the line again"
    return f"cannot read `{redact_malformed(requirement)[:200]}`: {cause}"


def _invisible_in(text: str) -> str:
    """The first character that copying from a web page left in place of a space, or of nothing."""
    if text.isascii():
        return ""
    return next((each for each in text if not (each.isascii() or each.isprintable())), "")


def _with_variables(content: str) -> str:
    """Expand a line's variables as pip does, unless they are part of a URL and may be secret."""
    if "${" not in content or contains_url(content):
        return content
    values = {name: os.environ.get(name, "") for name in VARIABLE.findall(content)}
    for name, value in values.items():
        if contains_url(value) and not re.fullmatch(r"\w+://\S*", value):
            raise ValueError(
                f"{name} must hold a URL alone, so that the lock can keep the variable; "
                "write any option, name or `git+` outside it"
            )
    is_remote = (contains_url(value) and not is_on_disk(Url(value)) for value in values.values())
    if not all(values.values()) or any(is_remote):
        return content
    return VARIABLE.sub(lambda match: values[match[1]], content)


def _parse_line(content: str, location: Location, root: Path) -> Line:
    hashes = tuple(map(str.lower, _HASH.findall(content)))
    origin = InputLine(location)
    if pin := _PLAIN_PIN.fullmatch(content):
        specifier = _specifier(pin["specifier"])
        return Line(location, Demand(pin["name"], origin, specifier, hashes=hashes))
    content = _HASH.sub("", content)
    if _invisible_in(content) and "/" not in content:  # a path may well have one
        raise ValueError
    for each in hashes:
        if not re.match(f"({HASH_NAMES}):", each):
            raise ValueError(f"`{each.partition(':')[0]}` is no kind of hash that can be checked")
    if unquoted := _UNQUOTED_EDITABLE.fullmatch(content):
        content = f"-e {shlex.quote(unquoted['path'])}"
    requirement, *rest = _FIRST_OPTION.split(content, maxsplit=1)
    options = _parse_options(rest[0]) if rest else ()
    editable = None if requirement else dict(options).get("--editable")
    if editable:
        options = tuple(each for each in options if each != ("--editable", editable))
    _refuse_misplaced(options, is_requirement=bool(requirement or editable), is_hashed=bool(hashes))
    if editable:
        demand = parse_demand(editable, origin, root, is_path=True)
        return Line(location, replace(demand, editable=True, hashes=hashes))
    if requirement:
        demand = parse_demand(requirement.strip(), origin, root)
        return Line(location, replace(demand, hashes=hashes) if hashes else demand)
    return Line(location, None, options)


def _refuse_misplaced(options: Options, *, is_requirement: bool, is_hashed: bool) -> None:
    """Raise ValueError for an option that would be lost where it stands, as uv does."""
    names = [name for name, _ in options]
    if "--config-settings" in names or "--global-option" in names:
        raise ValueError("a build's settings go under `config-settings-package` in `[tool.uv]`")
    if "--hash" in names or (is_hashed and not is_requirement):
        raise ValueError("`--hash=sha256:DIGEST` belongs after a release or an archive")
    if names and is_requirement:
        raise ValueError(f"`{names[-1]}` needs a line of its own")


def _parse_options(text: str) -> Options:
    parsed, others = _OptionParser().parse_args(shlex.split(text))
    if others:
        raise ValueError(f"`{others[0]}` belongs to no option; give each a line, and quote spaces")
    options = []
    for name, values in vars(parsed).items():
        for value in values or ():
            _refuse_malformed_url(value)
            options.append((name, value))
    return tuple(options)


def _refuse_malformed_url(text: str) -> None:
    if not is_well_formed(text):
        raise ValueError("the host or port of its URL is not valid; percent-encode a login's `/`")


def parse_demand(text: str, origin: Origin, root: Path, *, is_path: bool = False) -> Demand:
    """Read a PEP 508 requirement, a URL or a path. Raises ValueError."""
    head = text.partition(";")[0].strip()
    is_path = is_path or head.startswith((".", "${")) or "/" in head
    is_path = is_path or head.partition("[")[0].endswith(ARCHIVES)
    try:
        if is_path and not _NAMED_URL.match(head):
            demand = _parse_unnamed(text, origin, root)
        else:
            demand = demand_from(_requirement(text), origin)
    except (InvalidRequirement, SyntaxError) as error:
        raise ValueError(error) from error
    if demand.source:
        _refuse_malformed_url(str(demand.source))
    return demand


def demand_from(requirement: Requirement, origin: Origin, role: Role = "requirement") -> Demand:
    """A parsed PEP 508 requirement as a demand, with its names normalised."""
    return Demand(
        canonicalize_name(requirement.name),
        origin,
        requirement.specifier,
        role,
        extras=frozenset(map(canonicalize_name, requirement.extras)),
        marker=requirement.marker,
        source=parse_source(requirement.url) if requirement.url else None,
    )


@lru_cache(maxsize=20_000)
def parse_need(text: str) -> Demand:
    """Read one of a pin's needs, such as `uvicorn[standard]>=0.12`. Raises ValueError."""
    match = _NEED.fullmatch(text)
    if match is None:
        raise ValueError(f"`{text}` is not a requirement")
    extras = frozenset(match["extras"].split(",") if match["extras"] else ())
    return Demand(match["name"], LockedPin(None), _specifier(match["rest"]), "package", extras)


def extras_in(all_needs: Iterable[Iterable[str]]) -> dict[str, set[str]]:
    """By package, the extras that some pins' needs ask for."""
    extras: dict[str, set[str]] = defaultdict(set)
    for needs in all_needs:
        for need in map(parse_need, needs):
            if need.extras:
                extras[need.name] |= need.extras
    return extras


def _parse_unnamed(text: str, origin: Origin, root: Path) -> Demand:
    """Read a bare URL or path, with its extras, its `#egg=` and its marker."""
    url, _, marker = map(str.strip, text.partition("; " if contains_url(text) else ";"))
    if contains_url(url) and not re.match(r"[\w+]+://|\$\{", url):
        raise ValueError("expected a URL alone, or `NAME @ URL`")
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
        return replace(demand, source=parse_source(url), marker=Marker(marker) if marker else None)
    except (InvalidRequirement, InvalidMarker) as error:
        raise ValueError("it names no package; write `NAME @ URL`") from error


def _name_at(url: str, root: Path) -> str:
    """The package's name, as far as it can be told without building anything."""
    path = url.partition("#")[0]
    folder = local_path(path)
    if folder and (folder / "pyproject.toml").is_file():
        path = str(folder)
    is_local = isinstance(parse_source(path), LocalPath)
    if not is_local:
        path = VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), path)
        path = path.partition("?")[0]
    last = unquote(PurePosixPath(path).name)
    if last.endswith(ARCHIVES):
        return re.split(r"-(?=\d)", last)[0]
    if not is_local:
        return last.partition("@")[0].removesuffix(".git")
    if not (root / path).is_dir():
        raise ValueError(f"there is no folder {path}")
    if (root / path / "pyproject.toml").is_file():
        file = f"{path}/pyproject.toml"
        project = parse_toml(read_text(root, file), file).get("project")
        if isinstance(project, dict) and "name" in project:
            return str(project["name"])
    return "-".join(["local", *re.findall(r"[A-Za-z0-9]+", os.path.relpath(root / path, root))])


def requirement_text(
    name_and_extras: str, source: Source, *, editable: bool, for_uv: bool = False
) -> str:
    """A requirement by URL or path, spelt so that pip and uv both read it.

    The exception is a space in an editable path: pip needs quotes, and uv takes them literally.
    """
    if isinstance(source, LocalPath):
        path = source.path + "".join(name_and_extras.partition("[")[1:])
        if editable and not for_uv and re.search(r"[\s\\'\"]", path):
            path = shlex.quote(path)
        return f"-e {path}" if editable else path
    if editable:
        separator = "&" if "#" in str(source) else "#"
        return f"-e {source}{separator}egg={name_and_extras}"
    return f"{name_and_extras} @ {source}"
