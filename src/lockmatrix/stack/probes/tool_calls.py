"""Tool-call tags admit the calls that a model's parser can read, and no others."""

import collections
import hashlib

from lockmatrix.stack import decoding
from lockmatrix.stack.decoding.tools import parser_name
from lockmatrix.stack.probes import _deepseek_cases, _other_tool_cases
from lockmatrix.stack.probes._bytes import byte_compiler
from lockmatrix.stack.probes._scorecard import Scorecard
from lockmatrix.stack.probes._tool_cases import STRICT_TOOLS, Suite, named
from lockmatrix.stack.protocol import TAG_SOURCES, Outcome, Request

SUITES = [*_deepseek_cases.SUITES, *_other_tool_cases.SUITES]
CHOICES = {"auto": "auto", "required": "required", "named": named("forecast")}


def run(request: Request) -> Outcome:
    """Check each suite's outputs against its tag, and compile the other parsers' tags too."""
    card = Scorecard()
    compiler = byte_compiler()
    parsers = decoding.tool_parsers()
    # The serialised form changes from release to release: it is reported, and never judged.
    digests, sources = {}, {}
    cases: collections.Counter[str] = collections.Counter()
    for suite in (*SUITES, *_compile_only(parsers)):
        with card.part(suite.label):
            grammar = suite.grammar()
            digests[suite.label] = hashlib.sha256(grammar.source.encode()).hexdigest()[:12]
            sources[suite.label] = grammar.source
            compiled = compiler.compile(grammar)
            for label, text, valid in suite.cases():
                card.expect(label, compiled.accepts(text), valid)
                cases[suite.parser] += 1
            for description, text in suite.gaps.items():
                card.gap(f"{suite.label} accepts {description}", present=compiled.accepts(text))
    _require_parsers(card, request.tool_parsers, {label.partition("/")[0] for label in digests})
    formats = {suite.parser for suite in SUITES}
    return card.outcome(
        f"{cases.total()} cases in {len(cases)} of {len(formats)} formats, "
        f"and {len(digests)} tags compiled",
        cases=dict(cases),
        parsers=parsers,
        tag_digests=digests,
        **({TAG_SOURCES: sources} if request.keep_tags else {}),
    )


def _require_parsers(card: Scorecard, served: list[str], tried: set[str]) -> None:
    """Fail each parser that the project serves, and for which no tag was built."""
    for name in served:
        card.checks += 1
        if parser_name(name) not in tried:
            has = ", ".join(sorted(tried)) or "none"
            card.failures.append(
                f"`{name}` is in `tool-parsers`, and this xgrammar builds no tag for it\n"
                f"it does for: {has}"
            )


def _compile_only(parsers: list[str]) -> list[Suite]:
    """Suites with no cases, for each parser and tool choice that `SUITES` does not cover."""
    covered = {suite.label for suite in SUITES}
    suites = []
    for parser in parsers:
        for variant, choice in CHOICES.items():
            # Strict tools only: some formats cannot express a tool that has no schema.
            suite = Suite(parser, variant, {"tool_choice": choice}, tools=STRICT_TOOLS)
            if suite.label not in covered:
                suites.append(suite)
    return suites
