"""`fix` moves the fewest pins with which the lock passes, and writes nothing that fails."""

import re
import sys
import tomllib
from datetime import UTC, datetime

import pytest
from support.building import add_sdist, leaving_mark
from support.compiling import uv
from support.extensions import publish_stack
from support.native import needs_gcc
from support.uv_projects import assert_uv_is_content, pyproject
from support.uv_projects import locked as in_uv_lock
from support.workspace import PYTHON

TODAY = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
SMOKE = ("--", "python", "-c")


def add(index, release, code="", *requires, **options):
    files = {f"{release.split()[0]}/__init__.py": code}
    return index.add(release, *requires, files=files, **options)


@pytest.fixture
def web(index):
    """web imports a name that core 3 has removed."""
    add(index, "web 1", "from core import quote", "core")
    for version in ("1", "2.0", "2.1", "3", "4"):
        add(index, f"core {version}", "quote = 1" if version < "3" else "")


def start(project, config="", **inputs):
    project.configure(config, **inputs)
    project.lock()


def fix(project, *arguments, expect=0):
    return project.run("fix", "--format=json", *arguments, expect=expect)


def refused(project, *arguments):
    """The report of a `fix` that fails, and changes no file."""

    def files():
        return {k: v for k, v in project.snapshot().items() if not k.startswith(".lockmatrix")}

    before = files()
    report = fix(project, *arguments, expect=1).json
    assert (files(), report["written"], report["changes"]) == (before, False, [])
    return report


def test_verify_names_fix_which_cures_and_explains_and_refresh_keeps_it(project, index, web):
    index.add_versions("other", "1")
    start(project, cpu="web\nother")
    index.add("other 2")
    assert "hint: `lockmatrix fix`" in project.run("verify", expect=1).out

    run = project.run("fix", expect=0)

    assert project.pins("cpu") == {"core": "2.1", "other": "1", "web": "1"}
    assert "web 1 imports core.quote, which core 3 removed" in run.out
    assert re.findall("cpu: trying (.*)", run.err) == ["core 3", "core 2.1"]
    [rule] = tomllib.loads(run.out[run.out.index("[[rules]]") :].split("\n\n")[0])["rules"]
    assert (rule["when"], rule["require"]) == ("web==1", "core<3")
    assert project.check().codes == []
    assert fix(project).json["summary"] == "Nothing fails, so there is nothing to fix."

    project.run("refresh", expect=0)
    assert project.pins("cpu") == {"core": "2.1", "other": "2", "web": "1"}


@pytest.mark.parametrize("kind", ["pip-tools", "pylock.toml", "uv.lock"])
@pytest.mark.sampled
def test_each_kind_of_lock_is_fixed_with_no_new_build(project, index, web, tmp_path, kind):
    project.write("pyproject.toml", pyproject(["web"]))
    key = 'resolver = "pip-tools"' if kind == "pip-tools" else f'output = "{kind}"'
    config = f'python = "{PYTHON}"\ninputs = ["pyproject.toml"]\n{key}\n[targets.cpu]'
    project.write("lockmatrix.toml", config)
    uv(project, "lock") if kind == "uv.lock" else project.lock()
    mark = leaving_mark(tmp_path / "ran")
    add_sdist(index, "core", mark, version="2.3")
    add(index, "core 2.2", "quote = 1", "source")
    add_sdist(index, "source", mark)

    run = fix(project)

    assert (run.moves, run.json["written"]) == ({("cpu", "core"): ("4", "2.1")}, True)
    assert not (tmp_path / "ran").exists()
    assert project.check().codes == []
    if kind == "uv.lock":
        assert in_uv_lock(project, "core") == ["2.1"]
        assert_uv_is_content(project)


def test_a_dry_run_writes_nothing_and_a_needed_sdist_is_still_built(project, index, web):
    add_sdist(index, "source")
    start(project, cpu="web\nsource")
    run = fix(project, "--dry-run")
    assert (run.moves, run.json["written"]) == ({("cpu", "core"): ("4", "2.1")}, False)
    assert project.pins("cpu")["core"] == "4"


def test_another_release_of_a_needed_sdist_is_not_built(project, index, tmp_path):
    add(index, "web 1", "from core import quote", "core", "source")
    add(index, "core 1", "quote = 1", "source<2")
    add(index, "core 2")
    add_sdist(index, "source", leaving_mark(tmp_path / "ran"), version="1")
    add_sdist(index, "source", version="2")
    start(project, cpu="web")
    assert refused(project)["unsolved"]["reason"] == "no version"
    assert not (tmp_path / "ran").exists()


def test_an_upgrade_is_preferred_unless_it_is_too_young(project, index, web):
    start(project, 'cooldown = "7 days"', cpu="web")
    add(index, "web 3", "", "core", uploaded=TODAY)
    assert fix(project, "--dry-run").moves == {("cpu", "core"): ("4", "2.1")}
    add(index, "web 2", "", "core")
    run = fix(project)
    assert run.moves == {("cpu", "web"): ("1", "2")}
    assert run.json["cures"][0]["requirement"] == "web>=2"


def test_a_young_release_is_not_dragged_in(project, index, web):
    start(project, 'cooldown = "7 days"', cpu="web")
    add(index, "web 2", "", "core", "young")
    index.add("young 1", uploaded=TODAY)
    assert fix(project).moves == {("cpu", "core"): ("4", "2.1")}


@pytest.mark.slow
def test_fewer_pins_count_for_more_than_a_slightly_newer_release(project, index, web):
    index.add_versions("other", "1", "2")
    add(index, "core 2.2", "quote = 1", "other<2")
    start(project, cpu="web\nother")
    assert fix(project).moves == {("cpu", "core"): ("4", "2.1")}


@pytest.mark.slow
def test_two_faults_of_which_one_hides_the_other_are_fixed_in_one_run(project, index, web):
    add(index, "both 1", "from core import quote\nfrom text import wrap", "core", "text")
    add(index, "text 1", "wrap = 1")
    add(index, "text 2")
    start(project, cpu="both")
    assert fix(project).moves == {("cpu", "core"): ("4", "2.1"), ("cpu", "text"): ("2", "1")}


@pytest.mark.slow
def test_unrelated_faults_are_searched_for_one_at_a_time(project, index):
    for name in "ab":
        for version in range(1, 10):
            add(index, f"{name} {version}", "old = 1" if version <= 6 else "")
    start(project, cpu="a\nb")
    project.write("app.py", "from a import old\nfrom b import old")
    run = fix(project)
    assert [cure["reason"] for cure in run.json["cures"]] == [
        "app.py:1 uses a.old, which a 7 removed",
        "app.py:2 uses b.old, which b 7 removed",
    ]
    assert run.err.index("trying a 6\n") < run.err.index("trying b ")


def test_a_patch_release_that_fails_hides_no_later_one(project, index):
    older = (f"1.{minor}" for minor in range(6))
    index.add_versions("a", *older, "1.9.0", "1.9.1", "1.9.2", "1.10", "1.11")
    start(project, cpu="a")
    code = "import a; exit(a.__version__ in ('1.9.1', '1.10', '1.11'))"
    assert fix(project, *SMOKE, code).moves == {("cpu", "a"): ("1.11", "1.9.2")}


@pytest.mark.slow
def test_a_cure_stays_at_its_release_while_another_moves_the_whole_lock(project, index, web):
    index.add_versions("other", *"123456789")
    start(project, cpu="web\nother")
    run = fix(project, *SMOKE, "import other; exit(other.__version__ > '2')")
    assert run.moves == {("cpu", "core"): ("4", "2.1"), ("cpu", "other"): ("9", "2")}


@pytest.mark.slow
def test_the_pin_to_blame_is_not_one_that_drags_it_along(project, index):
    for version in range(1, 9):
        index.add(f"base {version}")
    for version, needs in enumerate(["<2", "<3", "", ">=3", ">=3", ">=3", ">=3", ">=3"], 1):
        index.add(f"client {version}", f"base{needs}")
    start(project, cpu="client")
    run = fix(project, *SMOKE, "import client; exit(client.__version__ > '6')")
    assert run.moves == {("cpu", "client"): ("8", "6")}


def test_a_fault_with_no_cure_is_reported_as_the_old_lock_has_it(project, index, web):
    add(index, "both 1", "from core import quote\nfrom text import wrap", "core", "text")
    index.add("text 1")
    start(project, cpu="both")
    out = project.run("fix", expect=1).out
    assert "| `import both` alone raised ImportError: cannot import name 'quote'" in out
    assert "With core 2.1 it fails in another way: ImportError: cannot import name 'wrap'" in out


def test_a_script_of_another_python_proves_nothing(project, web, tmp_path, monkeypatch):
    (tmp_path / "runner").write_text(f"#!{sys.executable}\n")
    (tmp_path / "runner").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    start(project, cpu="core")
    assert "another Python's packages" in refused(project, "--", "runner")["unsolved"]["detail"]
    fix(project, "--", tmp_path / "runner")


def test_a_cure_that_breaks_another_probe_is_not_taken(project, web):
    check = "import importlib.metadata as m; assert m.version('core') != '2.1'"
    start(project, f'[commands]\nunit = ["python", "-c", "{check}"]', cpu="web")
    assert fix(project, "--probe=imports").moves == {("cpu", "core"): ("4", "2.0")}


@pytest.mark.slow
def test_a_probe_that_was_not_asked_for_may_go_on_failing(project, web):
    start(project, '[commands]\nunit = ["python", "-c", "exit(1)"]', cpu="web")
    report = refused(project)
    assert (report["unsolved"]["probe"], report["cures"][0]["version"]) == ("unit", "2.1")
    assert report["search_runs"] <= 7
    [known] = fix(project, "--probe=imports").json["known"]
    assert (known["probe"], project.pins("cpu")["core"]) == ("unit", "2.1")


def test_a_failure_that_comes_with_a_new_input_is_no_old_one(project, index, web):
    index.add("other 1")
    config = '[commands]\nunit = ["python", "-c", "pass"]'
    start(project, config, cpu="other")
    project.configure(config, cpu="other\nweb")
    assert fix(project, "--probe=unit").json["known"] == []
    assert project.pins("cpu")["core"] == "2.1"


def test_what_the_machine_cannot_show_does_not_keep_a_fault_from_being_cured(project, index, web):
    add(index, "video 1", "raise ImportError('libGL.so.1: cannot open shared object file')")
    start(project, cpu="web\nvideo")
    assert fix(project, expect=3).moves == {("cpu", "core"): ("4", "2.1")}
    assert fix(project, expect=3).json["summary"].startswith("Nothing that ran has failed")


def test_a_command_that_no_target_can_run_is_no_pass(project, web):
    start(project, 'platform = "riscv64-unknown-linux"', cpu="web")
    assert "no target ran `smoke`" in project.run("fix", *SMOKE, "exit(1)", expect=3).out


@pytest.mark.parametrize("newest", ["load = 1", ""])
def test_a_release_that_cures_one_import_and_hides_another_is_no_cure(project, index, newest):
    index.add("core 1", files={"core/__init__.py": "a = 1", "core/io.py": "import undeclared"})
    index.add("core 2", files={"core/__init__.py": "", "core/io.py": newest})
    start(project, cpu="core")
    project.write("app.py", "def main():\n  from core import a\n  from core.io import load")
    assert refused(project)["unsolved"]["reason"] == "no version"


def test_refresh_holds_a_release_with_which_an_import_is_no_longer_shown(project, index):
    index.add("core 1", files={"core/__init__.py": "", "core/io.py": "load = 1"})
    start(project, cpu="core")
    project.write("app.py", "def main():\n  from core.io import load")
    index.add("core 2", files={"core/__init__.py": "", "core/io.py": "import undeclared"})
    assert "core.io.load was shown before" in project.run("refresh", expect=0).out
    assert project.pins("cpu") == {"core": "1"}


def test_a_release_that_only_hides_the_fault_is_no_cure(project, index):
    add(index, "web 1", "from core import quote", "core")
    add(index, "core 1", "raise ImportError('libGL.so.1: cannot open shared object file')")
    add(index, "core 2")
    start(project, cpu="web")
    assert refused(project)["unsolved"]["reason"] == "no version"


def test_dropping_a_package_that_the_project_imports_is_no_cure(project, index):
    index.add("web 1")
    index.add("web 2", "core")
    index.add("core 1")
    start(project, cpu="web")
    project.write("app.py", "from core import quote")
    assert refused(project)["unsolved"]["detail"].startswith("app.py:1: ")


def test_nor_is_dropping_one_that_shared_the_fault_with_another(project, index):
    add(index, "web 1", "from core import quote", "core", "helper")
    add(index, "helper 1", "from core import quote")
    add(index, "core 1", "quote = 1")
    add(index, "core 2")
    start(project, cpu="web")
    add(index, "web 2", "", "core")
    project.write("app.py", "import web, helper")
    assert fix(project).moves == {("cpu", "core"): ("2", "1")}


def test_the_warnings_of_the_new_lock_are_shown(project, index, web):
    add(index, "core 5", "fresh = 1")
    start(project, cpu="web")
    project.write("app.py", "import web")
    project.write("scripts/run.py", "from core import fresh")
    assert "cpu: warning: scripts/run.py:1: " in project.run("fix", expect=0).out


@pytest.mark.slow
def test_a_long_history_takes_few_runs(project, index):
    add(index, "web 1", "from core import quote", "core", uploaded="2020-02-10T00:00:00Z")
    for minor in range(100):
        uploaded = f"{2020 + minor // 10}-{1 + minor % 10:02}-01T00:00:00Z"
        add(index, f"core 1.{minor}", "quote = 1" if minor < 37 else "", uploaded=uploaded)
    start(project, cpu="web")
    run = fix(project)
    assert run.moves == {("cpu", "core"): ("1.99", "1.36")}
    assert run.err.count("cpu: imports ") <= 12


@pytest.mark.slow
def test_a_command_that_names_no_package_is_cured_by_the_date(project, index):
    index.add("web 1", "a", "b", "c", uploaded="2021-01-01T00:00:00Z")
    for name in "abc":
        for year in range(2020, 2029):
            index.add(f"{name} {year}", uploaded=f"{year - 2}-06-01T00:00:00Z")
    start(project, cpu="web")
    words = (*SMOKE, "import b; exit(b.__version__ > '2024')")

    run = fix(project, *words)

    assert run.moves == {("cpu", "b"): ("2028", "2024")}
    assert "trying everything as on 2021-01-01" in run.err
    assert tomllib.loads(run.json["commands"]) == {"commands": {"smoke": list(words[1:])}}


def test_a_reason_names_a_missing_file_without_its_folder(project, index):
    add(index, "core 1")
    add(index, "core 2", "open(__path__[0] + '/data.txt')")
    start(project, cpu="core")
    assert fix(project).json["cures"][0]["reason"].endswith("directory: 'data.txt'")


def test_status_125_passes_over_a_release(project, index):
    index.add_versions("a", "1", "2", "3")
    start(project, cpu="a")
    code = "import a; exit({'3': 1, '2': 125}.get(a.__version__, 0))"
    [cure] = fix(project, *SMOKE, code).json["cures"]
    assert (cure["version"], cure["first_failing"]) == ("1", None)


@pytest.mark.parametrize(
    ("config", "lines", "place"),
    [
        ("", "web\ncore==4", "requirements/cpu.in:2 asks for `core==4`"),
        ('[[rules]]\nrequire = "core>=3"\nreason = "speed"', "web", "lockmatrix.toml:"),
    ],
)
@pytest.mark.sampled
def test_a_line_in_the_way_is_named_with_a_version_that_passes(project, web, config, lines, place):
    start(project, config, cpu=lines)
    report = refused(project)
    [obstacle] = report["in_the_way"]
    assert obstacle.startswith(place)
    assert obstacle.endswith("allow `core==2.1`")
    assert [each["status"] for each in report["targets"]] == ["passed"]


@pytest.mark.slow
def test_a_module_that_no_pin_has_any_more_is_traced_to_its_package(project, index):
    add(index, "old 1", "import pkg_resources")
    index.add("setuptools 81", files={"pkg_resources/__init__.py": ""})
    index.add("setuptools 82")
    start(project, cpu="old")
    assert refused(project)["in_the_way"] == [
        "nothing asks for setuptools; add `setuptools<82` to requirements/cpu.in"
    ]
    start(project, cpu="old\nsetuptools")
    assert fix(project).moves == {("cpu", "setuptools"): ("82", "81")}


def test_a_lock_of_another_tool_is_left_to_it(project, web):
    start(project, cpu="web")
    project.configure('resolver = "none"', cpu="web")
    project.write("requirements/cpu.txt", "core==4\nweb==1\n")
    assert refused(project)["in_the_way"] == [
        "another tool writes requirements/cpu.txt; have it take `core==2.1`"
    ]


@pytest.mark.slow
def test_only_the_target_that_fails_moves_unless_versions_must_agree(project, web):
    start(project, 'accelerator = "cpu"', a="web", b="core")
    assert fix(project, "--dry-run").moves == {("a", "core"): ("4", "2.1")}

    start(project, 'accelerator = "cpu"\nsame-version = ["core"]', a="web", b="core")
    report = refused(project, "-t", "a")
    assert (report["cures"][0]["version"], report["findings"][0]["code"]) == ("2.1", "conflict")
    assert fix(project).moves == {(name, "core"): ("4", "2.1") for name in "ab"}


@pytest.mark.slow
def test_a_base_makes_room_for_its_layer(project, web):
    start(project, 'accelerator = "cpu"', base="core", top="-c base.txt\nweb")
    assert fix(project).moves == {(name, "core"): ("4", "2.1") for name in ("base", "top")}


OVERLAY = '[targets.base]\n[targets.top]\nno-deps = true\nruntime = ["requirements/base.txt"]'


@pytest.mark.parametrize(("config", "top"), [("", "-c base.txt\nweb"), (OVERLAY, "web")])
@pytest.mark.slow
def test_a_base_that_is_in_the_way_is_named_and_a_rule_keeps_its_cure(project, web, config, top):
    config = f'accelerator = "cpu"\n{config}'
    start(project, config, base="core==4", top=top)
    assert refused(project)["in_the_way"] == [
        "requirements/base.in:1 asks for `core==4`; change it to allow `core==2.1`"
    ]
    start(project, config, base="core", top=top)
    assert refused(project, "-t", "top")["in_the_way"] == [
        "the lock of `base` has to move too; add `-t base`"
    ]
    project.write("lockmatrix.toml", project.read("lockmatrix.toml") + fix(project).json["rules"])
    project.lock("--upgrade")
    assert project.pins("base")["core"] == "2.1"


@pytest.mark.parametrize(
    ("words", "reason", "most_runs"),
    [
        (("--", "no-such-program"), "machine", 0),
        (("--", "python", "no_such_script.py"), "machine", 0),
        ((*SMOKE, "import ctypes; ctypes.CDLL('libnothing.so.1')"), "machine", 0),
        ((*SMOKE, "import a; open('nothing')"), "project", 0),
        ((*SMOKE, "import a; 1 / 0"), "no version", 6),
        ((*SMOKE, "exit(1)"), "no version", 3),
        (("--budget=1", *SMOKE, "import a; exit(a.__version__ > '1')"), "budget", 1),
    ],
)
@pytest.mark.sampled
def test_it_says_early_that_no_version_helps(project, index, words, reason, most_runs):
    for name in "ab":
        index.add_versions(name, *"123456789")
    start(project, cpu="a\nb")
    report = refused(project, *words)
    assert report["unsolved"]["reason"] == reason
    assert report["search_runs"] <= most_runs


def test_a_failure_that_does_not_recur_moves_nothing(project, index, tmp_path):
    index.add_versions("a", "1", "2")
    start(project, cpu="a")
    once = f"import os; p = {str(tmp_path / 'x')!r}; os.path.exists(p) or exit(os.mkdir(p) or 1)"
    assert refused(project, *SMOKE, once)["unsolved"]["reason"] == "flaky"


def test_a_finding_is_cured_although_lock_would_not_write_it(project, index):
    index.add("tilelang 0.1.11", "apache-tvm-ffi")
    for version in ("0.1.10", "0.1.11", "0.1.12"):
        index.add(f"apache-tvm-ffi {version}", files={"tvm_ffi/__init__.py": ""})
    add_sdist(index, "source", version="1.0.post1")  # which is first installed with the cure
    project.configure(cpu="tilelang\nsource")
    assert "hint: `lockmatrix fix`" in project.refused().err
    fix(project)
    assert project.pins("cpu")["apache-tvm-ffi"] == "0.1.11"


def test_inputs_that_do_not_resolve_are_reported(project, web):
    project.configure(cpu="web\ncore>9")
    assert [each["code"] for each in refused(project)["findings"]] == ["conflict"]


@needs_gcc
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux wheels are read")
def test_an_extension_moves_to_the_release_of_its_torch(project, index, vendor, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    publish_stack(index)
    project.configure('stand-in = "real"', cuda="torch==2.8.0\ntorchcodec")
    project.lock("--resolve-only")
    assert fix(project).moves == {("cuda", "torchcodec"): ("1.0", "0.7")}
