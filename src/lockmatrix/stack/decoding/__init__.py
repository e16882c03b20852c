"""Constrained decoding over xgrammar. Importing this loads neither xgrammar nor torch."""

from lockmatrix.stack.decoding.bitmask import allocate_bitmask, apply_bitmask
from lockmatrix.stack.decoding.compiler import CompiledGrammar, Compiler
from lockmatrix.stack.decoding.drafters import draft_by_lookup, draft_with_model
from lockmatrix.stack.decoding.errors import (
    CompileTimeoutError,
    DecodingError,
    GrammarError,
    UnsupportedError,
)
from lockmatrix.stack.decoding.grammar import Grammar
from lockmatrix.stack.decoding.loop import Job, Totals, decode
from lockmatrix.stack.decoding.matcher import Matcher
from lockmatrix.stack.decoding.models import generate
from lockmatrix.stack.decoding.tools import tool_call_grammar, tool_parsers
from lockmatrix.stack.decoding.vocabulary import Vocabulary

__all__ = [
    "CompileTimeoutError",
    "CompiledGrammar",
    "Compiler",
    "DecodingError",
    "Grammar",
    "GrammarError",
    "Job",
    "Matcher",
    "Totals",
    "UnsupportedError",
    "Vocabulary",
    "allocate_bitmask",
    "apply_bitmask",
    "decode",
    "draft_by_lookup",
    "draft_with_model",
    "generate",
    "tool_call_grammar",
    "tool_parsers",
]
