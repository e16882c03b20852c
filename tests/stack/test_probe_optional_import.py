from pathlib import Path

import pytest
from support.probing import Environment, summary, write_files

import lockmatrix

HEAVY = """
    class Grammar: ...
    def load(): ...
"""


@pytest.fixture
def env(tmp_path):
    env = Environment(tmp_path / ".venv")
    env.add("heavy", "1.0", {"heavy/__init__.py": HEAVY})
    return env


@pytest.fixture
def probe(env, tmp_path):
    def probe(files, package="heavy", modules=("engine",), lazy=False):
        write_files(tmp_path, files)
        return env.probe(
            "optional-import",
            project_root=tmp_path,
            optional_imports={package: modules},
            lazy_imports=[package] if lazy else [],
        )

    return probe


def places(outcome):
    assert outcome.status == "failed"
    return [f"{site['file']}:{site['line']}" for site in outcome.facts["sites"]]


def test_three_bad_sites_are_reported_in_one_run(probe):
    outcome = probe(
        {
            "src/engine/__init__.py": "from engine import eager, hinted, tables",
            "src/engine/eager.py": "import os\nimport heavy",
            "src/engine/hinted.py": """
                from typing import TYPE_CHECKING
                if TYPE_CHECKING:
                    import heavy
                def compile(text) -> heavy.Grammar: ...
            """,
            "src/engine/tables.py": """
                try:
                    import heavy
                except ImportError:
                    heavy = None
                JSON = heavy.Grammar()
            """,
        }
    )
    assert outcome.status == "failed"
    assert outcome.detail.splitlines() == [
        "heavy is not optional at "
        "src/engine/eager.py:2, src/engine/hinted.py:4, src/engine/tables.py:5",
        "src/engine/eager.py:2: without heavy: ModuleNotFoundError: No module named 'heavy'",
        "src/engine/hinted.py:4: without heavy: NameError: name 'heavy' is not defined",
        "src/engine/tables.py:5: without heavy: "
        "AttributeError: 'NoneType' object has no attribute 'Grammar'",
    ]


def test_every_site_in_one_file_is_reported(probe):
    source = """
        '''A docstring.'''
        from heavy import Grammar
        class Backend:
            cached: Grammar
            def merge(
                self,
                left: Grammar,
                right: Grammar,
            ):
                return Grammar()
            def __init__(self, default=Grammar): ...
        def load():
            import heavy
        load()
    """
    assert places(probe({"engine.py": source})) == [f"engine.py:{n}" for n in (2, 4, 7, 8, 11, 14)]


def test_each_line_of_a_signature_that_reads_from_none_is_reported(probe):
    source = """
        heavy = DEFAULT = None
        def merge(
            left: heavy.Grammar,
            mode=DEFAULT,
        ) -> heavy.Grammar: ...
    """
    assert places(probe({"engine.py": source})) == ["engine.py:3", "engine.py:5"]


def test_what_merely_follows_from_a_site_is_not_one(probe):
    files = {
        "engine/__init__.py": """
            from engine.base import DEFAULT, Base, wrap
            class Child(Base):
                size = int(DEFAULT.size) + len(DEFAULT)
            @wrap
            def run(child: Child): ...
            assert DEFAULT.name == "json"
        """,
        "engine/base.py": """
            from __future__ import annotations
            import heavy
            class Base(heavy.Grammar): ...
            DEFAULT = heavy.load()
            def wrap(
                function: heavy.Grammar,
                default=heavy.load,
            ): ...
        """,
    }
    assert places(probe(files)) == [f"engine/base.py:{line}" for line in (2, 3, 4, 7)]


GUARDED = {
    "engine/__init__.py": """
        from __future__ import annotations
        import contextlib, importlib.metadata, importlib.util, sys, typing
        try:
            from engine import backend
        except (OSError, ImportError):
            backend = None
        with contextlib.suppress(ModuleNotFoundError):
            import heavy
        if importlib.util.find_spec("heavy") or "heavy" in sys.modules:
            import heavy
        if "heavy" in {one.name for one in importlib.metadata.distributions()}:
            import heavy
        if typing.TYPE_CHECKING:
            import heavy
        def compile(text) -> heavy.Grammar:
            import heavy
    """,
    "engine/backend.py": "import heavy\nJSON = heavy.Grammar()",
}


def test_guarded_imports_pass(probe):
    outcome = probe(GUARDED)
    assert (outcome.status, outcome.detail) == ("passed", "engine imports without heavy")


def test_guarded_imports_are_not_listed_beside_a_bad_one(probe):
    outcome = probe(GUARDED | {"engine/cli.py": "import heavy"}, modules=["engine", "engine.cli"])
    assert places(outcome) == ["engine/cli.py:1"]


@pytest.mark.parametrize("handler", ["KeyError: pass", "ImportError: raise SystemExit('no heavy')"])
def test_a_handler_that_does_not_recover_is_no_guard(probe, handler):
    source = f"try:\n    import heavy\nexcept {handler}\nimport heavy"
    assert places(probe({"engine.py": source})) == ["engine.py:2", "engine.py:4"]


def test_a_lazy_package_must_not_load_even_under_a_guard(probe):
    outcome = probe(GUARDED, lazy=True)
    assert places(outcome) == [
        *(f"engine/__init__.py:{line}" for line in (8, 10, 12)),
        "engine/backend.py:1",
    ]
    assert "engine/backend.py:1: with heavy: imported eagerly" in outcome.detail


def test_looking_for_a_lazy_package_is_not_loading_it(probe):
    source = "import importlib.util\nAVAILABLE = bool(importlib.util.find_spec('heavy'))"
    outcome = probe({"engine.py": source}, lazy=True)
    assert outcome.status == "passed"
    assert outcome.detail.endswith("heavy is not imported eagerly")
    assert probe({}, package="absent", lazy=True).detail.endswith("(nor installed)")


def test_a_dependency_that_needs_the_package_is_blamed_where_it_is_imported(env, probe):
    env.add("helper", "1.0", {"helper.py": "import importlib\nimportlib.import_module('heavy')"})
    outcome = probe({"engine.py": "import os\nimport helper"}, lazy=True)
    assert places(outcome) == ["engine.py:2", "engine.py:2"]


def test_an_installed_project_is_reported_by_its_source(env, probe):
    env.add("engine", "1.0", {"engine/__init__.py": "import heavy"})
    assert places(probe({"src/engine/__init__.py": ""})) == ["src/engine/__init__.py:1"]


@pytest.mark.parametrize(
    ("package", "module"),
    [("apache-tvm-ffi", "tvm_ffi"), ("PyYAML", "yaml"), ("protobuf", "google.protobuf")],
)
def test_a_distribution_is_hidden_under_its_import_name(env, probe, package, module):
    env.add(package, "1.0", {f"{module.replace('.', '/')}/__init__.py": ""})
    env.add("google-auth", "1.0", {"google/auth/__init__.py": ""})
    outcome = probe({"engine.py": f"import google.auth\nimport {module}"}, package=package)
    assert places(outcome) == ["engine.py:2"]


def test_a_module_that_does_not_exist_fails(probe):
    outcome = probe({}, modules=["enigne"])
    assert outcome.status == "failed"
    assert "No module named 'enigne'" in summary(outcome)


def test_a_crash_names_the_signal(probe):
    outcome = probe({"engine.py": "import ctypes\nctypes.string_at(0)"})
    assert outcome.status == "failed"
    assert "SIGSEGV" in summary(outcome)


def test_nothing_listed_is_a_skip(env):
    assert env.probe("optional-import").status == "skipped"


def test_a_project_named_like_the_tool_is_really_imported(probe):
    outcome = probe({"src/lockmatrix/__init__.py": "import heavy"}, modules=["lockmatrix"])
    assert places(outcome) == ["src/lockmatrix/__init__.py:1"]


def test_the_decoding_library_needs_neither_xgrammar_nor_torch(tmp_path):
    outcome = Environment(tmp_path, stack=True).probe(
        "optional-import",
        project_root=Path(lockmatrix.__file__).parents[1],
        optional_imports=dict.fromkeys(["xgrammar", "torch"], ("lockmatrix.stack.decoding",)),
        lazy_imports=["xgrammar", "torch"],
    )
    assert outcome.status == "passed", outcome.detail
    assert "torch is not imported eagerly" in outcome.detail


def test_no_error_that_only_the_scan_causes_is_reported(probe):
    source = """
        import dataclasses, enum, importlib
        class Lazy:
            def __getattr__(self, name):
                return getattr(importlib.import_module("heavy"), name)
        heavy = Lazy()
        @dataclasses.dataclass
        class Request:
            grammar: heavy.Grammar = dataclasses.field(hash=False)
        Request(grammar=None)
        TABLE, CURRENT = {}, None
        TABLE["json"] = heavy.load()
        DEFAULT = TABLE["json"]
        CURRENT = heavy.load()
        NAME = CURRENT.name
        def check():
            assert isinstance(CURRENT, str)
        check()
        if heavy.load():
            LIMIT = 1
        DOUBLE = LIMIT * 2
    """
    assert places(probe({"engine.py": source})) == [f"engine.py:{n}" for n in (8, 11, 13, 18)]


def test_the_first_error_is_reported_whatever_it_says(probe):
    source = """
        import importlib.util
        if not importlib.util.find_spec("heavy"):
            raise RuntimeError("install the extra")
        import heavy
    """
    assert places(probe({"engine.py": source})) == ["engine.py:3", "engine.py:4"]
