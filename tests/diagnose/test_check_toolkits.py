"""What the pins alone say of torch, CUDA and the driver, and what file lists say of clashes."""

import pytest
from support.compiling import headed

ARM = 'platform = "aarch64-manylinux_2_28"\n'


def check(project, pins, config="", target="cuda"):
    """Check another tool's lock of these pins, where torch needs all that follows it."""
    lines = []
    for pin in pins.split():
        is_torchs = pin.startswith(("nvidia-", "cuda-"))
        lines.append(
            f"{pin}\n    # via {'torch' if is_torchs else f'-r requirements/{target}.in'}\n"
        )
    names = [
        pin.partition("==")[0] for pin in pins.split() if not pin.startswith(("nvidia-", "cuda-"))
    ]
    project.configure(config, **{target: "\n".join(names)})
    project.write(f"requirements/{target}.txt", headed("uv pip compile", "".join(lines)))
    return project.check()


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("cu121torch2.3", "torch2.3, and the target has torch 2.8.0+cu128"),
        ("rocm6.4", "rocm, and target `cuda` needs cuda"),
        ("cu118", "CUDA 11, and the target has CUDA 12"),
        ("pt27cu130", "CUDA 13 and pt27"),
        ("torch2100cu128", "torch2100"),
        ("cu128torch2.9.0andhigher.post4", "torch2.9.0andhigher"),
        ("cu126", None),
        ("cu12torch2.8cxx11abitrue", None),
        ("torch280cu128", None),
        ("pt28cu129", None),
        ("cu128torch2.7.0andhigher", None),
        ("cpu", None),
        ("git8907517.d20251120", None),
    ],
)
def test_a_label_must_name_this_torch_toolkit_and_vendor(project, label, words):
    found = check(project, f"torch==2.8.0+cu128 kernels==1.0+{label}").findings("mixed-builds")
    assert [words in each["message"] for each in found] == ([True] if words else [])
    assert all(each["package"] == "kernels" and each["line"] for each in found)


def test_the_label_of_a_wheel_given_by_url_counts(project):
    url = "http://127.0.0.1:9/kernels-1.0%2Bcu12torch2.3-py3-none-any.whl"
    project.configure(cuda=f"torch\nkernels @ {url}")
    project.write("requirements/cuda.txt", f"kernels @ {url}\ntorch==2.8.0+cu128\n")
    assert "torch2.3" in project.check().findings("mixed-builds")[0]["message"]


@pytest.mark.parametrize(
    "pins",
    [
        "torch==2.13.0+cu130",
        "torch==2.13.0 cuda-toolkit==13.0.3",
        "torch==2.13.0 nvidia-nccl-cu13==2",
    ],
)
@pytest.mark.parametrize(
    ("config", "codes"),
    [
        ('archs = ["sm61", "sm90"]', ["no-gpu-code"]),
        ('driver = "570"', ["old-driver"]),
        ('driver = "580.65.06"\narchs = ["sm75"]', []),
        ("", []),
    ],
)
def test_cuda_13_needs_a_newer_gpu_and_driver(project, pins, config, codes):
    run = check(project, pins, config)
    assert (run.codes, run.status) == (codes, 1 if codes else 0)
    assert all(each["package"] == "torch" for each in run.json["findings"])


def test_a_provided_torch_has_the_cuda_of_its_index(project, index):
    index.add("torch 2.13.0")
    config = 'torch = { provided = "2.13.0", index = "cu130" }\narchs = ["sm70"]\n'
    project.configure(config, cuda="torch")
    project.lock_despite("no-gpu-code")
    assert project.check().codes == ["no-gpu-code"]
    project.configure(config + 'driver = "570"', cuda="torch")
    assert project.check().codes == ["no-gpu-code", "old-driver"]


def test_a_twin_for_an_older_cuda_excuses_a_package(project):
    old = 'driver = "570"'
    assert "old-driver" in check(project, "torch==2.8.0+cu128 nixl-cu13==1", old).codes
    assert (
        "old-driver"
        not in check(project, "torch==2.8.0+cu128 nixl-cu13==1 nixl-cu12==1", old).codes
    )


def test_a_shared_driver_binds_only_cuda_targets(project):
    config = 'driver = "470"\nallow = { nixl-cu13 = "unused" }'
    assert check(project, "nixl-cu13==1", config, "cpu").codes == ["unmatched"]


@pytest.mark.parametrize(
    ("pins", "config", "codes"),
    [
        ("torch==2.9.1", ARM, ["wrong-build"]),
        ("torch==2.9.1+cu128", ARM, []),
        ("torch==2.11.0 cuda-toolkit==13.0.2", ARM, []),
        ("torch==2.9.1 nvidia-nccl-cu12==2", "", []),
    ],
)
def test_the_default_index_had_no_cuda_for_arm(project, pins, config, codes):
    assert check(project, pins, config).codes == codes


def test_two_owners_of_one_file_are_reported_online(project, index):
    for name in ("onnxruntime", "onnxruntime-gpu"):
        index.add(f"{name} 1", files={"onnxruntime/__init__.py": name, "onnxruntime/same.py": ""})
    index.add("ocr 1", "onnxruntime")
    project.configure(cpu="ocr\nonnxruntime-gpu")
    project.lock()

    assert project.check().codes == []
    run = project.check("--online")

    assert (run.status, run.codes) == (1, ["file-clash"])
    assert run.json["findings"][0]["package"] == "onnxruntime"
    assert run.json["findings"][0]["message"].splitlines()[1:3] == [
        "  onnxruntime/__init__.py",
        "  requirements/cpu.in -> ocr -> onnxruntime",
    ]


@pytest.mark.parametrize(
    ("one", "other", "clashes"),
    [
        ({"x/a.py": "1"}, {"b-1.data/purelib/x/a.py": "2"}, True),
        ({"x.py": "1"}, {"x.py": "2"}, True),
        ({"nv/lib/libnccl.so.2": "12"}, {"nv/lib/libnccl.so.2": "13"}, True),
        ({"x/a.py": "1"}, {"x/a.py": "1"}, False),
        ({"ns/__init__.py": "", "ns/a.py": ""}, {"ns/__init__.py": "#", "ns/b.py": ""}, False),
        ({"config/README.md": "1"}, {"config/README.md": "2"}, False),
        ({"a/a.py": "", "helper.py": "1"}, {"b/b.py": "", "helper.py": "2"}, False),
        ({"tests/test_a.py": "1", "LICENSE": "1"}, {"tests/test_a.py": "2", "LICENSE": "2"}, False),
        ({"ns/__init__.py": "", "ns/a/a.py": ""}, {"ns/__init__.py": "#", "ns/b/b.py": ""}, False),
    ],
)
def test_only_clashes_that_can_matter_are_reported(project, index, one, other, clashes):
    index.add("a 1", files=one)
    index.add("b 1", files=other)
    project.configure(cpu="a\nb")
    project.lock("--resolve-only")
    assert len(project.check("--online").findings("file-clash")) == clashes
