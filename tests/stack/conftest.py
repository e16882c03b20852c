from importlib.util import find_spec

import pytest

from lockmatrix.stack import decoding
from lockmatrix.stack.probes._bytes import byte_compiler


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(package): skip where the package is not installed")


def pytest_itemcollected(item):
    """Skip a test marked `needs(package)` where that package is not installed.

    Unlike `pytest.importorskip`, this imports nothing, so a broken package fails its tests.
    Tests of xgrammar name only xgrammar: without its torch or transformers, it is broken.
    """
    for mark in item.iter_markers("needs"):
        (package,) = mark.args
        if find_spec(package) is None:
            item.add_marker(pytest.mark.skip(reason=f"{package} is not installed"))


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
