"""`imports` loads what the project's source takes from packages, and their public names."""

import textwrap

import pytest
from support.probing import Environment, summary, write_files

from lockmatrix.stack.probes._source import GUARDED, MAY_BE_GUARDED, UNGUARDED, read_source

LAZY = """
import importlib
__all__ = ["Good", "Bad", "Worse", "Extra", "Unlisted"]
def __getattr__(name):
    if name not in __all__[:-1]:
        raise AttributeError(f"module 'lazy' has no attribute {name!r}")
    try:
        return importlib.import_module(f"lazy._{name.lower()}")
    except ImportError as error:
        raise RuntimeError(f"Failed to import {name}") from error
"""


@pytest.fixture
def env(tmp_path):
    env = Environment(tmp_path / "env")
    env.add("core", "2", {"core/__init__.py": "new = 1", "core/inner.py": "class A: pass"})
    files = {
        "lazy/__init__.py": LAZY,
        "lazy/_good.py": "from core import new",
        "lazy/_bad.py": "from core import old",
        "lazy/_worse.py": "from core import old",
        "lazy/_extra.py": "import absent",
    }
    env.add("lazy", "1", files)
    return env


def probe(env, code, *packages, side="", **fields):
    root = env.folder.parent / "project"
    write_files(root, {"app/__init__.py": code or "", "scripts/run.py": side})
    sources = [] if code is None else ["app/__init__.py"]
    fields |= {"project_root": root, "sources": sources, "side_sources": ["scripts/run.py"]}
    return env.probe("imports", packages=packages, **fields)


def guard_of(tmp_path, code, **others):
    """The least guard that any use of `core.old` has. None if there is no such use."""
    files = {"main.py": textwrap.dedent(code), **{f"{k}.py": v for k, v in others.items()}}
    write_files(tmp_path, files)
    uses = read_source(str(tmp_path), tuple(files)).uses
    return min((use.guard for use in uses if use.dotted == "core.old"), default=None)


@pytest.mark.parametrize(
    ("code", "guard"),
    [
        ("from core import old", UNGUARDED),
        ("\ufeffimport core as c\r\nc.old()", UNGUARDED),
        ("import core.inner\ndef f():\n    return core.old", UNGUARDED),
        ("def f():\n    return core.old\nimport core", UNGUARDED),
        ("import core\ngetattr(core, 'old')", UNGUARDED),
        ("import core\ndef f(x: core.old): pass", UNGUARDED),
        ("import core\ndef f() -> core.old: pass", UNGUARDED),
        ("if __name__ == '__main__':\n    from core import old", UNGUARDED),
        ("def f(args):\n    if args.dpo and args.n > LIMIT:\n        import core.old", UNGUARDED),
        ("try:\n    from core import old\nexcept KeyError:\n    pass", UNGUARDED),
        ("try:\n    import core\nexcept ImportError:\n    raise\ncore.old", MAY_BE_GUARDED),
        ("try:\n    import core\nexcept ImportError:\n    core = None\ncore.old", None),
        ("def f(): import core.old\ntry:\n    f()\nexcept Exception:\n    pass", UNGUARDED),
        ("def f(): import core.old\nif is_cuda():\n    model.f()", UNGUARDED),
        ("assert sys.version_info > (3,)\nimport core.old", UNGUARDED),
        ("import core\nif os.path.isdir(folder):\n    core.old", UNGUARDED),
        ("def f(p):\n    if not p.is_file():\n        return\n    import core.old", UNGUARDED),
        ("import core\ncore = core.old()", UNGUARDED),
        ("match verb:\n    case 'a':\n        import core.old", UNGUARDED),
        ("if os.name == 'nt':\n    raise SystemExit\nimport core.old", UNGUARDED),
        ("if os.name != 'nt':\n    raise ImportError\nimport core.old", MAY_BE_GUARDED),
        ("match sys.platform:\n    case 'win32':\n        import core.old", GUARDED),
        ("try:\n    from core import old\nexcept (OSError, ImportError):\n    pass", GUARDED),
        ("try:\n    import new\nexcept ImportError:\n    from core import old", GUARDED),
        ("with contextlib.suppress(ImportError):\n    from core import old", GUARDED),
        ("if sys.version_info < (3, 9):\n    from core import old", GUARDED),
        ("import core\nif core.__version__ < '2':\n    pass\nelse:\n    core.old", GUARDED),
        ("import core\na, b = core.__version__.split('.')\nif int(a) < 2:\n    core.old", GUARDED),
        ("import core\nv = version('core')\nnew = v > X\nx = None if new else core.old", GUARDED),
        ("if PYDANTIC_V1:\n    from core import old", GUARDED),
        ("import core\nx = core.old if hasattr(core, 'x') else None", GUARDED),
        ("import core\nis_rocm() and core.old", GUARDED),
        ("def f():\n    if not has_core():\n        return\n    import core.old", MAY_BE_GUARDED),
        ("def f(): import core.old\ndef g(): f()\nif at('2.9'):\n    g()", MAY_BE_GUARDED),
        ("if TYPE_CHECKING:\n    from core import old", None),
        ("from __future__ import annotations\nimport core\ndef f(x: core.old): pass", None),
        ("import core\ndef f(core):\n    core.old", None),
        ("import core\ndef f():\n    core = []\n    core.old", None),
        ("import core\n[core.old for core in x]", None),
        ("from .core import old", None),
        ("'from core import old'", None),
    ],
)
def test_what_is_a_use_and_what_guards_it(tmp_path, code, guard):
    assert guard_of(tmp_path, code) == guard


def test_a_module_that_only_a_guard_imports_may_be_guarded(tmp_path):
    code = "if IS_V1:\n    import compat"
    assert guard_of(tmp_path, code, compat="from core import old") == MAY_BE_GUARDED


def test_the_projects_own_module_hides_a_package(tmp_path):
    assert guard_of(tmp_path, "from core import old", core="") is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("from core.moved import A", "No module named 'core.moved'"),
        ("from core import old", "'core' has no attribute 'old'"),
        ("def f(): return core.inner.B", "'core.inner' has no attribute 'B'"),
        ("def f(): return lazy.Bad.method", "cannot import name 'old' from 'core'"),
        ("from lazy import Extra", "No module named 'absent'"),
    ],
)
def test_a_use_that_fails_gives_its_file_and_line(env, line, words):
    outcome = probe(env, f"import core, lazy\nraise SystemExit('never run')\n{line}")
    assert outcome.status == "failed"
    assert summary(outcome).startswith("app/__init__.py:3: ")
    assert words in summary(outcome)
    assert (outcome.facts["file"], outcome.facts["line"]) == ("app/__init__.py", 3)


def test_what_cannot_be_held_against_the_lock_is_no_failure(env):
    env.add("ns-a", "1", {"ns/a/__init__.py": ""})
    env.add("torch", "2", {"torch/__init__.py": "", "torch/version.py": "cuda = hip = None"})
    code = """
        import absent, core, lazy, ns.other, torch
        from core import skipped
        core.patched = core.inner.A.set_later
        def f():
            return core.patched, lazy.Extra, torch._cuda_getDevice, absent.x
    """
    side = "from core import old"
    outcome = probe(env, code, side=side, skip_imports={"core.skipped": "why"})
    assert outcome.status == "passed", outcome.detail
    [warning] = outcome.facts["warnings"]
    assert warning.startswith("scripts/run.py:1: `from core import old` raised")
    assert {"absent", "ns.other", "lazy.Extra"} <= outcome.facts["not_shown"].keys()


@pytest.mark.parametrize("line", ["from ns import Index", "import web.utils.moved"])
def test_a_folder_with_no_init_can_lack_a_name_too(env, line):
    env.add("ns-a", "1", {"ns/a/__init__.py": ""})
    env.add("web", "1", {"web/__init__.py": "", "web/utils/a.py": ""})
    assert probe(env, line).status == "failed"


def test_what_the_project_has_to_set_up_first_is_not_shown(env, monkeypatch):
    monkeypatch.setenv("WEB_SETTINGS", "app.settings")
    proxy = "class Lazy:\n    __class__ = property(lambda self: 1 / 0)\nsettings = Lazy()"
    files = {
        "web/__init__.py": proxy,
        "web/models.py": "class ImproperlyConfigured(Exception): pass\nraise ImproperlyConfigured",
        "web/client.py": "import os; os.environ['WEB_URL']",
        "web/views.py": "import os; __import__(os.environ['WEB_SETTINGS'])",
    }
    env.add("web", "1", files)
    outcome = probe(env, "import web.models, web.client, web.views\nweb.settings.DEBUG")
    assert outcome.status == "passed", outcome.detail
    assert list(outcome.facts["not_shown"]) == ["web.models", "web.client", "web.views"]


def test_a_version_check_is_no_lack_of_settings_for_naming_a_variable(env):
    error = "core has the wrong version; set the environment variable NO_CHECK to go on"
    env.add("web", "1", {"web/__init__.py": "", "web/io.py": f"raise RuntimeError({error!r})"})
    assert probe(env, "import web.io").status == "failed"


def test_a_variable_that_a_package_sets_when_it_runs_is_not_missing(env):
    files = {"web/__init__.py": "def start():\n    global a, run", "web/__init__.pyi": "config: C"}
    files["web/tools.py"] = "def begin():\n    web.session = 1\n    # web.con = 1"
    env.add("web", "1", files)
    outcome = probe(env, "import web\nweb.run, web.config.x, web.session, web.con")
    assert outcome.facts["faults"] == ["web.con"]


def test_an_error_that_a_package_rewords_is_seen_through(env):
    hiding = (
        "try:\n    import core.moved\nexcept ImportError:\n    raise ImportError('install core')"
    )
    env.add("glue", "1", {"glue/__init__.py": "", "glue/core.py": hiding})
    assert "No module named 'core.moved'" in summary(probe(env, "def f(): import glue.core"))


def test_names_that_clash_only_in_one_process_do_not_fail(env):
    once = "import sys\nassert not hasattr(sys, 'taken')\nsys.taken = 1"
    env.add("two", "1", {"two/__init__.py": "", "two/a.py": once, "two/b.py": once})
    assert probe(env, "import two.a, two.b").status == "passed"


def test_a_crash_of_one_name_hides_no_other(env):
    env.add("two", "1", {"two/__init__.py": "", "two/a.py": "import os; os.abort()"})
    outcome = probe(env, "import two.a\nfrom core import old")
    assert outcome.facts["faults"] == ["two.a", "core.old"]


def test_a_file_that_does_not_parse_is_named(env):
    assert "app/__init__.py were not read" in probe(env, "def").facts["warnings"][0]


@pytest.mark.parametrize("code", [None, "from lazy import *", "import lazy\ngetattr(lazy, name)"])
def test_a_public_name_fails_unless_the_source_shows_that_it_is_unused(env, code):
    outcome = probe(env, code, "lazy")
    assert summary(outcome).startswith(
        "`from lazy import Bad` raised ImportError: cannot import name 'old' from 'core'"
    )
    assert summary(outcome).endswith("[2 names]")
    assert outcome.facts["faults"] == ["lazy.Bad", "lazy.Worse"]


def test_an_unused_public_name_is_one_warning(env):
    outcome = probe(env, "from lazy import Good", "lazy")
    assert outcome.status == "passed"
    [warning] = outcome.facts["warnings"]
    assert "cannot import name 'old'" in warning
    assert "[2 names]" in warning


def test_modules_that_fail_for_one_cause_are_reported_once(env):
    for name in "abc":
        env.add(name, "1", {f"{name}/__init__.py": "from core import old"})
    outcome = probe(env, "from b import thing", *"abc")
    assert outcome.detail.count("Traceback") == 1
    assert "the project imports it at app/__init__.py:1" in outcome.detail


@pytest.mark.parametrize(
    ("requirement", "code", "is_reported"),
    [
        ('core>=2.1; extra == "fast"', "try:\n    import core\nexcept ImportError: pass", True),
        ('core>=2.0; extra == "fast"', "import core", False),
        ('core>=2.1; extra == "dev"', "import core", False),
        ('core>=2.1; extra == "fast"', "", False),
    ],
)
def test_a_floor_under_an_extra_is_a_warning(env, requirement, code, is_reported):
    env.add("user", "1", {"user/__init__.py": code})
    with (env.site_packages / "user-1.dist-info/METADATA").open("a") as metadata:
        metadata.write(f"Requires-Dist: {requirement}\n")
    outcome = probe(env, None, "user")
    assert outcome.status == "passed"
    assert ("asks for `core>=2.1` under its extra `fast`" in outcome.detail) == is_reported
