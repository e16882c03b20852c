"""What the library raises, beside ValueError for a bad argument and ImportError."""


class DecodingError(Exception):
    """The base of the library's errors. Raised directly when a request cannot go on."""


class GrammarError(DecodingError):
    """A grammar, or a tool list that should become one, is not valid."""


class CompileTimeoutError(GrammarError):
    """A grammar was still compiling at the time limit, and the work was stopped."""


class UnsupportedError(DecodingError):
    """The installed xgrammar, or this operating system, lacks a feature that was asked for."""
