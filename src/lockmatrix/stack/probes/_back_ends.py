"""The grammar back ends, each as a way to ask whether a JSON schema admits a text.

To add one, write a class here and list its package in `protocol.GRAMMAR_BACK_ENDS`.

An example is spaced as by `json.dumps`, with its keys and numbers as they were written. Both back
ends want the keys in the schema's order.
"""

from collections.abc import Callable
from typing import Any, Protocol

from lockmatrix.stack.decoding.compiler import without_log_prefix
from lockmatrix.stack.probes._bytes import STOP, TOKENS


class BackEnd(Protocol):
    """A grammar engine, set up for a vocabulary of single bytes."""

    def compile(self, schema: str) -> Callable[[bytes], bool]:
        """Return the test of whether a whole text fits. Raise ValueError to refuse the schema."""


class Xgrammar:
    """xgrammar, with properties that a schema does not name allowed, as JSON Schema has it."""

    def __init__(self) -> None:
        import xgrammar

        vocabulary = xgrammar.TokenizerInfo(list(TOKENS), stop_token_ids=[STOP])
        self._compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1, cache_enabled=False)
        self._matcher = xgrammar.GrammarMatcher

    def compile(self, schema: str) -> Callable[[bytes], bool]:
        """Compile a schema, and return its test."""
        try:
            grammar = self._compiler.compile_json_schema(schema, strict_mode=False)
        except RuntimeError as error:
            raise ValueError(without_log_prefix(error)) from error
        return lambda text: all(map(self._matcher(grammar).accept_token, [*text, STOP]))


class Llguidance:
    """llguidance, with its default options."""

    def __init__(self) -> None:
        import llguidance

        self._tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_ByteTokenizer()))
        self._matcher = llguidance.LLMatcher

    def compile(self, schema: str) -> Callable[[bytes], bool]:
        """Compile a schema, and return its test."""
        grammar = self._matcher.grammar_from_json_schema(schema)
        start = self._matcher(self._tokenizer, grammar, log_level=0)
        if start.is_error():
            raise ValueError(start.get_error())

        def fits(text: bytes) -> bool:
            matcher = start.deep_copy()
            return bool(matcher.consume_tokens(list(text)) and matcher.is_accepting())

        return fits


class _ByteTokenizer:
    """What llguidance's `TokenizerWrapper` asks of a tokenizer."""

    tokens = TOKENS
    eos_token_id = STOP
    bos_token_id = None
    special_token_ids = (STOP,)

    def __call__(self, text: Any) -> list[int]:
        return list(text)


#: By package.
BACK_ENDS: dict[str, Callable[[], BackEnd]] = {"xgrammar": Xgrammar, "llguidance": Llguidance}
