"""What `lock` says when it cannot lock, and that it then writes nothing."""

import sysconfig

import pytest


def line_with(run, text):
    (line,) = (line for line in run.out.splitlines() if line.startswith(f"  {text}"))
    return line


def test_a_pin_against_the_included_files_names_both_lines(project, index, resolver):
    index.add_versions("xgrammar", "0.1.27", "0.1.29")
    project.configure(resolver, cpu="-r common.in", rocm="-r common.in\n\nxgrammar==0.1.29")
    project.write("requirements/common.in", "# shared\nxgrammar==0.1.27")

    run = project.refused()

    assert "no version of `xgrammar` fits target `rocm`" in run.out
    assert "xgrammar==0.1.29" in line_with(run, "requirements/rocm.in:3")
    assert "xgrammar==0.1.27" in line_with(run, "requirements/common.in:2")
    assert "included at requirements/rocm.in:1" in line_with(run, "requirements/common.in:2")
    assert "pin it once, in requirements/common.in" in run.out


def test_a_conflict_is_traced_through_includes_and_constraints(project, index, resolver):
    index.add_versions("tiny", "1", "2")
    index.add("six 1")
    index.add("app 1", "middle")
    index.add("middle 1", "tiny>=2")
    project.configure(resolver, cpu="six\n-r base/all.in")
    project.write("requirements/base/all.in", "app==1\n-c ../caps.txt")
    project.write("requirements/caps.txt", "six<9\nunused<1\ntiny<2")

    run = project.refused()

    assert "no version of `tiny` fits target `cpu`" in run.out
    assert "app==1" in line_with(run, "requirements/base/all.in:1")
    cap = line_with(run, "requirements/caps.txt:3")
    assert "a constraint" in cap
    assert "requirements/base/all.in:2, from requirements/cpu.in:2" in cap
    assert "the package's own requirement" in line_with(run, "middle 1")
    assert "six" not in run.out


def test_a_pinned_triton_against_torchs_names_the_line_and_the_requirement(project, index):
    index.add_versions("triton", "3.3.1", "3.4.0")
    index.add("torch 2.8.0", "triton==3.4.0")
    project.configure(cuda="torch==2.8.0\ntriton==3.3.1")

    run = project.refused()

    assert "triton==3.3.1" in line_with(run, "requirements/cuda.in:2")
    assert "own requirement" not in line_with(run, "requirements/cuda.in:2")
    assert "triton==3.4.0" in line_with(run, "torch 2.8.0")
    assert "the package's own requirement" in line_with(run, "torch 2.8.0")


def test_two_packages_at_odds_name_both_lines_and_both_requirements(project, index):
    index.add_versions("tiny", "1", "2")
    index.add("old 1", "tiny<2")
    index.add("new 1", "tiny>=2")
    project.configure(cpu="old\nnew")

    run = project.refused()

    assert line_with(run, "requirements/cpu.in:1")
    assert line_with(run, "requirements/cpu.in:2")
    assert "tiny<2" in line_with(run, "old 1")
    assert "tiny>=2" in line_with(run, "new 1")


def test_a_conflict_behind_an_extra_names_the_requirement(project, index):
    index.add_versions("tiny", "1", "2")
    index.add("app 1", 'tiny>=2; extra == "more"')
    project.configure(cpu="app[more]\ntiny==1")

    run = project.refused()

    assert "app[more]" in line_with(run, "requirements/cpu.in:1")
    assert "tiny>=2" in line_with(run, "app 1")


@pytest.mark.parametrize("line", ["missing", "six==9"])
def test_what_no_index_has_is_traced_to_its_line(project, index, resolver, line):
    index.add("six 1")
    index.add("tiny 1")
    project.configure(resolver, cpu=f"tiny\n{line}")

    run = project.refused("--format", "json")

    (finding,) = run.findings("conflict")
    assert (finding["target"], finding["file"], finding["line"]) == (
        "cpu",
        "requirements/cpu.in",
        2,
    )


def test_every_target_that_fails_is_reported_and_none_is_written(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six==1", cuda="six==1", rocm="six==1")
    project.lock()
    project.configure(cpu="six==2", cuda="six==8", rocm="six==9")

    run = project.refused("--format", "json")

    assert [finding["target"] for finding in run.findings("conflict")] == ["cuda", "rocm"]
    assert run.json["written"] is False


@pytest.mark.parametrize("setting", ['platform = "s390x-manylinux_2_28"', 'python = "3.9"'])
def test_pip_tools_refuses_what_it_cannot_lock_for(project, index, setting):
    index.add("six 1")
    project.configure(f'[targets.cpu]\nresolver = "pip-tools"\n{setting}', cpu="six")

    run = project.refused(status=2)

    assert "pip-tools cannot lock target `cpu`" in run.err
    assert 'resolver = "uv"' in run.err


def test_pip_tools_refuses_the_other_build_of_its_python(project, index, monkeypatch):
    index.add("six 1")
    project.configure('resolver = "pip-tools"', cpu="six")
    monkeypatch.setitem(sysconfig.get_config_vars(), "Py_GIL_DISABLED", 1)

    assert "pip-tools cannot lock target `cpu`" in project.refused(status=2).err


@pytest.mark.parametrize("status", [403, 503])
def test_an_index_that_fails_is_no_conflict(project, index, resolver, status):
    index.add_versions("six", "1", "2")
    project.configure(resolver, cpu="six==2")
    project.seed("requirements/cpu.txt", "six==1")
    index.failure = status

    run = project.refused(status=3)

    assert str(status) in run.err
    assert index.host in run.err
    assert "conflict" not in run.text


@pytest.mark.parametrize("status", [403, 503])
def test_a_warm_cache_does_not_hide_a_failing_index_from_an_upgrade(project, index, status):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    index.failure = status

    project.refused("-P", "six", status=3)


def test_an_index_that_stalls_is_no_conflict(project, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    project.configure(cpu="six")
    index.stalled = True

    assert "conflict" not in project.refused(status=3).text


@pytest.mark.parametrize("status", [403, 503])
def test_a_torch_index_that_fails_is_not_replaced_by_the_default(project, index, vendor, status):
    index.add("torch 2.13.0")
    vendor.add("torch 2.13.0+cpu")
    project.configure('torch.index = "cpu"', cpu="torch")
    vendor.failure = status

    assert vendor.host in project.refused(status=3).err


def test_an_extra_index_that_refuses_is_not_replaced_by_the_default(
    project, index, new_index, resolver
):
    private = new_index()
    private.add("inhouse 1")
    private.failure = 403
    index.add("inhouse 99")
    project.configure(resolver, cpu=f"--extra-index-url {private.url}\ninhouse")

    assert private.host in project.refused(status=3).err


def test_a_platform_that_uv_lacks_is_named_with_its_key(project):
    project.configure('platform = "x86_64-manylinux_2_29"', cpu="six")
    assert "targets.cpu.platform: uv does not know" in project.run("lock", expect=2).err


def test_a_refused_lock_points_at_the_input_and_not_at_the_unwritten_file(project, index):
    index.add("engine 1", "six")
    index.add("six 1")
    project.configure('absent = { six = "never" }', cpu="\nengine")
    (finding,) = project.run("lock", "--format=json", expect=1).findings("absent-package")
    assert (finding["file"], finding["line"]) == ("requirements/cpu.in", 2)


@pytest.mark.parametrize("option", ["--upgrade", "--align"])
def test_a_broad_move_keeps_within_the_runtime_files(project, index, option):
    index.add_versions("six", "1", "2")
    project.configure('[targets.cpu]\nruntime = ["serve.txt"]', cpu="six", cuda="six==2")
    project.write("serve.txt", "six<2")
    project.seed("requirements/cpu.txt", "six==1")
    project.lock(option)
    assert project.pins("cpu") == {"six": "1"}
