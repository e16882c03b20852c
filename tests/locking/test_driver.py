"""A target's `driver` steers its lock to a CUDA that it can run."""

import pytest

OLD_DRIVER = 'driver = "570"\n'


@pytest.fixture(params=["cuda-toolkit==13.0", "nvidia-nccl-cu13"])
def torches(request, index):
    """torch 2.9 and 2.10 on CUDA 12, and later ones on 13, which a version or a name states."""
    for release in ("cuda-toolkit 13.0", "nvidia-nccl-cu13 2", "nvidia-nccl-cu12 2", "six 1"):
        index.add(release)
    for version in ("2.9", "2.10"):
        index.add(f"torch {version}", "nvidia-nccl-cu12")
    for version in ("2.11", "2.12"):
        index.add(f"torch {version}", request.param)


@pytest.mark.usefixtures("torches")
@pytest.mark.sampled
def test_lock_takes_the_newest_torch_that_the_driver_runs(project, resolver):
    project.configure(resolver, cuda="torch")
    project.lock()
    project.configure(resolver + OLD_DRIVER, cuda="torch")
    assert project.check().codes == ["old-driver"]

    run = project.plan()

    assert run.moves["cuda", "torch"] == ("2.12", "2.10")
    assert run.reasons["cuda", "torch"] == "2.12 is for CUDA 13, which driver 570 cannot run"
    assert project.check().codes == []


@pytest.mark.usefixtures("torches")
def test_upgrades_stop_short_of_it(project, index):
    project.configure(OLD_DRIVER, cuda="torch\nsix")
    project.lock("-P", "torch==2.9")
    index.add("six 2")
    project.run("refresh", "--probe=binaries", expect=0)
    assert project.pins("cuda") == {"torch": "2.10", "six": "2", "nvidia-nccl-cu12": "2"}
    assert project.plan("-P", "torch").moves == {}


@pytest.mark.usefixtures("torches")
def test_with_no_way_out_the_lock_is_refused_unless_that_is_accepted(project):
    project.configure(OLD_DRIVER, cuda="torch==2.12")
    assert "which needs driver 580, and target `cuda` has 570" in project.refused().text

    accept = '[[accept]]\ncode = "old-driver"\nreason = "the image has cuda-compat"\n'
    project.configure(OLD_DRIVER + accept, cuda="torch==2.12")
    project.lock()
    assert project.pins("cuda")["torch"] == "2.12"


@pytest.mark.usefixtures("torches")
def test_a_tried_version_that_the_driver_cannot_run_fails(project):
    project.configure(OLD_DRIVER, cuda="torch")
    project.lock()
    run = project.run("verify", "--probe=binaries", "--with", "torch==2.12", expect=1)
    assert "[old-driver]" in run.out
