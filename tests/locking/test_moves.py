"""What `lock` moves, and what it says about it."""

import pytest

SAME = 'same-version = ["xgrammar", "apache-tvm-ffi"]\n'


def test_a_bump_moves_only_what_it_forces(project, index, resolver):
    index.add_versions("apache-tvm-ffi", "0.1.9", "0.1.11", "0.1.16")
    index.add_versions("six", "1", "2")
    index.add("xgrammar 0.2.3", "apache-tvm-ffi>=0.1.9", "six")
    index.add("xgrammar 0.2.7", "apache-tvm-ffi>=0.1.10", "six")
    project.configure(resolver + SAME, cpu="-r common.in", cuda="-r common.in")
    project.write("requirements/common.in", "xgrammar==0.2.7")
    project.seed("requirements/cpu.txt", "xgrammar==0.2.3\napache-tvm-ffi==0.1.9\nsix==1")
    project.seed("requirements/cuda.txt", "xgrammar==0.2.3\napache-tvm-ffi==0.1.11\nsix==1")

    run = project.plan()

    assert run.moves == {
        ("cpu", "xgrammar"): ("0.2.3", "0.2.7"),
        ("cuda", "xgrammar"): ("0.2.3", "0.2.7"),
        ("cpu", "apache-tvm-ffi"): ("0.1.9", "0.1.11"),
    }
    assert "xgrammar 0.2.7 needs apache-tvm-ffi>=0.1.10" in run.out


def test_the_table_says_what_moved_where_and_why(project, index):
    index.add_versions("six", "1", "2")
    index.add_versions("tiny", "1", "2")
    index.add("app 1", "tiny")
    index.add("app 2", "tiny<2", "six")
    project.configure(cpu="-r common.in", cuda="-r common.in")
    project.write("requirements/common.in", "app==1")
    project.lock()
    project.write("requirements/common.in", "# the application\napp==2")

    rows = [" ".join(line.split()) for line in project.lock().out.splitlines()]

    assert [row for row in rows if "cpu, cuda" in row] == [
        "tiny downgraded 2 1 cpu, cuda app 2 needs tiny<2",
        "app upgraded 1 2 cpu, cuda requirements/common.in:2 asks for app==2",
        "six added - 2 cpu, cuda needed by app",
    ]


def test_pins_stay_when_newer_releases_appear(project, index, resolver):
    index.add_versions("six", "1")
    index.add_versions("tiny", "1")
    project.configure(resolver, cpu="six")
    project.lock()
    index.add("six 2")
    project.write("requirements/cpu.in", "six\ntiny")

    assert project.plan().moves == {("cpu", "tiny"): (None, "1")}


def test_a_package_that_nothing_needs_leaves(project, index):
    index.add("app 1", "tiny")
    index.add("tiny 1")
    index.add("six 1")
    project.configure(cpu="app\nsix")
    project.lock()
    project.write("requirements/cpu.in", "six")

    run = project.plan()

    assert run.moves == {("cpu", "app"): ("1", None), ("cpu", "tiny"): ("1", None)}
    assert run.reasons["cpu", "tiny"] == "nothing needs it any more"


def test_a_new_package_comes_at_a_release_that_moves_no_pin(project, index):
    index.add_versions("six", "1", "2")
    index.add("app 1", "six")
    index.add("app 2", "six>=2")
    project.configure(cpu="app\nsix")
    project.seed("requirements/cpu.txt", "six==1")

    assert project.plan().moves == {("cpu", "app"): (None, "1")}


@pytest.mark.parametrize(("releases", "expected"), [(10, ("1", "2")), (30, ("30", "1"))])
def test_a_downgrade_moves_its_dependencies_rather_than_fall_far(
    project, index, releases, expected
):
    index.add_versions("hub", "1", "2")
    index.add_versions("tokens", "1", "2")
    index.add("models 1", "hub", "tokens")
    for version in range(2, releases + 1):
        index.add(f"models {version}", "hub<2", "tokens<2")
    index.add("models 40", "hub>=2", "tokens>=2")
    project.configure(cpu="models")
    project.lock()

    project.lock("-P", "hub==1")

    assert (project.pins("cpu")["models"], project.pins("cpu")["tokens"]) == expected


def test_a_new_pin_takes_a_siblings_version(project, index, resolver):
    index.add_versions("six", "1", "2", "3")
    project.configure(resolver, cpu="six", cuda="six")
    project.seed("requirements/cuda.txt", "six==2")

    project.lock()

    assert project.pins("cpu") == project.pins("cuda") == {"six": "2"}


def test_a_forced_pin_takes_the_siblings_version_that_fits(project, index):
    index.add_versions("six", "1", "2", "3", "4", "5")
    project.configure(cpu="six>=2,!=4", cuda="six", rocm="six", xpu="six")
    for target, version in {"cpu": 1, "cuda": 4, "rocm": 3, "xpu": 1}.items():
        project.seed(f"requirements/{target}.txt", f"six=={version}")

    assert project.plan().moves == {("cpu", "six"): ("1", "3")}


def test_a_forced_pin_stays_near_when_no_siblings_version_fits(project, index):
    index.add_versions("six", "1", "2", "3")
    project.configure(cpu="six>=2", cuda="six")
    project.seed("requirements/cpu.txt", "six==1")
    project.seed("requirements/cuda.txt", "six==1")

    assert project.plan().moves == {("cpu", "six"): ("1", "2")}


def test_a_siblings_version_brings_the_siblings_dependencies(project, index):
    index.add_versions("tiny", "1", "2")
    index.add("app 1", "tiny")
    index.add("app 2")
    project.configure(cpu="app", cuda="app")
    project.seed("requirements/cuda.txt", "app==1\ntiny==1")

    project.lock("-t", "cpu")

    assert project.pins("cpu") == {"app": "1", "tiny": "1"}


def test_first_locks_meet_at_a_version_that_fits_both(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six", cuda="six<2")

    project.lock()

    assert project.pins("cpu") == project.pins("cuda") == {"six": "1"}


def test_existing_pins_may_differ_between_targets(project, index):
    index.add_versions("six", "1", "2", "3")
    project.configure(cpu="six", cuda="six")
    project.seed("requirements/cpu.txt", "six==1")
    project.seed("requirements/cuda.txt", "six==2")

    assert project.plan().moves == {}


@pytest.fixture
def outdated(project, index):
    """Two targets locked at the first releases, with two more of each published since."""
    index.add("six 1")
    index.add("tiny 1")
    project.configure(cpu="six\ntiny", cuda="six\ntiny")
    project.lock()
    index.add_versions("six", "2", "3")
    index.add_versions("tiny", "2", "3")
    return project


@pytest.mark.parametrize(("wish", "version"), [("six", "3"), ("Six==2", "2"), ("six<3", "2")])
def test_one_package_is_upgraded_on_request_and_stays_there(outdated, wish, version):
    run = outdated.plan("-P", wish)

    assert run.moves == {("cpu", "six"): ("1", version), ("cuda", "six"): ("1", version)}
    assert run.reasons["cpu", "six"] == "asked for with -P"
    assert outdated.plan().json["files"] == []


def test_an_upgrade_is_not_undone_to_follow_a_sibling(outdated, index):
    index.add("six 4", "tiny>=2")

    run = outdated.plan("-P", "six", "-t", "cpu")

    assert run.moves == {("cpu", "six"): ("1", "4"), ("cpu", "tiny"): ("1", "2")}
    assert run.reasons["cpu", "tiny"] == "six 4 needs tiny>=2"


def test_an_upgrade_moves_the_pins_in_its_way(outdated, index):
    index.add("tiny 4", "six>=2")

    outdated.lock("-P", "tiny")

    assert outdated.pins("cpu") == outdated.pins("cuda") == {"tiny": "4", "six": "2"}


def test_an_upgrade_cannot_overrule_an_input(outdated):
    outdated.write("requirements/cpu.in", "six<2\ntiny")

    run = outdated.refused("-P", "six==3")

    assert "requirements/cpu.in:1" in run.out
    assert "-P" in run.out


def test_an_upgrade_to_a_release_that_does_not_exist_is_refused(outdated):
    assert "six==9" in outdated.refused("-P", "six==9").out


def test_a_misspelt_upgrade_is_bad_usage(outdated):
    assert "perhaps you meant `tiny`" in outdated.refused("-P", "tinny", status=2).err


def test_everything_is_upgraded_on_request(outdated):
    assert outdated.plan("--upgrade").moves == {
        (target, name): ("1", "3") for target in ("cpu", "cuda") for name in ("six", "tiny")
    }


def test_only_the_chosen_target_is_written(outdated):
    cuda = outdated.read("requirements/cuda.txt")

    outdated.lock("--upgrade", "-t", "cpu")

    assert outdated.pins("cpu") == {"six": "3", "tiny": "3"}
    assert outdated.read("requirements/cuda.txt") == cuda


def test_a_dry_run_reports_the_plan_and_writes_nothing(outdated):
    before = outdated.snapshot()

    text, plan = outdated.lock("--dry-run", "-P", "six"), outdated.plan("--dry-run", "-P", "six")

    assert outdated.snapshot() == before
    assert "Would write requirements/cpu.txt, requirements/cuda.txt" in text.out
    assert plan.json["written"] is False
    assert outdated.plan("-P", "six").json == {**plan.json, "written": True}


def test_alignment_removes_the_differences_that_nothing_forces(project, index):
    for name in ("free", "capped", "split"):
        index.add_versions(name, "1", "2", "3")
    project.configure(cpu="free\ncapped<2\nsplit==1", cuda="free\ncapped\nsplit==2")
    project.seed("requirements/cpu.txt", "free==1\ncapped==1\nsplit==1")
    project.seed("requirements/cuda.txt", "free==2\ncapped==2\nsplit==2")

    run = project.plan("--align")

    assert run.moves == {("cpu", "free"): ("1", "2"), ("cuda", "capped"): ("2", "1")}
    assert set(run.reasons.values()) == {"aligned with another target"}
    (left,) = run.findings("drift")
    assert left["package"] == "split"
    assert "requirements/cpu.in:3" in left["message"]
    assert project.plan("--align").json["files"] == []
    assert project.plan().json["files"] == []


def test_a_second_run_changes_no_byte_even_with_an_empty_cache(
    project, index, resolver, monkeypatch, tmp_path
):
    index.add("app 1", "six", 'tiny; extra == "more"')
    index.add("six 1")
    index.add("tiny 1", "six")
    project.configure(resolver, cpu="app[more]\nsix")
    project.lock()
    first = project.snapshot()
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))

    assert "Nothing to change" in project.lock().out
    assert project.snapshot() == first
    assert project.pins("cpu") == {"app": "1", "six": "1", "tiny": "1"}


def test_an_idle_lock_asks_no_index_and_touches_no_file(outdated, index):
    lock = outdated.root / "requirements/cpu.txt"
    written = lock.stat().st_mtime_ns
    index.requests.clear()

    outdated.lock()

    assert index.requests == []
    assert lock.stat().st_mtime_ns == written


def test_an_idle_lock_of_differing_targets_asks_no_index(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six==1", cuda="six==2")
    project.lock()
    index.requests.clear()

    project.lock()

    assert index.requests == []


@pytest.mark.parametrize("line", ["six==3", "six>2"])
def test_a_pin_that_moves_sees_releases_newer_than_the_cache(outdated, line):
    outdated.write("requirements/cuda.in", f"{line}\ntiny")

    assert outdated.plan().moves == {("cuda", "six"): ("1", "3")}


def test_an_upgrade_sees_dependencies_newer_than_the_cache_on_every_target(project, index):
    index.add("app 1", 'linux-only; sys_platform == "linux"', 'mac-only; sys_platform == "darwin"')
    index.add("linux-only 1")
    index.add("mac-only 1")
    mac = '[targets.mac]\naccelerator = "cpu"\nplatform = "aarch64-apple-darwin"'
    project.configure(mac, cpu="app", mac="app")
    project.lock()
    index.add("linux-only 2")
    index.add("mac-only 2")
    index.add(
        "app 2", 'linux-only>=2; sys_platform == "linux"', 'mac-only>=2; sys_platform == "darwin"'
    )

    project.lock("-P", "app")

    assert project.pins("cpu") == {"app": "2", "linux-only": "2"}
    assert project.pins("mac") == {"app": "2", "mac-only": "2"}


def test_a_pin_that_left_the_index_never_moves_silently(outdated, index):
    index.remove("six 1")
    outdated.forget_pages()

    run = outdated.plan()

    assert run.moves == {("cpu", "six"): ("1", "2"), ("cuda", "six"): ("1", "2")}
    assert set(run.reasons.values()) == {"1 is no longer on the index"}


def test_a_yanked_pin_never_moves_silently(project, index, resolver):
    index.add_versions("six", "1", "2")
    index.yank("six 1")
    project.configure(resolver, cpu="six")
    project.seed("requirements/cpu.txt", "six==1")

    run = project.plan()

    if project.pins("cpu") == {"six": "1"}:
        assert run.codes == ["yanked"]
    else:
        assert run.reasons == {("cpu", "six"): "1 has been yanked"}


def test_an_upgrade_that_cannot_move_says_where_to_look(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six<2")
    project.lock()
    assert "`six` did not move; `lockmatrix why six`" in project.lock("-P", "six").err


def test_a_pin_that_must_move_is_looked_up_anew_before_the_one_full_run(project, index):
    index.add_versions("a", "1", "3")
    index.add("b 1")
    project.configure(cpu="a==1\nb", cuda="a==1\nb")
    project.lock()
    index.add("a 2")
    project.configure(cpu="a==2\nb", cuda="a==2\nb")

    runs = [line for line in project.lock("-v").err.splitlines() if " requirements.in " in line]

    assert ["--refresh-package=a" in run for run in runs] == [True, False, False]
    assert project.pins("cpu") == project.pins("cuda") == {"a": "2", "b": "1"}


def test_a_page_is_not_taken_for_fresh_because_a_target_that_excludes_it_went_first(project, index):
    index.add("x 1")
    index.add("y 1")
    project.write("requirements/c.in", "x>=1")
    config = 'accelerator = "cpu"\n[targets.base]\nexclude = ["x"]'
    project.configure(config, base="-c c.in\ny", top="-c c.in\n-c base.txt\nx")
    project.lock()
    project.edit("requirements/top.in", "\nx", "\nx\ny")
    project.lock()
    index.add("x 2")
    project.write("requirements/c.in", "x>=2")
    assert project.plan().moves == {("top", "x"): ("1", "2")}
