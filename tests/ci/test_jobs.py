"""The CI fan-out."""

import shlex

import pytest


def jobs(project, *arguments):
    run = project.run("matrix", "--format", "github", *arguments, expect=0)
    assert run.out.count("\n") == 1
    assert list(run.json) == ["include"]
    return {job["target"]: job for job in run.json["include"]}


@pytest.mark.parametrize(
    ("platform", "runner"),
    [
        ("x86_64-manylinux_2_28", "ubuntu-24.04"),
        ("aarch64-manylinux_2_28", "ubuntu-24.04-arm"),
        ("s390x-manylinux_2_28", "ubuntu-24.04"),
        ("macos", "macos-15"),
        ("x86_64-apple-darwin", "macos-15-intel"),
        ("windows", "windows-2025"),
    ],
)
def test_a_target_without_a_runner_gets_a_hosted_one(project, platform, runner):
    project.configure(f'platform = "{platform}"', cpu="")

    assert jobs(project)["cpu"]["runner"] == runner


@pytest.mark.parametrize(
    ("target", "setting", "is_required"),
    [
        ("cuda", 'runner = "gpu-nvidia"', True),
        ("rocm", 'runner = "ubuntu-mi300"', True),
        ("cuda", "", False),
        ("cuda", 'runner = "ubuntu-latest"', False),
        ("cuda", 'runner = "default"', False),
        ("cuda", 'runner = "default-queue"', False),
        ("cuda", 'runner = "linux-medium"', False),
        ("cpu", 'runner = "large"', False),
    ],
)
def test_only_a_gpu_runner_must_have_a_device(project, target, setting, is_required):
    project.configure(setting, **{target: ""})

    job = jobs(project)[target]

    assert job["require_device"] is is_required
    assert ("--require-device" in job["command"]) is is_required


def test_a_fork_can_do_without_the_gpu_runners(project):
    project.configure('[targets.cuda]\nrunner = "gpu-nvidia"', cpu="", cuda="")

    assert jobs(project)["cuda"]["runner"] == "gpu-nvidia"
    (job,) = jobs(project, "--default-runners", "-t", "cuda").values()
    assert (job["runner"], job["require_device"]) == ("ubuntu-24.04", False)


def test_buildkite_steps_name_a_queue_only_where_one_is_set(project):
    project.configure('[targets.cuda]\nrunner = "gpu-$1"', cpu="", cuda="")

    cuda, cpu = project.run("matrix", "--format", "buildkite", expect=0).json["steps"]

    assert cuda["agents"] == {"queue": "gpu-$$1"}
    assert "--require-device" in cuda["command"]
    assert "agents" not in cpu


def test_a_buildkite_step_saves_the_artifact_that_it_names(project, index, monkeypatch):
    index.add("six 1")
    project.configure('platform = "s390x-manylinux_2_28"', cpu="six")
    project.lock()
    monkeypatch.chdir(project.root.parent)
    (step,) = project.run("-C", "project", "matrix", "--format", "buildkite").json["steps"]

    project.run(*shlex.split(step["command"])[1:], expect=0)

    assert step["artifact_paths"] == ["project/lockmatrix-results/cpu.json"]
    assert (project.root.parent / step["artifact_paths"][0]).is_file()


def test_a_runner_that_has_not_answered_gets_no_job(project):
    runners = {"a": "near", "b": "near", "c": "gone"}
    tables = [f'[targets.{name}]\nrunner = "{runner}"' for name, runner in runners.items()]
    project.configure("\n".join(['accelerator = "cuda"', *tables]), d="")
    project.write("saved/result-1-a/a.json", "")

    assert list(jobs(project, "--answered=saved")) == ["a", "b", "d"]
    assert list(jobs(project, "--answered=saved", "--default-runners")) == ["a", "b", "c", "d"]
    assert jobs(project, "--run=sh job")["a"]["command"] == "sh job a --require-device"
    assert "lost is none" in project.run("matrix", "--answered=lost", expect=2).err


def test_people_and_scripts_get_the_same_jobs(project):
    project.configure(cpu="")

    (job,) = project.run("matrix", "--format", "json").json["jobs"]

    assert job == jobs(project)["cpu"]
    assert job["command"] in project.run("matrix", expect=0).out
