"""Load a module so that an error ends one statement, not the import, and all come to light.

Each statement of the module and of its classes runs inside a `with` block of ours. Nothing here
guesses what would fail: the errors are real, and those that the project catches are left to it.
But once a statement has been cut short, another may fail only for that reason. So an error is
reported only if it shows that the missing package is its cause.
"""

import ast
import functools
import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib.machinery import SourceFileLoader
from types import FrameType, ModuleType
from typing import Any
from unittest.mock import MagicMock

Report = Callable[[BaseException, int | None], object]

_HOOK = "__lockmatrix_statement__"
_UNKNOWN = object()
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


class Placeholder(MagicMock):
    """Takes the place of what a failed statement would have made, so its users do not fail too."""

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        return ()


class Scan:
    """The statements of one module, and what to do when one of them raises."""

    def __init__(self, tree: ast.Module, report: Report, names: list[str]) -> None:
        self.report = report
        self.package = re.compile(rf"(?<![\w./\\-])({'|'.join(map(re.escape, names))})(?![\w/\\-])")
        self.statements: list[ast.stmt] = []
        self.defers_annotations = sys.version_info >= (3, 14) or any(
            _is_future(node) and "annotations" in _bound_names(node) for node in tree.body
        )
        _wrap_blocks(tree, self.statements)

    def __call__(self, index: int) -> ExitStack:
        """Return the context manager that statement number `index` runs in."""

        def on_exit(kind: object, error: BaseException | None, trace: object) -> bool:
            if not isinstance(error, Exception | SystemExit):
                return False
            return self._absorb(index, frame, error)

        frame = sys._getframe(1)
        stack = ExitStack()
        stack.push(on_exit)
        return stack

    def _absorb(self, index: int, frame: FrameType, error: BaseException) -> bool:
        """Report a statement's error and return True, unless the project catches it itself."""
        if _is_guarded(frame, error):
            return False
        node = self.statements[index]
        parts = list(_parts(node, self.defers_annotations))
        if lines := _lines_at_fault(parts, frame, error):
            for line in lines:
                self.report(error, line)
        elif self._is_caused_by_package(error, [_value_of(part, frame) for part in parts]):
            self.report(error, None)

        # What a missing package would have bound stays undefined: each use is a site too.
        if not (isinstance(node, _IMPORTS) and isinstance(error, ImportError)):
            for name in _bound_names(node):
                frame.f_locals[name] = Placeholder()
        return True

    def _is_caused_by_package(self, error: BaseException, values: list[object]) -> bool:
        """Whether an error names the package, or comes of the None or the gap left in its place.

        `values` are those of the names that the statement uses.
        """
        causes = [error, error.__cause__, error.__context__]
        if any(isinstance(each, ImportError) and self.package.search(str(each)) for each in causes):
            return True
        if any(isinstance(value, Placeholder) for value in values):
            return False
        if isinstance(error, NameError | SystemExit) or self.package.search(str(error)):
            return True
        return "NoneType" in str(error) and any(value is None for value in values)


def loader_reporting_to(report: Report, names: list[str]) -> type[SourceFileLoader]:
    """Make a loader class whose modules go on after an error, and `report` those of a package.

    `names` are the package's own and those of its modules.
    """

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            tree = ast.parse(self.get_data(self.path), self.path)
            vars(module)[_HOOK] = Scan(tree, report, names)
            exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))

    return Loader


def _wrap_blocks(parent: ast.AST, statements: list[ast.stmt]) -> None:
    """Put each statement outside a function in a `with` block, and add it to `statements`."""
    if isinstance(parent, _FUNCTIONS):
        return
    for child in ast.iter_child_nodes(parent):
        if not isinstance(child, ast.expr):
            _wrap_blocks(child, statements)
    for field in ("body", "orelse", "finalbody"):
        if block := getattr(parent, field, None):
            block[:] = [_wrap(node, statements) for node in block]


def _wrap(node: ast.stmt, statements: list[ast.stmt]) -> ast.stmt:
    # Docstrings and future imports mean what they do only where they stand.
    if _is_future(node) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return node
    hook = ast.Call(ast.Name(_HOOK, ast.Load()), [ast.Constant(len(statements))], [])
    statements.append(node)
    wrapper = ast.copy_location(ast.With([ast.withitem(hook)], [node]), node)
    return ast.fix_missing_locations(wrapper)


def _is_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _parts(node: ast.AST, skip_annotations: bool) -> Iterator[ast.AST]:
    """What a statement itself evaluates, leaving out code nested in it."""
    yield node
    skipped = []
    if skip_annotations:
        skipped = [getattr(node, "annotation", None), getattr(node, "returns", None)]
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.Lambda) and child not in skipped:
            yield from _parts(child, skip_annotations)


def _value_of(part: ast.AST, frame: FrameType) -> object:
    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
        return frame.f_globals.get(part.id, _UNKNOWN)
    return _UNKNOWN


def _lines_at_fault(parts: list[ast.AST], frame: FrameType, error: BaseException) -> list[int]:
    """The lines of a statement that use the missing name, or an attribute of None.

    A signature may use the package on several lines, and Python stops at the first.
    """
    if isinstance(error, NameError):
        return [
            part.lineno for part in parts if isinstance(part, ast.Name) and part.id == error.name
        ]
    if isinstance(error, AttributeError) and "'NoneType'" in str(error):
        attributes = [part for part in parts if isinstance(part, ast.Attribute)]
        return [part.lineno for part in attributes if _value_of(part.value, frame) is None]
    return []


def _bound_names(node: ast.AST) -> list[str]:
    """The names that a statement may set, in its nested blocks too."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return [node.name]
    if isinstance(node, _IMPORTS):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    names = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            names.append(child.id)
        elif not isinstance(child, ast.Lambda | ast.comprehension):
            names += _bound_names(child)
    return names


def _is_guarded(frame: FrameType, error: BaseException) -> bool:
    """Whether a `try` or a `suppress` is waiting for the error, here or in an importer."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    for outer, line in traceback.walk_stack(frame):
        if outer.f_globals.get("__name__") == "__main__":
            continue
        for lines, caught in _guards(outer.f_code.co_filename):
            if line in lines and not caught.isdisjoint(kinds):
                return True
    return False


@functools.cache
def _guards(file: str) -> list[tuple[range, set[str]]]:
    """For each `try` and `with` in `file`: its body's lines, and the exception names it catches."""
    guards = []
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Try):
            # A handler that ends by raising guards nothing.
            handlers = [one for one in node.handlers if not isinstance(one.body[-1], ast.Raise)]
            kinds = [handler.type or ast.Name("BaseException") for handler in handlers]
        elif isinstance(node, ast.With):
            items = [item.context_expr for item in node.items]
            kinds = [item for item in items if "suppress(" in ast.unparse(item)]
        else:
            continue
        lines = range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1)
        caught = set()
        for kind in kinds:
            caught.update(re.findall(r"\w+", ast.unparse(kind)))
        guards.append((lines, caught))
    return guards
