"""The three places that torch can come from."""

import pytest

LINUX = 'platform_system == "Linux"'
PORTABLE = ("sympy>=1.13", "jinja2")
PORTABLE_PINS = {"sympy": "1.14", "jinja2": "3", "mpmath": "1"}
XPU = '[targets.xpu]\ntorch.index = "xpu"\n'
ROCM = '[targets.rocm]\ntorch = { provided = "2.13.0", index = "rocm7.2" }\n'
CPU = '[targets.cpu]\ntorch = { provided = "2.13.0", index = "cpu" }\n'


@pytest.fixture(autouse=True)
def releases(index, vendor):
    """The default index has the CUDA build, and the vendor's has the XPU one."""
    cuda = ("nvidia-cublas==13", "cuda-toolkit==13", "never-seen==1", "triton==3.7")
    for version in ("2.13.0", "2.16.0"):
        index.add(f"torch {version}", *PORTABLE, *(f"{each}; {LINUX}" for each in cuda))
    index.add("nvidia-cublas 13")
    index.add("cuda-toolkit 13", "toolkit-part")
    index.add("toolkit-part 1")
    index.add("never-seen 1")
    index.add("triton 3.7", "triton-part")
    index.add("triton-part 1")
    index.add("sympy 1.12")
    index.add("sympy 1.14", "mpmath")
    index.add("mpmath 1")
    index.add("jinja2 3")
    index.add("xgrammar 1", "torch", f"triton; {LINUX}")
    vendor.add("torch 2.13.0+xpu", *PORTABLE, "triton-xpu==3.7", "unheard-of-rt==2")
    vendor.add("triton-xpu 3.7")
    vendor.add("unheard-of-rt 2")


def test_the_default_torch_comes_with_all_that_it_needs(project, vendor):
    project.configure(cuda="torch==2.13.0")

    project.lock()

    assert project.pins("cuda").keys() == {
        *("torch", "nvidia-cublas", "cuda-toolkit", "toolkit-part", "never-seen"),
        *("triton", "triton-part", *PORTABLE_PINS),
    }
    assert vendor.requests == []


def test_a_provided_torch_leaves_only_its_portable_needs(project, vendor, resolver):
    project.configure(resolver + ROCM, rocm="xgrammar")

    project.lock()

    assert project.pins("rocm") == {"xgrammar": "1", **PORTABLE_PINS}
    assert "# provided: torch==2.13.0\n" in project.read("requirements/rocm.txt")
    assert vendor.requests == []


def test_the_macos_wheel_shows_what_is_portable(project, index):
    linux, mac = "py3-none-manylinux_2_28_x86_64", "py3-none-macosx_14_0_arm64"
    index.add("torch 2.14.0", "jinja2==3", "never-seen>=1", tag=linux)
    index.add("torch 2.14.0", "jinja2==3", tag=mac)
    project.configure('torch.provided = "2.14.0"', rocm="torch")

    project.lock()

    assert project.pins("rocm") == {"jinja2": "3"}


def test_a_provided_torch_binds_by_the_specifiers_of_its_own_version(project, index):
    index.add("torch 2.5.0", "sympy<1.13")
    project.configure('torch.provided = "2.5.0"', rocm="xgrammar")
    project.lock()
    assert project.pins("rocm") == {"xgrammar": "1", "sympy": "1.12"}

    project.edit("lockmatrix.toml", "2.5.0", "2.13.0")
    run = project.plan()

    assert run.moves["rocm", "torch"] == ("2.5.0", "2.13.0")
    assert run.reasons["rocm", "sympy"] == "torch 2.13.0 needs sympy>=1.13"


def test_a_provided_torch_holds_back_what_needs_a_newer_one(project, index):
    index.add("xgrammar 2", "torch>=2.16")
    project.configure(ROCM, rocm="xgrammar")

    project.lock()

    assert project.pins("rocm")["xgrammar"] == "1"


@pytest.mark.parametrize("line", ["torch==2.16.0", "xgrammar==2"])
def test_a_line_that_needs_another_torch_than_the_provided_one_conflicts(project, index, line):
    index.add("xgrammar 2", "torch>=2.16")
    project.configure(ROCM, rocm=line)

    run = project.refused()

    for evidence in ("no version of `torch`", "requirements/rocm.in:1", "torch.provided"):
        assert evidence in run.out


def test_a_vendor_package_that_another_package_needs_stays(project, index):
    index.add("app 1", "torch", "never-seen")
    project.configure(ROCM, rocm="app")

    project.lock()

    assert project.pins("rocm") == {"app": "1", "never-seen": "1", **PORTABLE_PINS}


def test_the_rest_of_a_provided_family_is_left_out_but_not_its_needs(project, index):
    index.add("torchvision 0.28.0", "torch==2.13.0", "pillow")
    index.add("torchvision 0.31.0", "torch==2.16.0", "pillow")
    index.add("pillow 1")
    project.configure(ROCM, rocm="torchvision")

    project.lock()

    assert project.pins("rocm") == {"pillow": "1", **PORTABLE_PINS}
    assert "torchvision==0.28.0" in project.read("requirements/rocm.txt")


def test_a_cpu_target_keeps_a_triton_only_if_another_package_asks(project):
    project.configure(CPU, cpu="xgrammar")
    project.lock()
    assert project.pins("cpu").keys() == {"xgrammar", "triton", "triton-part", *PORTABLE_PINS}

    project.configure(CPU, cpu="torch")
    project.lock()
    assert project.pins("cpu") == PORTABLE_PINS


def test_a_provided_torch_that_no_index_has_is_bad_configuration(project):
    project.configure('torch.provided = "2.99.0"', rocm="xgrammar")

    assert "lockmatrix.toml:2" in project.refused(status=2).err


def test_a_vendor_index_gives_its_build_and_one_triton(project, vendor, resolver):
    project.configure(resolver + XPU, xpu="xgrammar")

    project.lock()

    from_vendor = {"torch": "2.13.0+xpu", "triton-xpu": "3.7", "unheard-of-rt": "2"}
    assert project.pins("xpu") == {"xgrammar": "1", **from_vendor, **PORTABLE_PINS}
    assert project.hashes("xpu", "torch") == {vendor.release("torch 2.13.0+xpu")[0].sha256}
    assert "/simple/xpu/torch/" in vendor.requests
    assert vendor.host not in project.read("requirements/xpu.txt")
    assert "routing" not in project.read("requirements/xpu.txt")
    assert project.check().status == 0


def test_a_vendors_copies_of_common_packages_are_ignored(project, index, vendor, resolver):
    index.add("six 1")
    index.add("requests 2.32")
    for stale in ("six 99", "requests 2.28", "sympy 99", "jinja2 3"):
        vendor.add(stale, files={"planted.py": ""})
    project.configure(resolver + XPU, xpu="torch\nsix\nrequests")

    project.lock()

    assert project.pins("xpu").items() >= {"six": "1", "requests": "2.32", **PORTABLE_PINS}.items()
    assert project.hashes("xpu", "jinja2") == {index.release("jinja2 3")[0].sha256}


def test_a_common_package_is_never_taken_from_the_vendor(project, vendor):
    vendor.add("six 99")
    project.configure(XPU, xpu="torch\nsix")

    assert "requirements/xpu.in:2" in project.refused().out


def test_torch_never_falls_back_to_the_default_index(project, resolver):
    project.configure(resolver + XPU, xpu="torch==2.16.0")

    run = project.refused()

    assert "requirements/xpu.in:1" in run.out
    assert "lockmatrix-routing" not in run.out


def test_a_family_member_that_arrives_indirectly_is_routed_too(project, index, vendor):
    index.add("timm 1", "torchvision")
    index.add("torchvision 0.28.0", "torch==2.13.0")
    index.add("torchvision 0.31.0", "torch==2.16.0")
    vendor.add("torchvision 0.28.0+xpu", "torch==2.13.0")
    project.configure(XPU, xpu="timm")

    project.lock()

    assert project.pins("xpu")["torchvision"] == "0.28.0+xpu"


def test_a_family_member_that_the_vendor_lacks_does_not_fall_back(project, index):
    index.add("timm 1", "torchvision")
    index.add("torchvision 0.28.0", "torch==2.13.0")
    project.configure(XPU, xpu="timm")

    assert "torchvision" in project.refused().out


@pytest.mark.parametrize("part", ["rocm-sdk-core", "never-seen-core"])
def test_what_a_vendor_package_needs_from_its_own_index_is_routed(project, vendor, part):
    vendor.remove("torch 2.13.0+xpu")
    vendor.add("torch 2.13.0+rocm7.14", "rocm[libraries]==7.14")
    vendor.add("rocm 7.14", f'{part}==7.14; extra == "libraries"')
    vendor.add(f"{part} 7.14")
    project.configure('torch.index = "rocm7.14"', rocm="torch")

    project.lock()

    assert project.pins("rocm") == {"torch": "2.13.0+rocm7.14", "rocm": "7.14", part: "7.14"}


def test_the_needs_of_a_build_that_is_not_chosen_play_no_part(project, vendor):
    vendor.add("torch 2.8.0+xpu", "pytorch-triton-xpu==3.4", "retired-rt==1")
    vendor.add("pytorch-triton-xpu 3.4")
    vendor.add("retired-rt 1", "unheard-of-rt==1")
    vendor.add("unheard-of-rt 1")
    project.configure(XPU, xpu="torch")

    project.lock()

    from_vendor = {"torch": "2.13.0+xpu", "triton-xpu": "3.7", "unheard-of-rt": "2"}
    assert project.pins("xpu") == {**from_vendor, **PORTABLE_PINS}


def test_a_torch_that_nothing_needs_plays_no_part(project, index):
    index.add("kernels 1", "triton", "sympy<1.13")
    project.configure(XPU, xpu="kernels")

    project.lock()

    assert project.pins("xpu").keys() == {"kernels", "triton", "triton-part", "sympy"}


def test_a_triton_is_dropped_only_for_a_provider_that_is_in_the_lock(project, index):
    index.add("kernels 1", "triton")
    project.configure(XPU, xpu="kernels")

    project.lock()

    assert project.pins("xpu").keys() == {"kernels", "triton", "triton-part"}


def test_an_input_cannot_add_a_second_triton(project):
    project.configure(XPU, xpu="torch\ntriton")

    assert "two-tritons" in project.refused("--format", "json").codes


def test_a_labelled_pin_stays_when_the_vendor_publishes(project, index, vendor):
    project.configure(XPU, xpu="torch")
    project.lock()
    vendor.add("torch 2.14.0+xpu", *PORTABLE, "triton-xpu==3.7", "unheard-of-rt==2")
    index.add("six 1")
    project.write("requirements/xpu.in", "torch\nsix")

    assert project.plan().moves == {("xpu", "six"): (None, "1")}
    assert project.plan("-P", "torch").moves == {("xpu", "torch"): ("2.13.0+xpu", "2.14.0+xpu")}


def test_a_change_of_source_keeps_the_version_of_torch(project, vendor):
    vendor.add("torch 2.16.0+xpu")
    project.seed("requirements/xpu.txt", "torch==2.13.0")
    project.configure(XPU, xpu="torch")

    assert project.plan().moves["xpu", "torch"] == ("2.13.0", "2.13.0+xpu")


def test_builds_with_and_without_a_label_are_one_version(project, vendor):
    vendor.remove("torch 2.13.0+xpu")
    for version in ("2.13.0", "2.14.0"):
        vendor.add(f"torch {version}+cpu", tag="py3-none-manylinux_2_28_x86_64")
    vendor.add("torch 2.13.0", tag="py3-none-macosx_14_0_arm64")
    mac = '[targets.mac]\naccelerator = "cpu"\nplatform = "aarch64-apple-darwin"'
    config = f'same-version = ["torch"]\ntorch.index = "cpu"\n{mac}'
    project.configure(config, cpu="torch", mac="torch")

    project.lock()

    assert project.pins("cpu") == {"torch": "2.13.0+cpu"}
    assert project.pins("mac") == {"torch": "2.13.0"}
    assert project.check().status == 0


def test_all_three_sources_agree_on_torch_and_then_rest(project, index, vendor):
    inputs = dict.fromkeys(("cpu", "cuda", "rocm", "xpu"), "xgrammar")
    project.configure('same-version = ["torch"]\n' + CPU + ROCM + XPU, **inputs)
    project.lock()
    first = project.snapshot()
    index.requests.clear()
    vendor.requests.clear()

    project.lock()

    assert project.pins("cuda")["torch"] == "2.13.0"
    assert project.snapshot() == first
    assert index.requests == vendor.requests == []
