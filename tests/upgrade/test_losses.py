"""`refresh` and `bisect` count every loss."""

import pytest
from support.native import LINUX_WHEEL, add_native, library, needs_gcc
from support.upgrades import bisect, packages, publish, refresh, still_old

from lockmatrix.model.results import ProbeResult

JUNIT = """
import importlib.metadata, os
is_new = importlib.metadata.version("b") == "2.0"
cases = [f'<testcase classname="t" name="n{n}">{%s}</testcase>' for n in range(30)]
with open(os.environ["LOCKMATRIX_JUNIT"], "w") as file:
    file.write(f"<testsuite>{''.join(cases)}</testsuite>")
raise SystemExit("failure" in str(cases))
"""


def held(report):
    return [(each["packages"], each["probe"]) for each in report["held"]]


@pytest.mark.parametrize("options", [[], ["--no-probes"]])
def test_an_upgrade_that_brings_a_file_clash_is_held(project, index, options):
    for name in ("cv", "cv-headless"):
        index.add(f"{name} 1", files={"cv2/core.py": f"maker = {name!r}"})
    index.add("app 1.0")
    index.add("six 1.0")
    project.configure(cpu="app\ncv\nsix")
    project.lock()
    index.add("app 2.0", "cv-headless")
    index.add("six 2.0")

    report = project.run("refresh", "--format=json", *options, expect=0).json

    assert held(report) == [(["app"], "check: file-clash")]
    assert project.pins("cpu") == {"app": "1.0", "cv": "1", "six": "2.0"}


@needs_gcc
@pytest.mark.parametrize("probe", ["imports", "binaries"])
@pytest.mark.sampled
def test_what_loaded_before_and_is_not_shown_now_is_held(project, index, probe):
    def add_arrow(version):
        code = "import ctypes, glob\n[*map(ctypes.CDLL, glob.glob(__path__[0] + '/lib*'))]"
        name = f"libarrow.so.{version}00"
        add_native(index, f"pyarrow {version}", {"__init__.py": code, name: library(soname=name)})

    add_arrow(17)
    code = "import ctypes, pyarrow\nctypes.CDLL(__path__[0] + '/_C.so')"
    files = {"__init__.py": code, "_C.so": library("libarrow.so.1700")}
    add_native(index, "a 1", files, "pyarrow", tag=LINUX_WHEEL)
    project.configure(cpu="a")
    project.lock()
    project.commit()
    add_arrow(18)

    report = project.run("refresh", f"--probe={probe}", "--format=json", expect=0).json

    assert held(report) == [(["pyarrow"], probe)]
    assert "libarrow.so.1700" in report["held"][0]["detail"]
    project.lock("--upgrade")
    found = project.run("bisect", f"--probe={probe}", "--format=json", expect=1).json
    assert packages(found["culprits"][0]["changes"]) == ["pyarrow"]
    assert found["targets"][0]["status"] == "failed"


def test_a_command_that_already_fails_leaves_the_upgrade_unproved(project, index, locked):
    locked("ab", "True")
    publish(index, "ab")
    report = refresh(project, expect=1)
    assert [each["probe"] for each in report["known"]] == ["smoke"]
    assert (report["unproved"], report["held"], still_old(project)) == (True, [], set())


@pytest.mark.parametrize(
    ("outcome", "status"),
    [('"<failure/>" * (n < 1 + 20 * is_new)', 1), ('"<skipped/>" * (n < 20 * is_new)', 0)],
    ids=["more fail", "some are now skipped"],
)
@pytest.mark.sampled
def test_one_that_writes_junit_is_compared_test_by_test(project, index, locked, outcome, status):
    locked("ab")
    project.write("smoke.py", JUNIT % outcome.replace('"', '"""', 2))
    publish(index, "ab")
    report = refresh(project, expect=status)
    assert (report["unproved"], still_old(project)) == (False, {"b"})


@pytest.mark.parametrize("remainder", [1, 0], ids=["at first", "on the second run"])
@pytest.mark.slow
def test_a_release_that_crashes_on_every_other_run_is_held(project, index, locked, remainder):
    locked("abcd", f'"c 2.0" in has and runs % 2 == {remainder}')
    publish(index, "abcd")
    assert held(refresh(project)) == [(["c"], "smoke")]
    assert still_old(project) == {"c"}


def test_a_failure_that_does_not_recur_holds_every_suspect(project, index, locked):
    locked("ab", "runs == 1")
    publish(index, "ab")
    assert "It did not recur" in project.run("refresh", "--probe=smoke", expect=0).out
    assert still_old(project) == {"a", "b"}


def test_a_probe_that_is_flaky_with_the_old_lock_too_holds_nothing(project, index, locked):
    locked("ab", "runs in (1, 4)")
    publish(index, "ab")
    report = refresh(project)
    assert report["flaky"] == [{"target": "cpu", "probe": "smoke"}]
    assert (report["held"], report["known"], still_old(project)) == ([], [], set())


@pytest.mark.parametrize(("old", "new"), [("web", "web[proxy]"), ("web[proxy]", "web")])
@pytest.mark.sampled
def test_bisect_blames_a_dependency_that_only_came_or_went(project, index, locked, old, new):
    index.add("web 1.0", 'socks; extra == "proxy"', 'idna; extra == "proxy"')
    for name in ("socks", "idna"):
        index.add(f"{name} 1.0")
    locked(["a"], f'("socks 1.0" in has) == {"proxy" in new}')
    project.write("requirements/cpu.in", f"a\n{old}")
    project.lock()
    project.commit()
    project.write("requirements/cpu.in", f"a\n{new}")
    project.lock()

    [culprit] = bisect(project)["culprits"]

    assert packages(culprit["changes"]) == ["socks"]


@pytest.mark.parametrize(
    "code", ["range(1 if is_new else 30)", "range(is_new and os._exit(0) or 30)"]
)
@pytest.mark.sampled
def test_tests_that_vanish_are_a_loss(project, index, locked, code):
    locked("ab")
    project.edit("lockmatrix.toml", '"smoke.py"', '"smoke.py", "$LOCKMATRIX_JUNIT"')
    project.write("smoke.py", (JUNIT % '""').replace("range(30)", code))
    publish(index, "ab")
    assert held(refresh(project)) == [(["b"], "smoke")]


def test_a_run_that_ends_in_a_failure_may_have_stopped_there(project, index, locked):
    locked("ab")
    project.write("smoke.py", JUNIT % '"""<failure/>""" * (n == 29)')
    publish(index, "ab")
    assert refresh(project, expect=1)["unproved"]


@pytest.mark.slow
def test_a_module_that_is_gone_is_a_loss_unless_another_package_has_it(project, index, locked):
    locked("ab")
    index.add("a 2.0", files={"notes.txt": ""})
    index.add("b 2.0", "b-slim", files={"notes.txt": ""})
    index.add("b-slim 2.0", files={"b/__init__.py": ""})
    assert held(project.run("refresh", "--format=json", expect=0).json) == [(["a"], "imports")]


@pytest.mark.parametrize("platform", ["s390x-manylinux_2_28", "macos"])
def test_so_is_the_wheel_of_another_platform(project, index, locked, platform):
    locked("ab", config=f'platform = "{platform}"')
    index.add("a 2.0", tag="sdist")
    index.add("b 2.0")
    assert held(project.run("refresh", "--format=json", expect=0).json) == [(["a"], "binaries")]


def test_a_known_clash_does_not_hide_a_package_that_joins_it(project, index):
    for name in ("cv", "cv-b"):
        index.add(f"{name} 1", files={"cv2/core.py": f"maker = {name!r}"})
    index.add("z 1")
    project.configure(cpu="cv\ncv-b\nz")
    project.lock()
    index.add("z 2", files={"cv2/core.py": ""})
    project.run("refresh", "--no-probes")
    assert project.pins("cpu")["z"] == "1"


@needs_gcc
def test_nor_a_known_link_error_a_wheel_that_cannot_be_read(project, index):
    add_native(index, "broken 1", {"_C.so": library("libcudart.so.12")})
    add_native(index, "ext 1", {"_C.so": library()})
    project.configure(cpu="broken\next")
    project.lock("--resolve-only")
    add_native(index, "ext 2", {"_C.so": library()[:100]})
    assert project.run("refresh", "--format=json", expect=1).json["written"] is False


def result(status, **facts):
    return ProbeResult("it", status, "why", facts=facts)


@pytest.mark.parametrize(
    ("old", "new", "is_worse"),
    [
        (result("passed"), result("skipped"), True),
        (result("skipped"), result("skipped"), False),
        (result("skipped"), result("passed", not_shown={"a": ""}), False),
        (result("passed", imported=["a"]), result("passed", not_shown={"a": ""}), True),
        (result("passed", imported=[]), result("passed", not_shown={"a": ""}), False),
        (result("failed", faults=["a"]), result("passed", not_shown={"a": ""}), False),
        (result("failed", faults=["a"]), result("failed"), True),
        (result("failed"), result("failed", faults=["a"]), False),
        (result("passed", tests_passed=9), result("passed", tests_passed=8), True),
    ],
)
def test_what_is_worse(old, new, is_worse):
    assert new.is_worse_than(old) is is_worse
