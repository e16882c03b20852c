"""Faults in native code that take more than one library's own list of needs to see."""

import pytest
from support.native import (
    add_native,
    add_native_torch,
    bundle,
    errors_in,
    fatbin,
    for_arm,
    library,
    needs_gcc,
)

pytestmark = needs_gcc
ROCM = 'torch.index = "rocm7.2"\n'


@pytest.fixture(autouse=True)
def _cuda_torch(index):
    add_native_torch(index, "2.13.0")


def judged(project, config="", **inputs):
    """The result of `binaries`. `lock` has to come to the same verdict."""
    project.configure(config, **inputs)
    project.lock("--resolve-only")
    run = project.run("verify", "--probe=binaries", "--format=json")
    for name in inputs:
        (project.root / f"requirements/{name}.txt").unlink()
    project.run("lock", expect=run.status)
    return run.json["targets"][0]["probes"][0]


@pytest.mark.parametrize(("label", "codes"), [("pt28cpu", ["mixed-builds"]), ("pt28cu128", [])])
def test_a_build_for_a_cpu_torch_does_not_serve_a_cuda_one(project, label, codes):
    pins = f"torch==2.8.0+cu128\nscatter==1+{label}"
    project.configure(cuda=pins)
    project.seed("requirements/cuda.txt", pins)
    assert project.check().codes == codes


class TestCudnn:
    @pytest.fixture(autouse=True)
    def _releases(self, index):
        for version, cudnn in [("4.4", "8.9.7"), ("4.5", "9.1.0")]:
            front = f"libcudnn-463fd6d5.so.{cudnn}"
            add_native(index, f"translate {version}", {"_ext.so": library(front), front: library()})
        parts = {"libcudnn.so.9": library(), "libcudnn_graph.so.9": library()}
        add_native(index, "nvidia-cudnn-cu13 9.1", parts)

    def test_a_copy_of_its_front_needs_the_other_parts_of_the_same_major(self, project):
        result = judged(project, cuda="translate==4.4\nnvidia-cudnn-cu13")
        assert errors_in(result) == ["missing-library translate"]
        assert "libcudnn_ops_infer.so.8" in result["detail"]
        assert "hint: `translate==4.5` would load" in result["detail"]

    def test_cudnn_moves_if_it_is_free(self, project, index):
        add_native(index, "nvidia-cudnn-cu13 8.9", {"libcudnn_ops_infer.so.8": library()})
        project.configure(cuda="translate==4.4\nnvidia-cudnn-cu13")
        project.lock()
        assert project.pins("cuda")["nvidia-cudnn-cu13"] == "8.9"

    @pytest.mark.parametrize(
        ("config", "inputs"),
        [
            ("", {"cuda": "translate==4.5\nnvidia-cudnn-cu13"}),
            ("", {"cuda": "translate==4.4"}),
            ("", {"cpu": "translate==4.4"}),
            ('system-libraries = ["libcudnn*.8"]', {"cuda": "translate==4.4\nnvidia-cudnn-cu13"}),
        ],
    )
    def test_it_passes_where_no_other_cudnn_is_in_the_way(self, project, config, inputs):
        assert judged(project, config, **inputs)["status"] == "passed"


@pytest.mark.parametrize("config", ["", 'torch.provided = "2.13.0"'])
@pytest.mark.parametrize("name", ["libcudart-1a2b3c4d.so.12", "libnvjpeg.36e11081.so.13"])
@pytest.mark.sampled
def test_a_name_with_a_hash_can_only_come_from_a_wheel(project, index, config, name):
    add_native(index, "kernels 1", {"a.so": library(name)}, "torch")
    add_native(index, "holder 1", {name: library()})
    assert errors_in(judged(project, config, cuda="kernels")) == ["missing-library kernels"]
    assert judged(project, config, cuda="kernels\nholder")["status"] == "passed"


def test_a_librarys_version_may_end_in_a_letter(project, index):
    name = "libssl-cd1d6220.so.1.0.2k"
    add_native(index, "video 1", {"a.so": library(name), name: library()})
    assert judged(project, cpu="video")["facts"]["libraries"] == 2


def test_the_cuda_runtime_must_have_each_function(project, index):
    for version, names in [("13.0", "cudaMalloc"), ("13.1", "cudaMalloc cudaNewCall")]:
        runtime = {"libcudart.so.13": library(defines=names)}
        add_native(index, f"nvidia-cuda-runtime {version}", runtime)
    add_native(index, "kernels 1", {"a.so": library("libcudart.so.13", "cudaMalloc cudaNewCall")})

    result = judged(project, cuda="kernels\nnvidia-cuda-runtime==13.0")

    assert errors_in(result) == ["missing-symbol kernels"]
    assert "cudaNewCall, which the CUDA runtime in `nvidia-cuda-runtime==13.0`" in result["detail"]
    assert "`nvidia-cuda-runtime==13.1` would let `kernels` load" in result["detail"]
    assert judged(project, cuda="kernels\nnvidia-cuda-runtime")["status"] == "passed"


def test_a_wheels_own_library_answers_to_its_soname(project, index):
    preloaded = library(soname="libnvjpeg.so.12")
    files = {"a.so": library("libnvjpeg.so.12"), "libnvjpeg.so.12.3.5": preloaded}
    add_native(index, "kernels 1", files)
    assert judged(project, cuda="kernels")["status"] == "passed"


def test_packed_relocations_need_glibc_2_36(project, index):
    add_native(index, "kernels 1", {"a.so": library(version="GLIBC_ABI_DT_RELR")})
    result = judged(project, 'platform = "x86_64-manylinux_2_35"', cpu="kernels")
    assert "needs glibc 2.36, and the target has 2.35" in result["detail"]
    assert (
        judged(project, 'platform = "x86_64-manylinux_2_36"', cpu="kernels")["status"] == "passed"
    )


@pytest.mark.parametrize("pattern", ["libcudart.so.12", "libcu*"])
def test_an_image_with_another_cuda_than_torchs_is_warned_of(project, index, pattern):
    add_native(index, "kernels 1", {"a.so": library("libcudart.so.12")}, "torch")
    [error] = judged(project, cuda="kernels")["facts"]["findings"][:1]
    assert "system-libraries" not in error["hint"]
    add_native(index, "kernels 2", {"a.so": library("libcudart.so.13")}, "torch")

    result = judged(project, f'system-libraries = ["{pattern}"]', cuda="kernels==1")

    [warning] = [each for each in result["facts"]["findings"] if each["code"] == "two-cuda-majors"]
    assert warning["hint"].startswith("`kernels==2` would load")
    assert project.check().codes == ["two-cuda-majors"] * ("12" in pattern)


@pytest.mark.parametrize(("cuda", "errors"), [("13.2", []), ("13.0", ["no-gpu-code torch"])])
def test_from_cuda_13_2_an_orin_runs_sm80_code(project, index, cuda, errors):
    index.add(f"cuda-toolkit {cuda}")
    kernels = {"lib/libtorch_cuda.so": for_arm(library(nvidia=fatbin("sm80 sm90")))}
    arm = "py3-none-manylinux_2_28_aarch64"
    add_native(index, "torch 2.16.0", kernels, f"cuda-toolkit=={cuda}", tag=arm)
    config = 'platform = "aarch64-manylinux_2_28"\narchs = ["sm87"]'
    assert errors_in(judged(project, config, cuda="torch")) == errors


@pytest.mark.parametrize(
    ("archs", "torch", "extra"),
    [
        ('["gfx942"]', "torch[device-gfx1100]", "device-gfx942"),
        ('["gfx942"]', "torch", "device-gfx942"),
        ("[]", "torch", "device-ARCH"),
        ('["gfx942"]', "torch[device-gfx942]", None),
    ],
)
def test_a_rocm_torch_needs_the_wheel_with_its_gpus_kernels(project, vendor, archs, torch, extra):
    needs = []
    for arch in ("gfx942", "gfx1100"):
        vendor.add(f"amd-torch-device-{arch} 2.14.0")
        needs.append(f'amd-torch-device-{arch}; extra == "device-{arch}"')
    add_native(vendor, "torch 2.14.0+rocm7.2", {"lib/libtorch_hip.so": library()}, *needs)
    result = judged(project, f"{ROCM}archs = {archs}", rocm=torch)
    assert errors_in(result) == ["no-gpu-code torch"] * bool(extra)
    assert (f"ask for `torch[{extra}]`" in result["detail"]) == bool(extra)


@pytest.mark.parametrize(("arch", "errors"), [("gfx900", ["no-gpu-code torch"]), ("gfx942", [])])
def test_a_rocm_torch_needs_rocblas_kernels_too(project, vendor, arch, errors):
    files = {
        "lib/libtorch_hip.so": library(amd=bundle("gfx900 gfx942")),
        "lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": "",
        "lib/rocblas/library/TensileLibrary_Type_HH_fallback_gfx900.dat": "",
        "lib/hipblaslt/library/TensileLibrary_lazy_gfx900.dat": "",
    }
    add_native(vendor, "torch 2.14.0+rocm7.2", files)
    result = judged(project, f'{ROCM}archs = ["{arch}"]', rocm="torch")
    assert errors_in(result) == errors
    assert ("TensileLibrary_lazy_gfx900.dat" in result["detail"]) == bool(errors)


@pytest.mark.parametrize("status", [404, 501])
@pytest.mark.parametrize("has_sizes", [True, False])
def test_a_server_that_takes_no_range_from_the_end_is_never_sent_one(
    project, index, status, has_sizes
):
    add_native(index, "kernels 1", {"a.so": library("libcudart.so.12"), "data": bytes(2**21)})
    refused = []

    def refuse(request):
        if not has_sizes and request.is_ours:
            del request.headers["Accept"]
        if request.is_ours and request.headers.get("Range", "").startswith("bytes=-"):
            refused.append(request.path)
            return request.reply(status)
        return False

    index.intercept = refuse
    assert (errors_in(judged(project, cpu="kernels")), refused) == (["missing-library kernels"], [])


def test_each_reason_leads_back_to_an_input(project, index):
    index.add_versions("hub", "1", "2")
    index.add("datasets 1", "hub<2")
    index.add("datasets 2", "hub>=2")
    index.add("sentences 1", "hub<2")
    index.add("sentences 2", "hub")
    project.configure(cpu="datasets\nsentences")
    project.lock()
    project.configure(cpu="datasets\nsentences==1")
    assert project.plan().reasons == {
        ("cpu", "sentences"): "requirements/cpu.in:2 asks for sentences==1",
        ("cpu", "hub"): "sentences 1 needs hub<2",
        ("cpu", "datasets"): "datasets 2 needs hub>=2",
    }
