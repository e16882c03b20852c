"""The probe `binaries` says whether a lock's native code would load, by reading it."""

import json
import os
import re
import sys

import pytest
from support.native import (
    NEW,
    OLD,
    add_native,
    add_native_torch,
    bundle,
    compressed,
    errors_in,
    fatbin,
    for_arm,
    library,
    needs_gcc,
)

pytestmark = needs_gcc
ROCM = '[targets.rocm]\ntorch.index = "rocm7.2"\n'
CPU = '[targets.cpu]\ntorch.index = "cpu"\n'
PROVIDED = '[targets.cpu]\ntorch = { provided = "2.13.0", index = "cpu" }\n'


@pytest.fixture(autouse=True)
def cuda_torch(index, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    add_native_torch(index, "2.13.0")


def extension(index, files, name="kernels", *requires):
    return add_native(index, f"{name} 1", files, *(requires or ["torch"]))


def read(project, *arguments, expect):
    run = project.run("verify", "--probe=binaries", "--format=json", *arguments, expect=expect)
    return run.json["targets"][0]["probes"][0]


def probe(project, config="", *, expect, **inputs):
    project.configure(config, **inputs)
    project.lock_despite("wrong-build", "--resolve-only")
    return read(project, expect=expect)


def first_line(result):
    return result["detail"].splitlines()[0].partition("  [")[0]


def downloads(index):
    return [path for path in index.requests if path.endswith(".whl")]


def test_a_sound_lock_has_no_link_error_and_nothing_is_installed(project, index):
    extension(index, {"_C.so": library("libc10.so libcudart.so.13 libcuda.so.1", OLD)})
    project.configure(cuda="kernels")
    project.lock("--resolve-only")

    [result] = project.run("verify", "--probe=binaries", "--format=json", expect=0).json["targets"]

    assert first_line(result["probes"][0]) == "no link error found in 6 libraries"
    assert result["probes"][0]["status"] == "passed"
    assert (result["status"], result["evidence"]) == ("skipped", "wheels")
    assert not (project.root / ".lockmatrix/envs").exists()


def test_a_missing_symbol_is_named_with_its_file_chain_and_remedy(project, index):
    extension(index, {"_C.so": library("libc10.so", f"{OLD} {NEW}")})
    index.add("engine 1", "kernels")
    result = probe(project, cuda="engine", expect=1)
    assert result["detail"].splitlines()[:4] == [
        "`kernels==1` needs c10::new, which `torch==2.13.0` lacks  [missing-symbol]",
        f"  kernels/_C.so needs {NEW}",
        "  requirements/cuda.in -> engine -> kernels",
        "  hint: pin a release of `kernels` that was built for this torch, or move torch. "
        "No other release of `kernels` was found to load",
    ]


def test_refresh_passes_over_the_release_whose_symbol_is_missing(project, index, vendor):
    add_native_torch(vendor, "2.13.0+cpu")
    extension(index, {"_C.so": library("libc10.so", OLD)})
    index.add("six 1")
    project.configure(cuda="kernels\nsix")
    project.lock("--resolve-only")
    add_native(index, "kernels 2", {"_C.so": library("libc10.so", NEW)}, "torch")
    index.add("six 2")

    report = project.run("refresh", "--format=json", expect=0).json

    assert ([each["passed_over"] for each in report["passed_over"]], report["held"]) == (["2"], [])
    assert project.pins("cuda").items() >= {("kernels", "1"), ("six", "2")}


def test_an_old_link_error_does_not_hide_a_new_one(project, index, tmp_path):
    extension(index, {"_C.so": library("libc10.so", OLD)})
    extension(index, {"_C.so": library("libcudart.so.12")}, "broken")
    project.configure(cuda="kernels\nbroken")
    project.lock("--resolve-only")
    project.commit()
    read(project, "--output", tmp_path / "before.json", expect=1)
    add_native(index, "kernels 2", {"_C.so": library("libc10.so", NEW)}, "torch")

    project.run("refresh", "--probe=binaries", expect=1)
    assert project.pins("cuda")["kernels"] == "1"
    project.run(
        "report", tmp_path / "before.json", "--baseline", tmp_path / "before.json", expect=3
    )

    project.lock("--upgrade", "--resolve-only")
    [culprit] = project.run("bisect", "--probe=binaries", "--format=json", expect=1).json[
        "culprits"
    ]
    assert [change["package"] for change in culprit["changes"]] == ["kernels"]
    read(project, "--output", tmp_path / "after.json", expect=1)
    project.run("report", tmp_path / "after.json", "--baseline", tmp_path / "before.json", expect=1)


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ("", 1),
        ('system-libraries = ["libcudart.so.12"]', 0),
        ('system-libraries = ["libcudart.so.*"]', 0),
        ('system-libraries = ["libcublas*"]', 1),
    ],
)
def test_a_runtime_of_another_major_must_come_from_the_image(project, index, setting, status):
    extension(index, {"_C.so": library("libcudart.so.12")})
    result = probe(project, setting, cuda="kernels", expect=status)
    if status:
        assert "needs libcudart.so.12, which neither the lock nor" in first_line(result)
        assert "the lock has libcudart.so.13 (nvidia-cuda-runtime)" in result["detail"]


def test_a_library_is_found_by_its_file_name_and_not_its_soname(project, index):
    extension(index, {"_C.so": library("libcudart.so.12")}, "kernels", "torch", "holder")
    extension(index, {"libcudart-0a1b2c3d.so.12": library(soname="libcudart.so.12")}, "holder")
    assert errors_in(probe(project, cuda="kernels", expect=1)) == ["missing-library kernels"]


def test_another_vendors_build_is_mended_by_torch_packages(project, index, vendor):
    add_native_torch(vendor, "2.13.0+rocm7.2", code="gfx942")
    extension(index, {"_C.so": library("libcudart.so.13 libc10_cuda.so")}, "xformers")
    add_native(vendor, "xformers 1+rocm7.2", {"_C.so": library("libamdhip64.so.7")}, "torch")

    result = probe(project, ROCM, rocm="xformers", expect=1)
    assert first_line(result).endswith("it is a cuda build")
    assert 'take it with `torch.packages = ["xformers"]`' in result["detail"]

    probe(project, ROCM + 'torch.packages = ["xformers"]', rocm="xformers", expect=0)


def test_a_cuda_extension_beside_a_cpu_torch_fails(project, index, vendor):
    add_native_torch(vendor, "2.13.0+cpu")
    extension(index, {"_C.so": library("libc10.so libc10_cuda.so", "_ZN3c104cuda4syncEv")})
    result = probe(project, CPU, cpu="kernels", expect=1)
    assert (
        first_line(result) == "`kernels==1` needs libc10_cuda.so, which `torch==2.13.0+cpu` lacks"
    )


def test_a_driver_is_only_there_on_its_own_vendors_targets(project, index):
    add_native(index, "kernels 1", {"_C.so": library("libcuda.so.1")})
    assert "libcuda.so.1" in first_line(probe(project, cpu="kernels", expect=1))
    probe(project, 'allow = { kernels = "never imported here" }', cpu="kernels", expect=0)


def test_torch_without_its_own_runtime_fails(project):
    result = probe(project, 'exclude = ["nvidia-cuda-runtime"]', cuda="torch", expect=1)
    assert "torch/lib/libc10_cuda.so needs libcudart.so.13" in result["detail"]


def test_tvm_ffi_is_judged_as_torch_is(project, index):
    add_native(index, "apache-tvm-ffi 1", {"lib/libtvm_ffi.so": library(defines="TVMFFIOld")})
    extension(index, {"a.so": library("libtvm_ffi.so", "TVMFFINew")}, "kernels", "apache-tvm-ffi")
    result = probe(project, cpu="kernels", expect=1)
    assert first_line(result) == "`kernels==1` needs TVMFFINew, which `apache-tvm-ffi==1` lacks"


CUDA_12, CUDA_13 = "libcudart.so.12", "libcudart.so.13"
OTHER_PYTHON = f"cpython-3{sys.version_info.minor + 1}-x86_64-linux-gnu"


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"a.so": ("libmpi.so.40 libavcodec.so.60 libnvinfer.so.10", "MPI_Init")}, 0),
        ({"a.so": ("", OLD)}, 0),
        ({"a.so": ("", NEW), "b.so": ("", "", NEW)}, 0),
        ({"a_cuda128.so": (CUDA_12,), "a_cuda130.so": (CUDA_13,)}, 0),
        ({"a_cu12.so": (CUDA_12,), "a_cu13.so": (CUDA_13,), "a.so": (CUDA_12,)}, 0),
        ({"cu12/a.so": (CUDA_12,), "cu13/a.so": (CUDA_13,)}, 0),
        ({"a_cuda130.so": (CUDA_13,), "a_rocm72.so": ("libamdhip64.so.7",)}, 0),
        ({"a_torch29.so": ("", NEW), "a_torch213.so": ("", OLD)}, 0),
        ({f"a.{OTHER_PYTHON}.so": (CUDA_12,)}, 0),
        ({"a_cuda118.so": ("libcudart.so.11.0",), "a_cuda128.so": (CUDA_12,)}, 1),
        ({"a_cuda128.so": (CUDA_12,), "a_cpu.so": ()}, 1),
        ({"a_cuda.so": (CUDA_12,), "a_tensorrt.so": ()}, 1),
        ({"sm90/a.so": (CUDA_12,), "sm100/a.so": ()}, 1),
        ({"a_cuda130.so": (CUDA_13,), "b.so": (CUDA_12,)}, 1),
        ({"a_torch29.so": ("", OLD), "a_torch213.so": ("", NEW)}, 1),
        ({"a_torch28.so": ("", NEW), "a_torch29.so": ("", NEW)}, 1),
        ({"a.so": ("libb.so",), "x.libs/libb.so": (CUDA_12,)}, 1),
        ({"a_rocm72.so": ("libamdhip64.so.7",), "b.so": ()}, 1),
    ],
)
@pytest.mark.sampled
def test_only_what_the_target_would_load_is_judged(project, index, files, status):
    extension(index, {path: library(*arguments) for path, arguments in files.items()})
    result = probe(project, cuda="kernels", expect=status)
    assert result["facts"]["not_read"] == {}


def test_weak_symbols_and_other_processors_are_passed_over(project, index):
    extension(index, {"a.so": library(weak=NEW), "b.so": for_arm(library(CUDA_12))})
    assert probe(project, cuda="kernels", expect=0)["facts"]["libraries"] == 6


def test_gpu_variants_are_passed_over_on_a_cpu_target(project, index):
    files = {"a_cpu.so": library(), "a_cuda130.so": library(CUDA_13), "b_cuda.so": library(CUDA_12)}
    add_native(index, "kernels 1", files)
    assert probe(project, cpu="kernels", expect=0)["facts"]["libraries"] == 1


def test_libraries_known_to_be_optional_are_passed_over(project, index):
    cudnn = {"cupy_backends/cuda/libs/cudnn.abi3.so": library("libcudnn.so.8")}
    index.add("cupy-cuda13x 1", files=cudnn)
    attach = {"pydevd_attach_to_process/attach_linux_amd64.so": library(version="GLIBC_2.34")}
    add_native(index, "debugpy 1", attach)
    assert probe(project, cuda="cupy-cuda13x\ndebugpy", expect=0)["facts"]["libraries"] == 0


def test_of_twin_packages_one_is_enough(project, index):
    extension(index, {"a.so": library(CUDA_12)}, "nixl-cu12")
    extension(index, {"a.so": library(CUDA_13)}, "nixl-cu13")
    probe(project, cuda="nixl-cu12\nnixl-cu13", expect=0)
    assert "nixl-cu12" in first_line(probe(project, cuda="nixl-cu12", expect=1))


def test_another_packages_stray_copy_of_a_symbol_does_not_count(project, index):
    extension(index, {"a.so": library("libc10.so", NEW)})
    extension(index, {"b.so": library(defines=NEW)}, "other")
    assert "c10::new" in first_line(probe(project, cuda="kernels\nother", expect=1))


def test_a_glibc_above_the_targets_fails_and_a_high_glibcxx_is_noted(project, index):
    files = {"a.so": library(version="GLIBC_2.34"), "b.so": library(version="GLIBCXX_3.4.30")}
    add_native(index, "kernels 1", files)
    result = probe(project, cpu="kernels", expect=1)
    assert first_line(result) == "`kernels==1` needs glibc 2.34, and the target has 2.28"
    assert "kernels/a.so needs GLIBC_2.34" in result["detail"]

    result = probe(project, 'platform = "x86_64-manylinux_2_34"', cpu="kernels", expect=0)
    assert "note: `kernels==1` needs GLIBCXX_3.4.30" in result["detail"]


def test_a_toolkits_libraries_are_read_only_for_an_old_glibc(project, index):
    files = {"libcusparseLt.so.0": library(version="GLIBC_2.27")}
    add_native(index, "nvidia-cusparselt 1", files, tag="py3-none-manylinux2014_x86_64")
    assert probe(project, cuda="nvidia-cusparselt", expect=0)["facts"]["libraries"] == 0
    old = 'platform = "x86_64-manylinux_2_17"'
    assert "glibc 2.27" in first_line(probe(project, old, cuda="nvidia-cusparselt", expect=1))


def test_torch_must_have_code_for_each_stated_arch(project):
    result = probe(project, 'archs = ["sm75", "sm86"]', cuda="torch", expect=1)
    assert first_line(result) == "`torch==2.13.0` has no code for sm75"
    assert "torch/lib/libtorch_cuda.so has sm80, sm90" in result["detail"]

    by_default = probe(project, cuda="torch", expect=0)
    assert "note: `torch==2.13.0` has no code for sm100" in by_default["detail"]


def test_a_cpu_torch_has_code_for_no_arch(project, index):
    add_native_torch(index, "2.14.0+cpu")
    result = probe(project, 'archs = ["sm90"]', cuda="torch", expect=1)
    assert first_line(result) == "`torch==2.14.0+cpu` has no code for sm90"


def test_other_packages_gaps_are_notes_and_make_a_table(project, index, tmp_path):
    extension(
        index, {"a.so": library(nvidia=fatbin("ptx86")), "b.so": library(nvidia=fatbin("sm70"))}
    )
    result = probe(project, 'archs = ["sm80", "sm90"]', cuda="kernels", expect=0)
    assert result["facts"]["archs"] == {
        "kernels": {"sm80": "none", "sm90": "ptx"},
        "torch": {"sm80": "native", "sm90": "native"},
    }
    text = project.run("verify", "--probe=binaries", "--output", tmp_path / "r.json", expect=0).out
    assert "note: `kernels==1` has no code for sm80 (it has sm70, ptx86)" in text
    assert "note: `kernels==1` serves sm90 by PTX alone" in text

    page = project.run("report", tmp_path / "r.json", "--format=html").out
    row = page.partition('<th scope="row">kernels</th>')[2].partition("</tr>")[0]
    assert [cell.rpartition(">")[2] for cell in row.split("</td>")] == ["none", "PTX only", ""]

    saved = json.loads((tmp_path / "r.json").read_text())
    saved["targets"][0]["probes"][0]["facts"]["archs"] = {"a": [1], "b": {"<i>": {}}}
    (tmp_path / "r.json").write_text(json.dumps(saved))
    assert "&lt;i&gt;" in project.run("report", tmp_path / "r.json", "--format=html").out


def test_amd_code_is_judged_too(project, index, vendor):
    add_native_torch(vendor, "2.13.0+rocm7.2", code="gfx942")
    extension(index, {"a.so": library(amd=compressed(bundle("gfx11-generic")))})
    result = probe(project, ROCM + 'archs = ["gfx942", "gfx1100"]', rocm="kernels", expect=1)
    assert first_line(result) == "`torch==2.13.0+rocm7.2` has no code for gfx1100"
    assert result["facts"]["archs"]["kernels"] == {"gfx942": "none", "gfx1100": "native"}


def test_a_failure_can_be_accepted(project, index):
    extension(index, {"_C.so": library(CUDA_12)})
    accept = '[[accept]]\ncode = "missing-library"\npackage = "{}"\nreason = "never imported"\n'
    probe(project, accept.format("other"), cuda="kernels", expect=1)
    result = probe(project, accept.format("kernels"), cuda="kernels", expect=0)
    assert first_line(result).endswith("beyond 1 accepted")
    assert "[missing-library, accepted]" in result["detail"]


def test_another_processor_is_served_from_here(project, index):
    arm = "py3-none-manylinux_2_28_aarch64"
    add_native(index, "kernels 1", {"a.so": library()})
    add_native(index, "kernels 1", {"a.so": for_arm(library())}, tag=arm)
    project.configure('platform = "aarch64-manylinux_2_28"', cpu="kernels")
    project.lock("--resolve-only")
    [result] = project.run("verify", "--format=json", expect=0).json["targets"]
    assert (result["status"], result["probes"][0]["status"]) == ("skipped", "passed")

    add_native(index, "kernels 2", {"a.so": for_arm(library(CUDA_12))}, tag=arm)
    assert CUDA_12 in project.run("verify", "--with", "kernels==2", expect=1).out


def test_the_wheel_that_an_installer_prefers_is_the_one_read(project, index):
    for tag, needs in [("2_17", ""), ("2_28", CUDA_12), ("2_34", "")]:
        add_native(
            index, "kernels 1", {"a.so": library(needs)}, tag=f"py3-none-manylinux_{tag}_x86_64"
        )
    assert CUDA_12 in first_line(probe(project, cpu="kernels", expect=1))


@pytest.mark.parametrize("where", ["url", "path"])
def test_a_wheel_given_by_its_address_is_read(project, index, where):
    file = add_native(index, "kernels 1", {"a.so": library(CUDA_12)})
    project.write(file.filename, file.data)
    source = f"http://{index.host}/files/" if where == "url" else "./"
    result = probe(project, cpu=f"kernels @ {source}{file.filename}", expect=1)
    assert errors_in(result) == ["missing-library kernels"]


def test_what_could_not_be_read_is_named(project, index):
    index.add("legacy 1", tag="sdist")
    extension(index, {"a.so": library("libc10.so", NEW), "cut.so": library()[:100]})
    result = probe(project, 'torch.provided = "2.13.0"', rocm="legacy\nkernels", expect=3)
    assert first_line(result).startswith("the wheel of `kernels` could not be read: kernels/cut.so")
    assert result["detail"].splitlines()[-1] == (
        "note: not read: kernels/cut.so (the table of sections runs past the end of the file), "
        "legacy (built from source), torch (provided)"
    )
    assert "note: not judged: `kernels` needs libc10.so" in result["detail"]


def test_gpu_code_in_an_unknown_format_costs_only_its_own_check(project, index):
    unknown = b"CCOB\x09\0\1\0"
    files = {"lib/libtorch_cpu.so": library(), "lib/libtorch_cuda.so": library(amd=unknown)}
    add_native(index, "torch 2.14.0", files)
    extension(index, {"a.so": library("", NEW, amd=unknown)})
    result = probe(project, 'archs = ["sm90"]', cuda="kernels", expect=1)
    assert errors_in(result) == ["missing-symbol kernels"]
    assert "format 9" in result["facts"]["not_read"]["the GPU code of kernels/a.so"]


def test_a_vendors_package_that_is_built_on_torch_is_read(project, index):
    extension(index, {"a.so": library("libc10.so", NEW)}, "nvidia-ext")
    assert errors_in(probe(project, cuda="nvidia-ext", expect=1)) == ["missing-symbol nvidia-ext"]


def test_a_wheel_with_only_another_processors_libraries_is_noted(project, index):
    add_native(index, "kernels 1", {"a.so": for_arm(library())})
    assert "none of them is for x86_64" in probe(project, cpu="kernels", expect=0)["detail"]


def test_refresh_holds_a_release_that_breaks_another_file_of_a_broken_package(project, index):
    side = {"side.so": library("libnppc.so.13")}
    add_native(index, "kernels 1", side | {"_C.so": library()})
    project.configure(cuda="kernels")
    project.lock("--resolve-only")
    add_native(index, "kernels 2", side | {"_C.so": library("libnppc.so.13")})
    project.run("refresh", "--probe=binaries", expect=1)
    assert project.pins("cuda") == {"kernels": "1"}


def test_a_damaged_torch_library_blames_no_extension(project, index):
    add_native(index, "torch 2.14.0", {"lib/libc10.so": library(defines=OLD)[:100]})
    extension(index, {"a.so": library("libc10.so", OLD)})
    result = probe(project, cpu="kernels", expect=3)
    assert "not judged: `kernels` needs torch's symbols" in result["detail"]


def test_a_platform_that_is_not_linux_is_skipped(project, index):
    index.add("six 1")
    result = probe(project, 'platform = "macos"', cpu="six", expect=3)
    assert (result["status"], "macos" in result["detail"]) == ("skipped", True)


def test_a_provided_torch_is_read_only_when_a_wheel_links_it(project, index, vendor):
    add_native_torch(vendor, "2.13.0+cpu")
    extension(index, {"a.so": library()}, "plain")
    extension(index, {"a.so": library("libc10.so", NEW)})
    assert probe(project, PROVIDED, cpu="plain", expect=0)["facts"]["not_read"] == {
        "torch": "provided"
    }
    assert downloads(vendor) == []
    result = probe(project, PROVIDED, cpu="kernels", expect=1)
    assert first_line(result).endswith("which the provided `torch==2.13.0` lacks")


@pytest.mark.parametrize(("needs", "status"), [(CUDA_13, 0), ("libcufft.so.12", 0), (CUDA_12, 1)])
def test_an_image_has_the_toolkit_of_its_torch_and_no_other(project, index, needs, status):
    extension(index, {"a.so": library(needs)})
    config = 'torch = { provided = "2.13.0", index = "cu130" }'
    assert needs in probe(project, config, cuda="kernels", expect=status)["detail"]


def test_a_link_error_is_reported_even_if_no_environment_can_be_built(project, index, vendor):
    extension(index, {"a.so": library(CUDA_12)})
    project.configure(cuda="kernels")
    project.lock("--resolve-only")
    vendor.failure = 503
    run = project.run("verify", expect=1)
    assert ("could not tell" in run.out, "[missing-library]" in run.out) == (True, True)


def test_a_wheel_out_of_reach_hides_no_fault_and_causes_none(project, index):
    extension(index, {"a.so": library(CUDA_13)}, "good")
    extension(index, {"a.so": library("libc10.so", NEW)})
    project.configure(cuda="good\nkernels")
    project.lock("--resolve-only")
    index.intercept = lambda it: "files/nvidia" in it.path and it.reply(503)
    assert errors_in(read(project, expect=1)) == ["missing-symbol kernels"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-30], lambda data: data.replace(b"entry", b"Entry")],
    ids=["cut", "altered"],
)
def test_a_damaged_wheel_is_never_a_pass(project, index, damage):
    data = add_native(index, "kernels 1", {"a.so": library()}).data
    project.configure(cpu="kernels")
    project.lock("--resolve-only")
    index.intercept = lambda it: it.path.endswith(".whl") and it.reply(200, damage(data))
    assert "is not a readable wheel" in read(project, expect=3)["detail"]


def test_only_libraries_are_fetched_and_none_of_a_toolkit(project, index):
    ballast = os.urandom(2**20)
    extension(index, {"weights.bin": ballast, "a.so": library(), "more.bin": ballast})
    add_native(index, "nvidia-cublas 13", {"libcublas.so.13": library() + ballast})
    project.configure(cuda="kernels\nnvidia-cublas")
    project.lock("--resolve-only")
    spans = []
    index.intercept = lambda it: it.path.endswith(".whl") and spans.append(it.headers["Range"])

    run = project.run("verify", "--probe=binaries", expect=0)

    bounds = [span.removeprefix("bytes=").split("-") for span in spans]
    assert sum(int(last) - int(first or 0) for first, last in bounds) < len(ballast) / 2
    assert "reading the libraries of " in run.err


def test_no_wheel_is_read_twice_by_any_target_or_command(project, index):
    extension(index, {"a.so": library("libc10.so", OLD)})
    project.configure('[targets.other]\naccelerator = "cuda"', cuda="kernels", other="kernels")
    project.lock("--resolve-only")
    cold = read(project, "-t", "cuda", expect=0)
    index.requests.clear()

    assert read(project, "-t", "cuda", expect=0)["detail"] == cold["detail"]
    read(project, "-t", "other", expect=0)
    assert index.requests == []
    index.intercept = lambda it: it.is_ours and it.path.endswith(".whl") and it.reply(503)
    assert project.check("--online").status == 0


def test_a_damaged_cache_is_read_anew(project, index, tmp_path):
    extension(index, {"a.so": library("libc10.so", NEW)})
    cold = probe(project, cuda="kernels", expect=1)
    kept = list(tmp_path.glob("cache/lockmatrix-v1/wheels-*/*/*"))
    assert kept
    for file in kept:
        file.write_bytes(file.read_bytes()[:-9])
    assert read(project, expect=1)["detail"] == cold["detail"]


def test_an_index_with_no_hashes_or_ranges_serves_and_may_replace_a_wheel(project, index):
    index.hashes = False
    index.intercept = lambda it: it.headers.__delitem__("Range")
    add_native(index, "kernels 1", {"a.so": library()})
    probe(project, "hashes = false", cpu="kernels", expect=0)
    add_native(index, "kernels 1", {"a.so": library(CUDA_12)})
    assert CUDA_12 in read(project, expect=1)["detail"]


def test_under_python_it_reads_the_installed_libraries(project):
    run = project.run("verify", "--python", sys.executable, "--probe=binaries", expect=0)
    assert re.search(r"no link error found in \d\d+ libraries", run.out)
