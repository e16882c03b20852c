"""Read what a project's source takes from other packages, without running it.

Only names are seen, so a method or an argument that is gone is not. That takes a command.
"""

from __future__ import annotations

import ast
import codecs
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lockmatrix.stack.probes._guards import Guards

#: How far the code is ready for a name to be missing. It `MAY_BE` if only a guard leads to it.
UNGUARDED, MAY_BE_GUARDED, GUARDED = range(3)
#: Among a function's callers, these stand for unknown code and for a guard.
_ANYONE, _GUARD = "", "?"
_FOR_MISSING_NAMES = re.compile(rb"ImportError|ModuleNotFoundError|AttributeError")
_FOR_ANY_ERROR = re.compile(rb"\b(Base)?Exception\b")


class Use(NamedTuple):
    """A place where a file imports a module, or takes a name from one."""

    module: str
    #: Dotted, for an attribute of an attribute. Empty for the module itself.
    name: str
    file: str
    line: int
    guard: int
    #: The outermost function around it. With none, it runs when its file is imported.
    function: str

    @property
    def dotted(self) -> str:
        """Its whole name."""
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def top(self) -> str:
        """The top-level module that it begins with."""
        return self.module.partition(".")[0]


@dataclass
class Source:
    """All that a project's files take from modules other than their own and Python's."""

    uses: list[Use] = field(default_factory=list)
    #: The modules from which it takes names that cannot be read, as with `getattr` or `*`.
    open_ended: set[str] = field(default_factory=set)
    #: The dotted names that it tests for, or sets itself.
    tested: set[str] = field(default_factory=set)
    #: By file, why it could not be read.
    unread: dict[str, str] = field(default_factory=dict)
    #: By function or module, those that mention it. A module's name begins with a slash.
    callers: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


@cache
def read_source(root: str, files: tuple[str, ...]) -> Source:
    """Read the files, whose paths start at the root."""
    source = Source()
    for file in files:
        try:
            text = Path(root, file).read_bytes().removeprefix(codecs.BOM_UTF8)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text)
            _Reader(source, file, Guards(text.splitlines())).read(tree)
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            source.unread[file] = str(error)
    guarded = _called_under_guards(source.callers)
    guarded.update(file for file in files if _as_caller(file) in guarded)
    uses, source.uses = source.uses, []
    for use in _of_others(uses, files):
        is_behind_guard = use.guard == UNGUARDED and not guarded.isdisjoint(
            [use.function, use.file]
        )
        source.uses.append(use._replace(guard=MAY_BE_GUARDED) if is_behind_guard else use)
    return source


def _as_caller(file: str) -> str:
    return "/" + PurePosixPath(file.removesuffix("/__init__.py")).stem


def _called_under_guards(callers: dict[str, set[str]]) -> set[str]:
    """The functions and modules that are reached only through a guard."""
    guarded = {_GUARD}
    while more := {name for name, each in callers.items() if each <= guarded} - guarded:
        guarded |= more
    return guarded


def _of_others(uses: Iterable[Use], files: Sequence[str]) -> Iterator[Use]:
    """The uses but for those of the project's own modules, as each file would find them."""
    paths = {file: PurePosixPath(file) for file in files}
    packages = {path.parent for path in paths.values() if path.stem == "__init__"}
    modules = {str(path.with_suffix("")) for path in paths.values()} | set(map(str, packages))
    beside = {}
    for file, path in paths.items():
        beside[file] = next((each for each in path.parents if each not in packages), ".")
    for use in uses:
        if modules.isdisjoint([use.top, f"src/{use.top}", f"{beside[use.file]}/{use.top}"]):
            yield use


class _Place(NamedTuple):
    """What holds at one place in a file."""

    #: By local name, the import that it stands for.
    aliases: dict[str, Use]
    #: What a function or a module that is mentioned here counts as called by.
    caller: str
    guard: int = UNGUARDED
    function: str = ""

    def guarded(self, guard: int = GUARDED) -> _Place:
        return _Place(self.aliases, _GUARD, max(guard, self.guard), self.function)


class _Reader:
    """Adds the uses of one file to a `Source`. Each `read_` method takes one kind of node."""

    def __init__(self, source: Source, file: str, guards: Guards) -> None:
        self._source = source
        self._file = file
        self._guards = guards
        self._skips_annotations = sys.version_info >= (3, 14)
        self._functions: list[tuple[Any, _Place]] = []

    def read(self, module: ast.Module) -> None:
        """Read the file. Its functions come last, as they run once its imports have."""
        self.block(module.body, _Place({}, _as_caller(self._file)))
        for function, place in self._functions:  # which grows meanwhile
            self._read_body(function, place)

    def block(self, nodes: Iterable[Any], place: _Place) -> None:
        """Read nodes in order."""
        for node in nodes:
            _READERS.get(type(node), _Reader.read_children)(self, node, place)
            may_leave = place.function or self._guards.refuses_import(node)
            if may_leave and self._guards.guards_the_rest(node):
                place = place.guarded(MAY_BE_GUARDED)

    def read_children(self, node: Any, place: _Place) -> None:
        for name in getattr(node, "_fields", ()):
            value = getattr(node, name)
            is_idle = name == "annotation" and (self._skips_annotations or place.function)
            if value and not is_idle and name not in ("ctx", "op", "ops"):
                self.block(value if type(value) is list else (value,), place)

    def read_constant(self, node: ast.Constant, place: _Place) -> None:
        """It holds no name."""

    def read_branches(self, node: ast.If | ast.IfExp, place: _Place) -> None:
        self.block([node.test], place)
        branches = [node.body, node.orelse]
        if getattr(node.test, "id", getattr(node.test, "attr", "")) == "TYPE_CHECKING":
            del branches[0]
        elif self._guards.asks_environment(node.test):
            place = place.guarded()
        for branch in branches:
            self.block(branch if isinstance(branch, list) else [branch], place)

    def read_match(self, node: ast.Match, place: _Place) -> None:
        self.block([node.subject], place)
        asks = self._guards.asks_environment(node.subject)
        self.block(node.cases, place.guarded() if asks else place)

    def read_assignment(self, node: ast.Assign, place: _Place) -> None:
        self.block([node.value, *node.targets], place)
        self._guards.note_assignment(node.targets, node.value)

    def read_conditions(self, node: ast.BoolOp, place: _Place) -> None:
        for value in node.values:
            self.block([value], place)
            if self._guards.asks_environment(value):
                place = place.guarded()

    def read_handled(self, node: ast.Try | ast.With, place: _Place) -> None:
        taken = self._guards.errors_taken(node)
        handlers = getattr(node, "handlers", ())
        if handlers and all(isinstance(each.body[-1], ast.Raise) for each in handlers):
            is_reworded = _FOR_MISSING_NAMES.search(taken)
            place = place.guarded(MAY_BE_GUARDED) if is_reworded else place
        elif _FOR_MISSING_NAMES.search(taken):
            place = place.guarded()
        elif _FOR_ANY_ERROR.search(taken):  # around `main()`, it does not make all else optional
            place = place._replace(guard=GUARDED)
        self.read_children(node, place)

    def read_scope(self, node: Any, place: _Place) -> None:
        """Read a class or a comprehension, whose names are its own."""
        inner = place._replace(aliases=dict(place.aliases))
        self.block([each.target for each in getattr(node, "generators", ())], inner)
        self.read_children(node, inner)
        place.aliases.pop(getattr(node, "name", ""), None)

    def read_function(self, node: Any, place: _Place) -> None:
        name, decorators = getattr(node, "name", "lambda"), getattr(node, "decorator_list", [])
        self.block([*decorators, node.args], place)
        if decorators:  # anything may call it
            self._source.callers[name].add(_ANYONE)
        if not self._skips_annotations:
            self.block(filter(None, [getattr(node, "returns", None)]), place)
        place.aliases.pop(name, None)
        self._functions.append((node, place))

    def _read_body(self, node: Any, place: _Place) -> None:
        name = getattr(node, "name", "lambda")
        aliases, given = dict(place.aliases), node.args
        for each in (*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg):
            aliases.pop(each.arg if each else "", None)
        body = node.body if isinstance(node.body, list) else [node.body]
        caller = place.caller if place.function or place.caller == _GUARD else name
        self.block(body, _Place(aliases, caller, place.guard, place.function or name))

    def read_import(self, node: ast.Import | ast.ImportFrom, place: _Place) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                use = self._use(alias.name, "", node, place)
                bound = use if alias.asname else use._replace(module=use.top)
            else:
                use = bound = self._use(node.module or "", alias.name, alias, place)
            for part in use.dotted.split("."):
                self._source.callers[f"/{part}"].add(place.caller)
            local = alias.asname or alias.name.partition(".")[0]
            place.aliases.pop(local, None)
            self._skips_annotations |= use.dotted == "__future__.annotations"
            if getattr(node, "level", 0) or use.top in sys.stdlib_module_names:
                continue
            if alias.name == "*":
                self._source.open_ended.add(use.module)
                use = use._replace(name="")
            self._source.uses.append(use)
            place.aliases[local] = bound

    def read_name(self, node: ast.Name, place: _Place) -> None:
        if type(node.ctx) is ast.Load:
            self._source.callers[node.id].add(place.caller)
        else:
            place.aliases.pop(node.id, None)

    def read_attribute(self, node: ast.Attribute, place: _Place) -> None:
        if place.caller != _GUARD:  # or `model.train()` would guard a function `train`
            self._source.callers[node.attr].add(place.caller)
        use = self._imported_as(node, place)
        if use is None:
            self.block([node.value], place)
        elif type(node.ctx) is ast.Load:
            self._source.uses.append(use)
        else:
            self._source.tested.add(use.dotted)

    def read_call(self, node: ast.Call, place: _Place) -> None:
        """Note what `getattr`, `hasattr` and `setattr` do to a module."""
        function = getattr(node.func, "id", "")
        is_by_name = function in ("getattr", "hasattr", "setattr") and node.args[1:]
        if is_by_name and (holder := self._imported_as(node.args[0], place)):
            if not isinstance(name := node.args[1], ast.Constant):
                self._source.open_ended.add(holder.dotted)
            elif function == "getattr" and not node.args[2:]:
                taken = ".".join(filter(None, [holder.name, str(name.value)]))
                self._source.uses.append(holder._replace(name=taken))
            else:
                self._source.tested.add(f"{holder.dotted}.{name.value!s}")
        self.read_children(node, place)

    def _imported_as(self, node: ast.expr, place: _Place) -> Use | None:
        """The use that a name or a chain of attributes is, if it begins with an import."""
        names: list[str] = []
        base = node
        while isinstance(base, ast.Attribute):
            names.insert(0, base.attr)
            base = base.value
        imported = place.aliases.get(getattr(base, "id", ""))
        if imported is None:
            return None
        name = ".".join(filter(None, [imported.name, *names]))
        return self._use(imported.module, name, node, place.guarded(imported.guard))

    def _use(self, module: str, name: str, node: Any, place: _Place) -> Use:
        return Use(module, name, self._file, node.lineno, place.guard, place.function)


_READERS: dict[type, Any] = {
    ast.Constant: _Reader.read_constant,
    ast.Name: _Reader.read_name,
    ast.Attribute: _Reader.read_attribute,
    ast.Call: _Reader.read_call,
    ast.Assign: _Reader.read_assignment,
    ast.Match: _Reader.read_match,
    ast.BoolOp: _Reader.read_conditions,
    **dict.fromkeys([ast.If, ast.IfExp], _Reader.read_branches),
    **dict.fromkeys([ast.Try, getattr(ast, "TryStar", ast.Try), ast.With], _Reader.read_handled),
    **dict.fromkeys([ast.Import, ast.ImportFrom], _Reader.read_import),
    **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda], _Reader.read_function),
    **dict.fromkeys(
        [ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp],
        _Reader.read_scope,
    ),
}
