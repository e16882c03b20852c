"""The pipelines of `init --ci buildkite`, played on agents that have no lockmatrix."""

import pytest
from support.buildkite import build
from support.hub import fails_in_the_lab


def play(hub, project, pipeline, folder="."):
    project.run("-C", project.root / folder, "init", "--ci", "buildkite", expect=0)
    hub.receive(project)
    return build(hub, f".buildkite/{pipeline}")


def test_the_report_finds_the_results_of_a_project_in_a_folder(hub, project):
    config = 'platform = "s390x-manylinux_2_28"\n[targets.cuda]\nrunner = "default-queue"'
    project.write("apps/web/lockmatrix.toml", config)
    project.write("apps/web/requirements/cuda.in", "six")
    project.run("-C", project.root / "apps/web", "lock", expect=0)

    assert play(hub, project, "lockmatrix-apps--web.yml", "apps/web") == [], hub.log

    assert list(hub.started) == ["check", "plan", "verify cuda", "report"]
    assert hub.started["verify cuda"] == "default-queue"
    assert "Compatibility matrix: 1 skipped" in (hub.folder / "annotation.md").read_text()


@pytest.mark.slow
def test_a_failure_fails_its_step_and_the_report(hub, lab, project, index):
    index.add("six 2", files=fails_in_the_lab("six"))
    project.lock("--upgrade")

    assert play(hub, project, "lockmatrix.yml") == ["verify cuda", "report"], hub.log
    assert "bad kernel" in (hub.folder / "annotation.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("secrets", [{}, {"GH_TOKEN": "a-token"}], ids=["push", "request"])
def test_a_refresh_holds_what_one_queue_blames(hub, lab, project, index, secrets):
    hub.secrets = secrets
    index.add("idna 2")
    index.add("six 2", files=fails_in_the_lab("six"))

    assert play(hub, project, "lockmatrix-refresh.yml") == [], hub.log

    assert list(hub.started)[-1] == "judge, round 2"
    assert (hub.proposed("cpu"), hub.proposed("cuda")[1]) == (["idna==2", "six==2"], "six==1")
    assert [pull["base"] for pull in hub.pulls] == ["main"] * len(secrets)


@pytest.mark.slow
def test_an_absent_queue_is_waited_for_once_and_fails_the_build(hub, lab, project, index):
    project.edit("lockmatrix.toml", "[targets.cpu]", '[targets.cpu]\nrunner = "gone"')
    hub.absent.add("gone")
    index.add("idna 2")
    index.add("six 2", files=fails_in_the_lab("six"))

    failed = play(hub, project, "lockmatrix-refresh.yml")

    assert failed == ["verify cpu", "judge, round 2"], hub.log
