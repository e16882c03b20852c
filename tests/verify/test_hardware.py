import os

import pytest

from lockmatrix.model.platforms import Platform
from lockmatrix.verify.hardware import Device, detect_devices, gpu_architectures


class Machine:
    """A root folder laid out as the kernel's drivers lay out theirs."""

    def __init__(self, root):
        self.root = root

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def remove(self, path):
        (self.root / path).unlink()

    def add_nvidia(self, minor, model):
        self.write("sys/module/nvidia/version", "580.65.06")
        self.write(
            f"proc/driver/nvidia/gpus/0000:{0xC0 - minor:02x}:00.0/information",
            f"Model: \t\t {model}\nBus Location: \t 0000:{0xC0 - minor:02x}:00.0\n"
            f"GPU UUID: \t GPU-{minor}a{minor}\nDevice Minor: \t {minor}",
        )
        for node in ("nvidiactl", "nvidia-uvm", f"nvidia{minor}"):
            self.write(f"dev/{node}")

    def add_kfd_node(self, number, **properties):
        text = "\n".join(f"{key} {value}" for key, value in properties.items())
        self.write(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", text)
        self.write("dev/kfd")

    def add_amd(self, number, version):
        self.add_kfd_node(0, cpu_cores_count=64, simd_count=0, vendor_id=0, gfx_target_version=0)
        minor = 127 + number
        self.add_kfd_node(
            number,
            simd_count=1216,
            gfx_target_version=version,
            vendor_id=4098,
            drm_render_minor=minor,
        )
        self.write(f"dev/dri/renderD{minor}")

    def add_pci(self, address, device, vendor="0x8086", pci_class="0x030000", minor=192):
        card = f"sys/bus/pci/devices/{address}"
        for name, value in {"vendor": vendor, "device": device, "class": pci_class}.items():
            self.write(f"{card}/{name}", value)
        self.write(f"{card}/drm/renderD{minor}/dev", f"226:{minor}")
        self.write(f"dev/dri/renderD{minor}")

    @property
    def devices(self):
        return list(detect_devices(self.root))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_VISIBLE_DEVICES", "GFX_VERSION"))]:
        monkeypatch.delenv(name)
    return Machine(tmp_path)


def test_a_machine_without_sysfs_has_no_device(machine):
    assert detect_devices(machine.root) == ()


def test_every_vendor_is_found_on_one_machine(machine):
    machine.add_nvidia(0, "NVIDIA H100 80GB HBM3")
    machine.add_amd(1, 90402)
    machine.write("sys/class/drm/renderD128/device/product_name", "AMD Instinct MI300X")
    machine.add_pci("0000:29:00.0", "0x0bd5", pci_class="0x038000")
    assert machine.devices == [
        Device("cuda", "NVIDIA H100 80GB HBM3", None),
        Device("rocm", "AMD Instinct MI300X", "gfx942"),
        Device("xpu", "Intel Data Center GPU Max", None),
    ]


def test_a_container_has_only_the_nvidia_gpus_passed_in(machine):
    machine.add_nvidia(0, "NVIDIA A100")
    machine.add_nvidia(1, "NVIDIA L4")
    machine.remove("dev/nvidia0")
    assert [device.name for device in machine.devices] == ["NVIDIA L4"]
    machine.remove("dev/nvidia1")
    assert machine.devices == []


def test_nvidia_nodes_need_a_driver_but_no_description(machine):
    machine.write("dev/nvidiactl")
    machine.write("dev/nvidia3")
    assert machine.devices == []
    machine.write("usr/bin/nvidia-smi")
    assert machine.devices == [Device("cuda", "NVIDIA GPU", None)]


def test_wsl_has_an_nvidia_gpu_only_with_its_library(machine):
    machine.write("dev/dxg")
    assert machine.devices == []
    machine.write("usr/lib/wsl/lib/libcuda.so.1")
    assert [device.accelerator for device in machine.devices] == ["cuda"]


@pytest.mark.parametrize(
    ("version", "arch"),
    [(90010, "gfx90a"), (90500, "gfx950"), (110000, "gfx1100"), (110501, "gfx1151"), (0, None)],
)
def test_amd_archs_are_decoded(machine, version, arch):
    machine.add_amd(1, version)
    assert machine.devices == [Device("rocm", f"AMD {arch or 'GPU'}", arch)]


@pytest.mark.parametrize("node", ["dev/kfd", "dev/dri/renderD128"])
def test_amd_needs_both_of_its_nodes(machine, node):
    machine.add_amd(1, 90402)
    machine.remove(node)
    assert machine.devices == []


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="permissions do not apply")
def test_a_node_of_another_group_is_no_device(machine):
    machine.add_amd(1, 90402)
    (machine.root / "dev/kfd").chmod(0)
    assert machine.devices == []


@pytest.mark.parametrize("version", [90012, 100307])
def test_ryzen_graphics_do_not_count_but_the_card_beside_them_does(machine, version):
    machine.add_amd(1, version)
    machine.add_amd(2, 110002)
    assert [device.arch for device in machine.devices] == ["gfx1102"]


@pytest.mark.parametrize("version", [110003, 100303, 100305, 100306, 110502, 110503])
def test_ryzen_graphics_that_torch_has_code_for_count(machine, version):
    machine.add_amd(1, version)
    assert len(machine.devices) == 1


def test_so_do_any_that_are_told_to_run_anothers_code(machine, monkeypatch):
    machine.add_amd(1, 90012)
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.0")
    assert [device.arch for device in machine.devices] == ["gfx90c"]


@pytest.mark.parametrize(
    ("value", "names"),
    [
        *((each, "") for each in ("", "NoDevFiles", "none", "-1,0", "2", "0,0", "GPU-", "GPU-9")),
        *((each, "A") for each in ("0", "0,-1,1", "0,2,1", " 0gpu", "GPU-1a", "GPU-1a1,1")),
        *((each, "BA") for each in ("1,0", "GPU-0,GPU-1")),
        ("MIG-1", "AB"),
    ],
)
def test_nvidias_variable_is_read_as_torch_reads_it(machine, monkeypatch, value, names):
    machine.add_nvidia(0, "B")
    machine.add_nvidia(1, "A")  # which comes first on the bus
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert "".join(device.name for device in machine.devices) == names


def test_only_a_visible_gpus_architecture_counts(machine, monkeypatch):
    machine.write("usr/bin/nvidia-smi", "#!/bin/sh\necho '6.1, GPU-a'; echo '9.0, GPU-b'")
    (machine.root / "usr/bin/nvidia-smi").chmod(0o755)
    for value, archs in [("0", ["sm61"]), ("GPU-b", ["sm90"])]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        assert gpu_architectures("cuda", machine.root) == archs


@pytest.mark.parametrize(
    ("variables", "archs"),
    [
        ({"CUDA": "2"}, ["gfx950"]),
        ({"CUDA": "-1", "HIP": "1"}, ["gfx942"]),
        ({"CUDA": "1", "HIP": ""}, []),
        ({"CUDA": "-1", "ROCR": "2,1"}, ["gfx942", "gfx950"]),
        ({"ROCR": "2,1", "HIP": "0"}, ["gfx950"]),
        ({"ROCR": "-1"}, []),
        ({"HIP": "0"}, []),  # the Ryzen graphics have a number too
    ],
)
def test_amds_variables_are_too(machine, monkeypatch, variables, archs):
    for number, version in enumerate([90012, 90402, 90500], start=1):
        machine.add_amd(number, version)
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    assert gpu_architectures("rocm", machine.root) == archs
    assert len(machine.devices) == len(archs)


@pytest.mark.parametrize(("mask", "count"), [("-1", 0), ("0.0", 1), ("", 1)])
def test_intels_mask_may_hide_them_all(machine, monkeypatch, mask, count):
    machine.add_pci("0000:03:00.0", "0x56a0")
    monkeypatch.setenv("ZE_AFFINITY_MASK", mask)
    assert len(machine.devices) == count


def test_riscv_has_the_glibc_that_uv_assumes():
    assert Platform.parse("riscv64-unknown-linux", "3.12").glibc == 39


def test_unreadable_amd_nodes_are_passed_over_and_the_rest_kept_in_order(machine):
    machine.add_amd(10, 90500)
    machine.add_amd(9, 90402)
    machine.add_kfd_node(1, vendor_id="garbled")
    (machine.root / "sys/class/kfd/kfd/topology/nodes/2/properties").mkdir(parents=True)
    assert [device.arch for device in machine.devices] == ["gfx942", "gfx950"]


@pytest.mark.parametrize(
    ("address", "device", "names"),
    [
        ("0000:03:00.0", "0x56a0", ["Intel Arc A-Series"]),
        ("0000:00:05.0", "0xe20b", ["Intel Arc B-Series"]),
        ("0000:00:02.0", "0x64a0", ["Intel Arc (Lunar Lake)"]),
        ("0000:4d:00.0", "0x674c", ["Intel GPU 674c"]),
        pytest.param("0000:00:02.0", "0x9a49", [], id="tiger-lake"),
        pytest.param("0000:00:02.0", "0x7d45", [], id="meteor-lake-u"),
        pytest.param("0000:03:00.0", "0x4905", [], id="iris-xe-max"),
    ],
)
def test_only_supported_intel_gpus_count(machine, address, device, names):
    machine.add_pci(address, device)
    assert [found.name for found in machine.devices] == names


def test_other_pci_devices_are_not_intel_gpus(machine):
    machine.add_pci("0000:01:00.0", "0x1593", pci_class="0x020000")
    machine.add_pci("0000:02:00.0", "0x2000", vendor="0x1a03")
    assert machine.devices == []


def test_an_intel_gpu_needs_its_own_render_node(machine):
    machine.add_pci("0000:00:02.0", "0x9a49", minor=128)
    machine.add_pci("0000:03:00.0", "0x56a0", minor=129)
    machine.remove("dev/dri/renderD129")
    assert machine.devices == []
