"""`lock` on real extensions of torch, from the default index. The first test installs 4 GB."""

import os
import re
import subprocess

import pytest
from support.workspace import Workspace

from lockmatrix.verify.interpreter import python_in

pytestmark = pytest.mark.slow
DECODE = """
import av, numpy, sys
with av.open(sys.argv[1], "w") as video:
    stream = video.add_stream("mpeg4", rate=5, width=64, height=48)
    for _ in range(3):
        grey = av.VideoFrame.from_ndarray(numpy.full((48, 64, 3), 200, "uint8"), format="rgb24")
        video.mux(stream.encode(grey))
    video.mux(stream.encode())

import torchao, torchaudio
from torchcodec.decoders import VideoDecoder
frame = VideoDecoder(sys.argv[1])[0]
print(tuple(frame.shape), abs(frame.float().mean().item() - 200) < 5)
"""


@pytest.fixture
def real(tmp_path, capfd, monkeypatch, vendor):
    """A project with these requirements, on the real default index and with no builds."""
    monkeypatch.setenv("LOCKMATRIX_TORCH_MIRROR", vendor.url)
    project = Workspace(tmp_path / "project", capfd)

    def configure(requirements, config=""):
        project.configure(config, cuda="\n".join(["--only-binary :all:", *requirements.split()]))
        return project

    return configure


def test_the_extensions_of_torch_2_8_are_found_and_decode_a_frame(real, tmp_path):
    project = real("torch==2.8.0 torchcodec torchao torchaudio av==14.2.0 numpy")
    project.lock()
    pins = project.pins("cuda")
    assert [pins[name] for name in ("torchcodec", "torchao", "torchaudio")] == [
        "0.7.0",
        "0.13.0",
        "2.8.0",
    ]
    project.run("sync", "--env", tmp_path / "env", expect=0)
    # PyAV's wheel has FFmpeg, under names with a hash in them.
    [libraries] = tmp_path.glob("env/lib/*/site-packages/av.libs")
    for file in list(libraries.iterdir()):
        if named := re.match(r"(lib(?:av|sw)\w+)-\w+(\.so\.\d+)", file.name):
            libraries.joinpath(named[1] + named[2]).symlink_to(file)

    command = [python_in(tmp_path / "env"), "-c", DECODE, tmp_path / "grey.mp4"]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(libraries)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert done.stdout == "(3, 48, 64) True\n", done.stderr


def test_a_torchcodec_that_links_and_aborts_is_refused(real):
    assert "`torchcodec==0.7.0` would load" in real("torch==2.8.0 torchcodec==0.9.1").refused().out


@pytest.mark.parametrize("engine", ["vllm==0.36.0", "sglang==0.5.23"])
def test_an_engines_lock_is_as_uv_resolves_it(real, engine):
    project = real(engine, 'platform = "x86_64-manylinux_2_35"')
    resolved = project.plan("--resolve-only", "--dry-run")
    proved = project.plan("--dry-run")
    assert (proved.moves, proved.codes) == (resolved.moves, resolved.codes)


@pytest.mark.parametrize(("version", "status"), [("4.4.0", 1), ("4.5.0", 0)])
def test_ctranslate2_needs_the_cudnn_that_it_was_built_for(real, version, status):
    real(f"torch==2.8.0 ctranslate2=={version}").run("lock", expect=status)


def test_torch_2_16_serves_an_orin(real):
    real("torch==2.16.0", 'platform = "aarch64-manylinux_2_28"\narchs = ["sm87"]').lock()
