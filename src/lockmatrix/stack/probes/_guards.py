"""Tell the statements with which code makes ready for a name to be missing.

A guard is told by its words alone, so `if platform == "web"` counts as one too, and what it holds
is not loaded.
"""

import ast
import re
from collections.abc import Sequence

#: A condition with such words asks what is installed, or what the machine is.
_ASKS_ENVIRONMENT = re.compile(
    rb"(?i:(?<!con)version|newer|(?<![fh])older|avail|install|support|import(?!an)|find_spec|platform"
    rb"|(?<![a-z])(cuda|rocm|hip|[gnthx]pu|mps|has|have)(?![a-z]))"
    rb"|attr\(|\bdir\(|\bos\.name|\bsys\.(?!argv)|is_(?!file|dir|symlink|absolute|empty|set\()\w+\(\)"
    rb"|[<>]=? ?\(\d+,|[\"']\d+\.\d+"
    rb"|^(not )?[\w.]*(?<![a-z])([A-Z][A-Z\d_]{2,}|False)$"
)
_READS_ENVIRONMENT = re.compile(
    rb"__version__|[vV]ersion\(|version_info|VERSION|find_spec|sys\.platform|platform\.system"
)
_VARIABLE = re.compile(rb"(?<![\w.])\w+")
_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class Guards:
    """The guards of one file."""

    def __init__(self, lines: Sequence[bytes]) -> None:
        self._lines = lines
        #: The variables that hold a version, or something else about the environment.
        self._answers: set[bytes] = set()

    def note_assignment(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        """Remember the variables that are given something about the environment."""
        if not isinstance(value, (ast.Constant, ast.Dict, ast.JoinedStr)):
            text = self._text(value)
            is_derived = isinstance(value, ast.Compare) and self._has_answer(text)
            if is_derived or _READS_ENVIRONMENT.search(text):
                for target in targets:
                    names = getattr(target, "elts", [target])
                    self._answers.update(n.id.encode() for n in names if isinstance(n, ast.Name))

    def _has_answer(self, text: bytes) -> bool:
        return bool(self._answers) and not self._answers.isdisjoint(_VARIABLE.findall(text))

    def asks_environment(self, test: ast.expr) -> bool:
        """Whether a condition holds in some environments only."""
        text = self._text(test)
        return _ASKS_ENVIRONMENT.search(text) is not None or self._has_answer(text)

    def errors_taken(self, node: ast.AST) -> bytes:
        """The errors that a `try` or a `with suppress` takes, as the file spells them."""
        taken = []
        for handler in getattr(node, "handlers", ()):
            taken.append(self._text(handler.type) if handler.type else b"Exception")
        items = (self._text(item.context_expr) for item in getattr(node, "items", ()))
        return b" ".join([*taken, *(item for item in items if b"suppress(" in item)])

    def guards_the_rest(self, node: ast.AST) -> bool:
        """Whether a statement leaves its block in some environments."""
        if isinstance(node, ast.If):
            return isinstance(node.body[-1], _EXITS) and self.asks_environment(node.test)
        return isinstance(node, ast.Assert) and self.asks_environment(node.test)

    def refuses_import(self, node: ast.AST) -> bool:
        """Whether a statement says that its module is for some environments only."""
        last = node.body[-1] if isinstance(node, ast.If) else None
        error = self._text(last.exc) if isinstance(last, ast.Raise) and last.exc else b""
        return error.startswith((b"ImportError", b"ModuleNotFoundError"))

    def _text(self, node: ast.expr) -> bytes:
        lines = list(self._lines[node.lineno - 1 : node.end_lineno])
        lines[-1] = lines[-1][: node.end_col_offset]
        return b" ".join(lines)[node.col_offset :]
