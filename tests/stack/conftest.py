import pytest

from lockmatrix.stack import decoding
from lockmatrix.stack.probes._bytes import byte_compiler


@pytest.fixture(scope="session")
def compiler():
    return byte_compiler()


@pytest.fixture
def unguarded_matcher(monkeypatch):
    """The classic fault: the rest of a draft goes to xgrammar after the stop token.

    The results stay right, so only xgrammar's warnings give it away.
    """

    def accept(self, tokens):
        before = len(self.tokens)
        for token in tokens:
            if not self._advance(token):
                break
        return len(self.tokens) - before

    monkeypatch.setattr(decoding.Matcher, "accept", accept)


@pytest.fixture
def inverted_mask(monkeypatch):
    fill = decoding.Matcher.fill

    def inverted(self, bitmask, row=0):
        fill(self, bitmask, row)
        bitmask[row] = ~bitmask[row]

    monkeypatch.setattr(decoding.Matcher, "fill", inverted)


@pytest.fixture
def loose_grammars(monkeypatch):
    """Call it with two strings, and the one replaces the other in every grammar compiled."""
    compile_grammar = decoding.Compiler.compile

    def loosen(old, new):
        def compile_loosely(self, grammar):
            loose = decoding.Grammar(grammar.kind, grammar.source.replace(old, new))
            return compile_grammar(self, loose)

        monkeypatch.setattr(decoding.Compiler, "compile", compile_loosely)

    return loosen
