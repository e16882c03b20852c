"""`same-version`, rules, `absent` and `require-wheels`: what steers a plan, and what stops it."""

import pytest

SAME = 'same-version = ["xgrammar", "apache-tvm-ffi"]\n'
S390X = '[targets.s390x]\naccelerator = "cpu"\nplatform = "s390x-manylinux_2_28"\n'
FLOOR = '[[rules]]\nrequire = "xgrammar>=2"\ntargets = ["rocm"]\nreason = "too many threads"\n'
CLASH = '[[rules]]\nwhen = "tilelang==2"\nrequire = "apache-tvm-ffi<3"\nreason = "it aborts"\n'


@pytest.fixture(autouse=True)
def releases(index):
    for name in ("xgrammar", "apache-tvm-ffi"):
        index.add_versions(name, "1", "2", "3")


def test_one_targets_cap_steers_the_others(project, resolver):
    project.configure(resolver + SAME, cpu="xgrammar", cuda="xgrammar<3")
    project.seed("requirements/cpu.txt", "xgrammar==3")

    run = project.plan()

    assert project.pins("cpu") == project.pins("cuda") == {"xgrammar": "2"}
    assert "same-version" in run.reasons["cpu", "xgrammar"]


def test_targets_meet_at_a_version_that_none_of_them_picked(project):
    project.configure(SAME, cpu="xgrammar!=2", cuda="xgrammar!=3")

    project.lock()

    assert project.pins("cpu") == project.pins("cuda") == {"xgrammar": "1"}


def test_targets_meet_above_all_their_old_pins(project):
    project.configure(SAME, cpu="xgrammar!=2", cuda="xgrammar!=1")
    project.seed("requirements/cpu.txt", "xgrammar==1")
    project.seed("requirements/cuda.txt", "xgrammar==2")

    project.lock()

    assert project.pins("cpu") == project.pins("cuda") == {"xgrammar": "3"}


def test_the_version_that_most_targets_have_wins(project):
    project.configure(SAME, cpu="xgrammar", cuda="xgrammar", rocm="xgrammar")
    for target, version in {"cpu": 1, "cuda": 1, "rocm": 2}.items():
        project.seed(f"requirements/{target}.txt", f"xgrammar=={version}")

    assert project.plan().moves == {("rocm", "xgrammar"): ("2", "1")}


def test_coupled_packages_are_steered_together(project, index):
    index.add("xgrammar 4", "apache-tvm-ffi>=3")
    project.configure(SAME, cpu="xgrammar\napache-tvm-ffi", cuda="xgrammar\napache-tvm-ffi<3")

    project.lock()

    assert project.pins("cpu") == project.pins("cuda") == {"xgrammar": "3", "apache-tvm-ffi": "2"}


def test_a_target_without_a_wheel_of_the_newest_holds_all_back(project, index):
    index.add("xgrammar 4", tag="py3-none-manylinux_2_28_x86_64")
    project.configure(SAME + S390X, cpu="xgrammar", s390x="xgrammar")

    project.lock()

    assert project.pins("cpu") == project.pins("s390x") == {"xgrammar": "3"}


@pytest.mark.parametrize("wish", ["--upgrade", "-Pxgrammar"])
def test_an_upgrade_goes_as_far_as_every_target_can(project, wish):
    project.configure(SAME, cpu="xgrammar", cuda="xgrammar<3")
    project.seed("requirements/cpu.txt", "xgrammar==1")
    project.seed("requirements/cuda.txt", "xgrammar==1")

    project.lock(wish)

    assert project.pins("cpu") == project.pins("cuda") == {"xgrammar": "2"}


def test_a_target_need_not_have_a_shared_package(project):
    project.configure(SAME, cpu="xgrammar", cuda="apache-tvm-ffi")

    project.lock()

    assert project.pins("cuda") == {"apache-tvm-ffi": "3"}


def test_targets_that_cannot_agree_name_the_lines(project, index):
    index.add("tilelang 1", "apache-tvm-ffi<2")
    project.configure(SAME, cpu="apache-tvm-ffi>=2", rocm="xgrammar\ntilelang==1")

    (finding,) = project.refused("--format", "json").findings("version-skew")

    assert finding["package"] == "apache-tvm-ffi"
    for evidence in ("requirements/cpu.in:1", "requirements/rocm.in:2", "apache-tvm-ffi<2"):
        assert evidence in finding["message"]


def test_a_chosen_target_is_held_to_the_others(project):
    project.configure(SAME, cpu="xgrammar", cuda="xgrammar")
    project.write("requirements/cuda.txt", "xgrammar==2")

    project.lock("-t", "cpu", "--upgrade")

    assert project.pins("cpu") == {"xgrammar": "2"}
    assert project.read("requirements/cuda.txt") == "xgrammar==2"


def test_a_chosen_target_cannot_leave_the_others_behind(project):
    project.configure(SAME, cpu="xgrammar==3", cuda="xgrammar")
    project.seed("requirements/cuda.txt", "xgrammar==2")

    run = project.refused("-t", "cpu")

    for evidence in ("requirements/cpu.in:1", "requirements/cuda.txt:2", "leave out `-t`"):
        assert evidence in run.out


def test_a_chosen_target_is_locked_while_another_does_not_resolve(project):
    project.configure(SAME, cpu="xgrammar", cuda="xgrammar==1\nxgrammar==2")

    project.lock("-t", "cpu")

    assert project.pins("cpu") == {"xgrammar": "3"}


def test_a_new_rule_moves_the_targets_that_it_covers(project, resolver):
    project.configure(resolver + FLOOR, cpu="xgrammar", rocm="xgrammar")
    project.seed("requirements/cpu.txt", "xgrammar==1")
    project.seed("requirements/rocm.txt", "xgrammar==1")

    run = project.plan()

    assert run.moves == {("rocm", "xgrammar"): ("1", "2")}
    assert "too many threads" in run.reasons["rocm", "xgrammar"]


def test_a_rule_on_one_target_moves_a_shared_package_on_all(project):
    project.configure(SAME, cpu="xgrammar", rocm="xgrammar")
    project.lock()
    project.lock("-P", "xgrammar==1")
    project.configure(SAME + FLOOR, cpu="xgrammar", rocm="xgrammar")

    assert project.plan().moves == {(t, "xgrammar"): ("1", "2") for t in ("cpu", "rocm")}


def test_a_rule_adds_no_package(project):
    project.configure(FLOOR, rocm="apache-tvm-ffi")

    project.lock()

    assert project.pins("rocm") == {"apache-tvm-ffi": "3"}


def test_an_input_against_a_rule_names_both(project):
    project.configure(FLOOR, cpu="xgrammar", rocm="xgrammar==1")

    run = project.refused()

    for evidence in ("`rocm`", "requirements/rocm.in:1", "lockmatrix.toml:3", "too many threads"):
        assert evidence in run.out


def test_an_override_does_not_escape_a_rule(project):
    project.configure('overrides = ["overrides.txt"]\n' + FLOOR, rocm="xgrammar")
    project.write("overrides.txt", "xgrammar==1")

    assert "too many threads" in project.refused().out


def test_a_conditional_rule_binds_only_where_its_condition_holds(project, index):
    index.add_versions("tilelang", "1", "2")
    project.configure(CLASH, cpu="tilelang==1\napache-tvm-ffi", rocm="tilelang==2\napache-tvm-ffi")
    project.seed("requirements/cpu.txt", "apache-tvm-ffi==3")
    project.seed("requirements/rocm.txt", "apache-tvm-ffi==3")

    run = project.plan()

    assert project.pins("cpu")["apache-tvm-ffi"] == "3"
    assert project.pins("rocm")["apache-tvm-ffi"] == "2"
    assert "it aborts" in run.reasons["rocm", "apache-tvm-ffi"]


def test_a_conditional_rule_can_be_met_by_leaving_its_condition(project, index):
    index.add_versions("tilelang", "1", "2")
    project.configure(CLASH, rocm="tilelang\napache-tvm-ffi==3")

    project.lock()

    assert project.pins("rocm") == {"tilelang": "1", "apache-tvm-ffi": "3"}


def test_a_conditional_rule_spares_an_existing_pin_where_it_can(project, index):
    index.add_versions("tilelang", "1", "2")
    project.configure(CLASH, rocm="tilelang\napache-tvm-ffi")
    project.seed("requirements/rocm.txt", "apache-tvm-ffi==3")

    assert project.plan().moves == {("rocm", "tilelang"): (None, "1")}


def test_a_conditional_rule_with_no_way_out_names_every_line(project, index):
    index.add_versions("tilelang", "1", "2")
    project.configure(CLASH, rocm="tilelang==2\napache-tvm-ffi==3")

    run = project.refused()

    for evidence in ("it aborts", "requirements/rocm.in:2", "requirements/rocm.in:1"):
        assert evidence in run.out


def test_a_marker_may_drop_a_package_only_where_it_is_declared_absent(project):
    inputs = dict.fromkeys(("cpu", "s390x"), 'xgrammar; platform_machine != "s390x"')
    project.configure(S390X, **inputs)

    (finding,) = project.refused("--format", "json").findings("dropped-package")
    assert (finding["target"], finding["file"]) == ("s390x", "requirements/s390x.in")

    project.configure(S390X + 'absent = { xgrammar = "no wheel" }', **inputs)
    project.lock()
    assert (project.pins("cpu"), project.pins("s390x")) == ({"xgrammar": "3"}, {})


def test_a_package_declared_absent_may_not_arrive(project, index):
    index.add("engine 1", "xgrammar")
    project.configure(S390X + 'absent = { xgrammar = "no wheel" }', cpu="engine", s390x="engine")

    assert "engine -> xgrammar" in project.refused().out


@pytest.fixture
def too_new_a_wheel(index):
    index.add("xgrammar 4", tag="py3-none-manylinux_2_39_x86_64")
    index.add("xgrammar 4", tag="sdist")


@pytest.mark.usefixtures("too_new_a_wheel")
def test_a_wheel_for_a_newer_glibc_is_a_warning_that_names_both(project):
    project.configure(cpu="xgrammar")

    (finding,) = project.plan().findings("no-wheel")

    assert project.pins("cpu") == {"xgrammar": "4"}
    assert finding["severity"] == "warning"
    assert "glibc 2.39" in finding["message"]
    assert "2.28" in finding["message"]


@pytest.mark.usefixtures("too_new_a_wheel")
@pytest.mark.parametrize("is_locked", [False, True])
def test_a_required_wheel_that_is_missing_stops_the_plan(project, is_locked):
    if is_locked:
        project.configure(cpu="xgrammar")
        project.lock()
    project.configure('require-wheels = ["xgrammar"]', cpu="xgrammar")

    (finding,) = project.refused("--format", "json").findings("no-wheel")

    assert finding["severity"] == "error"
    assert "glibc 2.39" in finding["message"]
