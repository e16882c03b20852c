"""`binaries` and its neighbours on real wheels from the default index. They come to about 3 GB."""

import re
import subprocess
import sys
import zipfile
from collections import Counter

import pytest
from packaging.version import Version
from support.native import errors_in
from support.workspace import Workspace

from lockmatrix.formats.elf import Elf
from lockmatrix.model.locks import Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target
from lockmatrix.resolvers.session import Session

pytestmark = pytest.mark.slow
PLATFORM = "x86_64-manylinux_2_35"
TORCH = "torch==2.14.1"


@pytest.fixture
def real(tmp_path, capfd, monkeypatch, vendor):
    """Lock these requirements against the real default index, with no builds."""
    monkeypatch.setenv("LOCKMATRIX_TORCH_MIRROR", vendor.url)
    project = Workspace(tmp_path / "project", capfd)

    def lock(requirements, config="", target="cuda", platform=PLATFORM):
        lines = "\n".join(["--only-binary :all:", *requirements.split()])
        project.configure(f'platform = "{platform}"\n{config}', **{target: lines})
        project.lock_despite("no-gpu-code", "--resolve-only")
        return project

    return lock


def binaries(project):
    run = project.run("verify", "--probe=binaries", "--format=json")
    return run.json["targets"][0]["probes"][0]


def test_a_lock_that_cannot_load_is_stopped_with_all_three_causes(real):
    project = real("torch==2.13.0 sgl-kernel==0.3.21 xformers==0.0.35", 'archs = ["sm70"]')
    assert project.check().codes == ["no-gpu-code"]
    assert errors_in(binaries(project)) == [
        "missing-library sgl-kernel",
        "missing-symbol sgl-kernel",
        "missing-library xformers",
        "no-gpu-code torch",
    ]


@pytest.mark.parametrize(
    ("requirements", "fault", "words"),
    [
        (f"{TORCH} torchcodec==0.9.1", "missing-symbol torchcodec", "_ZN3c10"),
        (f"{TORCH} xformers==0.0.35", "missing-library xformers", "libcudart.so.12"),
        (
            f"{TORCH} onnxruntime-gpu==1.26.0",
            "missing-library onnxruntime-gpu",
            "libcublasLt.so.12",
        ),
    ],
)
def test_a_wheel_for_another_torch_or_cuda_fails(real, requirements, fault, words):
    result = binaries(real(requirements))
    assert (errors_in(result)[0], words in result["detail"]) == (fault, True)


def test_cuda_13s_torch_has_nothing_for_sm70(real):
    facts = binaries(real(TORCH, 'archs = ["sm70", "sm75", "sm120"]'))["facts"]
    assert facts["archs"]["torch"] == {"sm70": "none", "sm75": "native", "sm120": "native"}
    assert facts["faults"] == ["no-gpu-code torch"]


@pytest.mark.parametrize(
    "requirements",
    [
        f"{TORCH} torchvision==0.29.1 torchcodec==1.0.0 bitsandbytes==0.50.2",
        "vllm==0.35.0",
        "vllm==0.11.0",
        "sglang==0.5.23 torch-c-dlpack-ext",
    ],
)
def test_locks_that_load_pass(real, requirements):
    result = binaries(real(requirements))
    assert (result["status"], result["facts"]["not_read"]) == ("passed", {}), result["detail"]


@pytest.mark.parametrize(
    ("requirement", "faults"),
    [("torchvision==0.28.0", ["missing-library torchvision"]), ("bitsandbytes==0.50.2", [])],
)
def test_beside_a_cpu_torch_only_optional_cuda_code_is_harmless(
    real, tmp_path, requirement, faults
):
    session = Session(tmp_path)
    wheels = [
        w for index in session.settings.find_links for w in session.client.artifacts(index, "torch")
    ]
    torch = next((wheel for wheel in wheels if str(wheel.version) == "2.13.0+cpu"), None)
    if torch is None:
        pytest.skip("your find-links has no torch 2.13.0+cpu")
    result = binaries(real(f"torch@{torch.url} {requirement}", target="cpu"))
    assert errors_in(result) == faults
    assert ("libc10_cuda.so" in result["detail"]) == bool(faults)


def test_tags_that_understate_are_seen_through(real):
    old = real("nvidia-cusparselt-cu13==0.8.1", platform="x86_64-manylinux_2_17")
    assert "needs glibc 2.27, and the target has 2.17" in binaries(old)["detail"]
    config = 'exclude = ["dpcpp-cpp-rt", "intel-cmplr-lib-rt"]\nsystem-libraries = ["libsycl*"]'
    intel = binaries(real("dpctl==0.22.1", config, "xpu", "x86_64-manylinux_2_28"))
    assert "note: `dpctl==0.22.1` needs GLIBCXX_3.4.29" in intel["detail"]


@pytest.mark.parametrize(
    "pair",
    [
        "opencv-python opencv-python-headless",
        "onnxruntime onnxruntime-gpu",
        *(f"nvidia-{n}-cu12 nvidia-{n}-cu13" for n in ("cudnn", "nccl", "nvshmem")),
        "nvidia-cusparselt-cu12==0.8.1 nvidia-cusparselt-cu13==0.8.1",
    ],
)
def test_packages_that_overwrite_each_other_are_found(real, pair):
    [clash] = real(pair).check("--online").findings("file-clash")
    assert all(f"`{name}" in clash["message"] for name in pair.split())


def fetch(folder, release, member):
    """Unpack the file of a release's wheel whose path ends so."""
    name, version = release.split("==")
    session = Session(folder)
    catalog = session.catalog(Target("cuda", "cuda", Platform.parse(PLATFORM, "3.11"), (), None))
    wheel = catalog.best_wheel(catalog.artifacts_of(Pin(name, Version(version))))
    with (folder / wheel.filename).open("w+b") as file:
        session.client.http.download(wheel.url, file)
        with zipfile.ZipFile(file) as archive:
            path = next(each for each in archive.namelist() if each.endswith(member))
            return folder / archive.extract(path, folder)


@pytest.mark.skipif(sys.platform != "linux", reason="cuobjdump is a Linux program")
@pytest.mark.parametrize(
    ("release", "member"),
    [
        (TORCH, "/libtorch_cuda.so"),
        ("xformers==0.0.35", "xformers/_C.so"),
        ("bitsandbytes==0.50.2", "_cuda130.so"),
    ],
)
def test_the_gpu_code_listed_is_what_cuobjdump_lists(tmp_path, release, member):
    cuobjdump = fetch(tmp_path, "nvidia-cuda-cuobjdump==13.2.86", "/cuobjdump")
    cuobjdump.chmod(0o755)
    library = fetch(tmp_path, release, member)
    command = [cuobjdump, "--list-elf", "--list-ptx", library]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    theirs = Counter(
        ("ptx" if kind == "ptx" else "sm") + arch
        for arch, kind in re.findall(r"\.sm_(\d+[af]?)\.(cubin|ptx)", listing)
    )
    with library.open("rb") as file:
        # cuobjdump names code for a family as it names plain code.
        ours = Counter(code.removesuffix("f") for code in Elf(file).gpu_code())
    assert theirs
    assert ours == theirs


def test_a_transformers_whose_models_do_not_import_fails(real):
    lock = "torch transformers==5.6.0 kernels==0.15.2"
    project = real(lock, 'torch.provided = "2.13.0"', "cpu", "x86_64-manylinux_2_28")
    run = project.run("verify", "--probe=imports")
    if run.status == 3:
        pytest.skip("your find-links has no torch 2.13.0+cpu")
    assert "`from transformers import LlamaForCausalLM` alone raised ValueError" in run.out
