"""The reference names all that the program has, and its links and examples hold."""

import argparse
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from lockmatrix.cli.parser import build_parser
from lockmatrix.formats.config import DEFAULTS, build_project
from lockmatrix.formats.config_keys import CONFIG
from lockmatrix.model.findings import CODES
from lockmatrix.model.results import BINARIES
from lockmatrix.stack.gpu_facts import DEFAULT_ARCHS
from lockmatrix.stack.protocol import PROBES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
PARSER = build_parser()
VERBS = next(a.choices for a in PARSER._actions if isinstance(a, argparse._SubParsersAction))

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", read(page))


def blocks_of(page, *languages):
    return [body for language, body in FENCE.findall(read(page)) if language in languages]


def section_of(page, heading):
    """The text from a heading that starts so, to the next of its level or above."""
    match = re.search(rf"^(#+) {re.escape(heading)}.*\n", prose_of(page), re.MULTILINE)
    if match is None:
        return ""
    return re.split(rf"(?m)^#{{1,{len(match[1])}}} ", match.string[match.end() :])[0]


def words_in_code(text):
    spans = re.findall(r"`([^`]+)`", text)
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def rows_of(text):
    """The other cells of each table row, by the name in its first."""
    return dict(re.findall(r"^\| `([\w-]+)` \|(.*)", text, re.MULTILINE))


def keys_in(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from keys_in(part)


def options_of(parser):
    return {option for action in parser._actions for option in action.option_strings}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_key_is_in_the_reference():
    assert set(keys_in(CONFIG.schema)) <= words_in_code(prose_of("configuration.md"))


@pytest.mark.parametrize("key", DEFAULTS)
def test_the_defaults_are_the_real_ones(key):
    cell = rows_of(section_of("configuration.md", "Target keys").partition("###")[0])[key]
    shown = tomllib.loads(f"value = {cell.split('`')[1]}")["value"]
    assert (tuple(shown) if isinstance(shown, list) else shown) == DEFAULTS[key]


def test_every_code_has_an_entry_and_no_other_does():
    assert set(rows_of(section_of("checks.md", "Findings"))) == set(CODES)


def test_every_probe_has_an_entry_and_no_other_does():
    assert list(rows_of(section_of("checks.md", "Probes"))) == [BINARIES, *PROBES]


def test_the_default_archs_are_the_real_ones():
    rows = rows_of(section_of("checks.md", "Stand-ins"))
    assert {name: re.findall(r"\w+", row) for name, row in rows.items()} == DEFAULT_ARCHS


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_and_option_is_in_the_reference(verb):
    shared = prose_of("commands.md").partition("\n## ")[0]
    own = section_of("commands.md", f"`{verb}`") or section_of("ci.md", f"`{verb}`")
    assert own
    named = words_in_code(shared + own)
    assert options_of(PARSER) | options_of(VERBS[verb]) <= {"--help", *named}


@pytest.mark.parametrize("verb", VERBS)
def test_every_verbs_help_has_an_example_that_parses(verb):
    example = re.search(r"example:\n +lockmatrix ([^|>\n]+)", VERBS[verb].format_help())
    assert PARSER.parse_args(shlex.split(example[1])).verb == verb


def test_the_help_leads_with_the_everyday_verbs_and_has_them_all():
    listed = re.findall(r"^  ([a-z]+) ", PARSER.format_help(), re.MULTILINE)
    assert listed[:5] == ["lock", "check", "verify", "fix", "refresh"]
    assert listed[-4:] == ["matrix", "report", "bundle", "propose"]
    assert sorted(listed) == sorted(VERBS)


@each_page
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_the_toml_examples_are_valid_configuration(page, tmp_path):
    for text in blocks_of(page, "toml"):
        table = tomllib.loads(text)
        if "project" not in table:  # a pyproject.toml, which the tutorial's test uses
            build_project(tmp_path, table, text, page.name)


def test_the_folders_are_listed_in_the_order_of_their_imports():
    contracts = tomllib.loads(read("../pyproject.toml"))["tool"]["importlinter"]["contracts"]
    listed = re.findall(r"^\| `(\w+)", section_of("architecture.md", "Folders"), re.MULTILINE)
    assert listed == [layer.split()[0] for layer in contracts[0]["layers"]]


def test_every_finding_is_made_in_checks():
    package = ROOT / "src/lockmatrix"
    makers = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if re.search(r"(?<!\w)Finding\(|\.finding\(", path.read_text(encoding="utf-8"))
    }
    assert {path for path in makers if not path.startswith("checks/")} == {"model/state.py"}
