"""Compile grammars for one vocabulary, within a time limit."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

from lockmatrix.stack.decoding.deadline import run_with_deadline
from lockmatrix.stack.decoding.errors import CompileTimeoutError, GrammarError
from lockmatrix.stack.decoding.grammar import Grammar
from lockmatrix.stack.decoding.lazy import require
from lockmatrix.stack.decoding.vocabulary import Vocabulary

# xgrammar's messages start with the time and a line of its own source.
_LOG_PREFIX = re.compile(r"\[\d\d:\d\d:\d\d\] \S+:\d+: ")


@dataclass(frozen=True)
class CompiledGrammar:
    """A grammar compiled for one vocabulary. Immutable, so any number of matchers may share it."""

    vocabulary: Vocabulary
    #: The `xgrammar.CompiledGrammar`.
    native: Any

    def accepts(self, text: str) -> bool:
        """Whether `text` is a whole sentence of the grammar, however it may be tokenised."""
        matcher = require("xgrammar").GrammarMatcher(self.native, terminate_without_stop_token=True)
        if text and not matcher.accept_string(text):
            return False
        return bool(matcher.is_terminated())


class Compiler:
    """Compiles grammars for one vocabulary, and caches the `cache_size` most recently used.

    `time_limit` is in seconds per grammar, and is enforced by compiling in a forked process. With
    None, grammars compile in this process.

    Windows cannot fork, so None is the only choice there. A crash of the fork is a GrammarError.
    """

    def __init__(
        self, vocabulary: Vocabulary, *, time_limit: float | None = 10.0, cache_size: int = 128
    ) -> None:
        if time_limit is not None and not 0 < time_limit < math.inf:
            raise ValueError(f"time_limit must be a positive number or None, not {time_limit}")
        self.vocabulary = vocabulary
        self._time_limit = time_limit
        self._xgrammar = require("xgrammar")
        self._cached = functools.lru_cache(cache_size)(self._compile)

    def compile(self, grammar: Grammar) -> CompiledGrammar:
        """Compile `grammar`, or return the cached result for an equal one.

        Raises GrammarError if it is invalid, and CompileTimeoutError at the time limit.
        """
        return self._cached(grammar)

    def _compile(self, grammar: Grammar) -> CompiledGrammar:
        if self._time_limit is None:
            return CompiledGrammar(self.vocabulary, self._compile_here(grammar))
        try:
            serialised = run_with_deadline(
                lambda: self._compile_here(grammar).serialize_json(), self._time_limit
            )
        except TimeoutError as error:
            raise CompileTimeoutError(f"compiling the {grammar.kind} was {error}") from None
        except ChildProcessError as error:
            raise GrammarError(f"the {grammar.kind} crashed the compiler: {error}") from None
        native = self._xgrammar.CompiledGrammar.deserialize_json(serialised, self.vocabulary.info)
        return CompiledGrammar(self.vocabulary, native)

    def _compile_here(self, grammar: Grammar) -> Any:
        # A new compiler each time, so that a fork inherits none of its locks.
        compiler = self._xgrammar.GrammarCompiler(self.vocabulary.info, cache_enabled=False)
        methods = {
            "json_schema": functools.partial(
                compiler.compile_json_schema, any_whitespace=grammar.any_whitespace
            ),
            "regex": compiler.compile_regex,
            "ebnf": compiler.compile_grammar,
            "structural_tag": compiler.compile_structural_tag,
        }
        compile_kind = methods[grammar.kind]
        try:
            return compile_kind(grammar.source)
        except (RuntimeError, ValueError) as error:
            raise GrammarError(f"invalid {grammar.kind}: {without_log_prefix(error)}") from error


def without_log_prefix(error: Exception) -> str:
    """The message of one of xgrammar's errors, without the time and the place in its source."""
    return _LOG_PREFIX.sub("", str(error)).strip()
