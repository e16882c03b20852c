"""`sync` with no `-t`."""

import pytest

from lockmatrix.errors import InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import read_states
from lockmatrix.system.files import Files
from lockmatrix.verify.fitting import Machine, choose_target
from lockmatrix.verify.hardware import Device, nvidia_driver

H100 = Device("cuda", "NVIDIA H100", None)
TARGETS = """
[targets.cuda]
matrix.cuda = ["cu128", "cu130"]
torch.index = "{cuda}"
[targets.rocm]
archs = ["gfx942"]
[targets.mac]
accelerator = "cpu"
platform = "macos"
"""


@pytest.fixture
def states(project, monkeypatch):
    monkeypatch.delenv("HSA_OVERRIDE_GFX_VERSION", raising=False)
    project.configure(TARGETS, cpu="six", cuda="torch", rocm="six", mac="six")
    for label in ("cu128", "cu130"):
        project.write(f"requirements/cuda-{label}.txt", f"torch==2.13.0+{label}")
    return read_states(load_project(project.root), Files(project.root))


@pytest.mark.parametrize(
    ("machine", "name", "words"),
    [
        (Machine([]), "cpu", "has no GPU"),
        (Machine([H100], 570), "cuda-cu128", "has NVIDIA H100, with driver 570"),
        (Machine([H100], 470), "cpu", "`cuda-cu128` has CUDA 12, which driver 470 cannot run"),
        (Machine([Device("rocm", "MI300X", "gfx942")]), "rocm", "has MI300X"),
        (
            Machine([Device("rocm", "MI250", "gfx90a")]),
            "cpu",
            "is for gfx942, and the GPU is gfx90a",
        ),
    ],
)
def test_the_target_fits_the_gpu_and_its_driver(states, machine, name, words):
    state, reason = choose_target(states, machine)
    assert state.target.name == name
    assert words in reason


def test_a_gpu_that_runs_another_architectures_code_is_not_ruled_out(states, monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "9.4.2")
    state, _ = choose_target(states, Machine([Device("rocm", "MI250", "gfx90a")]))
    assert state.target.name == "rocm"


def test_several_that_fit_are_listed(states):
    with pytest.raises(InputError, match=r"several.*\n  cuda-cu128 .*\n  cuda-cu130 .*$"):
        choose_target(states, Machine([H100], 580))


def test_the_drivers_version_is_read_from_either_place(tmp_path):
    assert nvidia_driver(tmp_path) is None
    for file, text, major in [
        (
            "proc/driver/nvidia/version",
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15",
            570,
        ),
        ("sys/module/nvidia/version", "580.65.06", 580),
    ]:
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(text)
        assert nvidia_driver(tmp_path) == major


def test_sync_says_what_it_chose_or_why_none_fits(project, states, index, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    index.add("six 1")
    project.lock("-t", "cpu")

    run = project.run("sync", "--format=json", expect=0)

    assert run.json["target"] == "cpu"
    assert run.json["chosen_because"] in run.err
    error = project.run("sync", "-t", "cuda", expect=2).err
    assert "no target fits this machine\n  cuda-cu128  needs a cuda device" in error


@pytest.mark.parametrize(
    ("rocm", "card", "name"),
    [("7.2", [], "cpu"), ("7.14", [], "rocm"), ("7.14", [H100], "cuda")],
)
def test_ryzen_graphics_need_a_new_rocm_and_give_way_to_a_card(project, rocm, card, name):
    project.configure(cpu="six", cuda="torch", rocm="torch")
    project.write("requirements/rocm.txt", f"torch==2.13.0+rocm{rocm}")
    states = read_states(load_project(project.root), Files(project.root))
    machine = Machine([Device("rocm", "Radeon", "gfx1036"), *card])
    assert choose_target(states, machine)[0].target.name == name
