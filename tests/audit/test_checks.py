"""Each check, called directly: on facts that have its fault, and on facts that have none."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.audit.table import Need, checks_at
from lockmatrix.checks.facts import Conflict, Facts, Release
from lockmatrix.formats.config import project_in
from lockmatrix.formats.requirements import parse_need
from lockmatrix.formats.state import read_states
from lockmatrix.model.artifacts import ProjectStatus, artifact_named
from lockmatrix.model.binaries import Library, NativeCode, WheelFile
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Location, PackageMetadata
from lockmatrix.model.project import LockedCrate
from lockmatrix.system.files import Files

ROOT = Path(__file__).with_name("nowhere")
ONES, TWOS = f"sha256:{'1' * 64}", f"sha256:{'2' * 64}"
HASHED = f"a==1 --hash={ONES}"
FORK = f"a @ git+http://127.0.0.1:9/a@{'0' * 40}"
ARCHIVE = f"a @ http://127.0.0.1:9/a-1-py3-none-any.whl --hash={ONES}"
OURS = "# Written by lockmatrix.\n# format: 2\n"
CUDA = 'accelerator = "cuda"\n'
IMAGE = 'system-libraries = ["libcudart*"]'
OVERLAY = 'no-deps = true\nruntime = ["requirements/base.txt"]'
NEEDS_B = replace(parse_need("b>=2"), origin=PackageMetadata("a", Version("1")), role="package")
CLASH = Conflict((), (NEEDS_B,), "b", "")


def facts(lock="a==1", config="", inputs="", *, own="", base=None, **gathered):
    """A target `it` with this lock, read from no disk. `base` is the lock of a second target."""
    accelerator = "" if "accelerator" in config else 'accelerator = "cpu"\n'
    config = f"{accelerator}{config}\n[targets.it]\n{own}\n" + "[targets.base]" * bool(base)
    texts = {"it.in": inputs, "it.txt": lock, "base.in": "", "base.txt": base or ""}
    files = Files(ROOT).with_planned({f"requirements/{name}": texts[name] for name in texts})
    project = project_in(ROOT, "lockmatrix.toml", config)
    states = read_states(project, files)
    return Facts(**vars(states[0]), project=project, states=states, **gathered)


def file(tag="py3-none-any", sha256=ONES, version="1", **details):
    return artifact_named(f"a-{version}-{tag}.whl", "", sha256=sha256[7:], **details)


def released(files, lock=HASHED, inputs="", *, fitting=None, status=None):
    known = facts(lock, inputs=inputs)
    release = Release(known.lock.pins[0], files, files if fitting is None else fitting, status)
    return replace(known, releases=[release])


def linking(config="", package="a", name="_C.so", **details):
    library = Library(f"{package}/{name}", "x86_64", **details)
    return facts(f"{package}==1", config, code={package: NativeCode((library.path,), (library,))})


def for_python(specifier):
    known = facts()
    pythons = ((SpecifierSet(specifier), Location("pyproject.toml")),)
    return replace(known, inputs=replace(known.inputs, pythons=pythons))


def installed(version="2", **details):
    known = facts(f"a==1\nb=={version}")
    packages = {
        "a": Distribution("a", Version("1"), ROOT, needs=(NEEDS_B,)),
        "b": Distribution("b", Version(version), ROOT, **details),
    }
    return replace(known, lock=replace(known.lock, installed=packages))


def crate(version):
    return facts("a==1", crates=[LockedCrate("tags", version, "a", Location("Cargo.lock"))])


def holding(crc):
    listings = {"a": {"cv/x.py": WheelFile(9, 1, 9)}, "b": {"cv/x.py": WheelFile(9, crc, 9)}}
    return facts("a==1\nb==1", listings=listings)


def rule(text):
    return f'[[rules]]\n{text}\nreason = "why"'


def kernels(code):
    return linking(f'{CUDA}archs = ["sm90"]', "torch", "libtorch_cuda.so", gpu_code=(code,))


def uploaded_under(torch):
    known = linking('torch.provided = "2.8.0"', undefined=("_ZN3c103oldEv",))
    return replace(known, torch_needs={"a": []}, torch_at_upload={"a": Version(torch)})


def from_image(major):
    config = f'{CUDA}{IMAGE}\ntorch.provided = "2.13.0+cu130"'
    return linking(config, needed=(f"libcudart.so.{major}",))


def marked(machine):
    wheels = [file("py3-none-manylinux_2_28_x86_64")]
    marker = f'platform_machine == "x86_64" or platform_machine == "{machine}"'
    return released(wheels, inputs=f"a; {marker}")


def resolving_to(name):
    return facts(resolved=Lock((Pin(name, Version("1"), parents=("a",)),)))


#: By check: its code, facts that have the fault, and facts that are nearly the same and do not.
CASES = {
    "find_version_skew": lambda: (
        "version-skew",
        facts(config='same-version = ["a"]', base="a==2"),
        facts(config='same-version = ["a"]', base="a==1+cpu"),
    ),
    "find_crate_skew": lambda: ("crate-skew", crate("2.0.0"), crate("3.0.0+a.1.0.0")),
    "find_unmatched": lambda: (
        "unmatched",
        facts(config='same-version = ["b"]'),
        facts(config='same-version = ["a"]'),
    ),
    "find_drift": lambda: ("drift", facts(base="a==2"), facts(base="a==1")),
    "find_contradictions": lambda: (
        "conflict",
        facts(inputs="a<2\na>3"),
        facts(inputs="a<2\na>0"),
    ),
    "find_unsupported_python": lambda: ("conflict", for_python(">=3.12"), for_python(">=3.11.4")),
    "find_dropped_packages": lambda: (
        "dropped-package",
        facts(inputs='xgrammar; os_name == "nt"'),
        facts(inputs='colorama; os_name == "nt"'),
    ),
    "find_forks": lambda: ("fork", facts(inputs=FORK), facts(inputs=ARCHIVE)),
    "find_stale_locks": lambda: ("stale-lock", facts(inputs="a>1"), facts(inputs="a>=1")),
    "find_edits": lambda: ("edited-lock", facts(f"{OURS}a==1"), facts("a==1")),
    "find_unlisted_hashes": lambda: (
        "wrong-hash",
        facts(HASHED, inputs=f"a==1 --hash={TWOS}"),
        facts(HASHED, inputs=HASHED),
    ),
    "find_runtime_violations": lambda: (
        "runtime-conflict",
        facts(own=OVERLAY, base="a==2"),
        facts(own=OVERLAY, base="a==1"),
    ),
    "find_unmet_by_base": lambda: (
        "runtime-conflict",
        facts(own=OVERLAY, base="b==1", requirements={"a": [NEEDS_B]}),
        facts(own=OVERLAY, base="b==2", requirements={"a": [NEEDS_B]}),
    ),
    "find_broken_rules": lambda: (
        "broken-rule",
        facts(config=rule('require = "a>1"')),
        facts(config=rule('require = "a>1"\nwhen = "b"')),
    ),
    "find_split_groups": lambda: (
        "broken-rule",
        facts("a==1\nb==2", rule('together = ["a", "b"]')),
        facts("a==1\nb==1", rule('together = ["a", "b"]')),
    ),
    "find_unexpected_packages": lambda: (
        "absent-package",
        facts(config='absent.a = "why"'),
        facts(config='absent.b = "why"'),
    ),
    "find_wrong_builds": lambda: ("wrong-build", facts("torch==2+cu130"), facts("torch==2+cpu")),
    "find_mixed_builds": lambda: (
        "mixed-builds",
        facts("torch==2+cu130\ntorchvision==1+cu128", CUDA),
        facts("torch==2+cu130\ntorchvision==1+cu130", CUDA),
    ),
    "find_foreign_runtimes": lambda: (
        "foreign-runtime",
        facts("nvidia-cublas==13"),
        facts("nvidia-cublas==13", CUDA),
    ),
    "find_two_tritons": lambda: (
        "two-tritons",
        facts("triton==3\ntriton-rocm==3"),
        facts("triton-rocm==3"),
    ),
    "find_two_cuda_majors": lambda: (
        "two-cuda-majors",
        facts("nvidia-cublas-cu12==1\nnvidia-nccl-cu13==1", CUDA),
        facts("nixl-cu12==1\nnixl-cu13==1", CUDA),
    ),
    "find_foreign_labels": lambda: ("mixed-builds", facts("a==1+cu130"), facts("a==1+cu130", CUDA)),
    "find_dropped_archs": lambda: (
        "no-gpu-code",
        facts("torch==2+cu130", f'{CUDA}archs = ["sm70"]'),
        facts("torch==2+cu128", f'{CUDA}archs = ["sm70"]'),
    ),
    "find_old_driver": lambda: (
        "old-driver",
        facts("torch==2+cu130", f"{CUDA}driver = 570"),
        facts("torch==2+cu130", f"{CUDA}driver = 580"),
    ),
    "find_bad_combinations": lambda: (
        "bad-combination",
        facts("tilelang==0.1.11\napache-tvm-ffi==0.1.12"),
        facts("tilelang==0.1.11\napache-tvm-ffi==0.1.11"),
    ),
    "find_unhashable": lambda: ("unhashable", facts(FORK), facts(ARCHIVE)),
    "find_withdrawn": lambda: ("yanked", released([file(yanked=True)]), released([file()])),
    "find_marked_projects": lambda: (
        "quarantined",
        released([], status=ProjectStatus("quarantined")),
        released([file()], status=ProjectStatus("active")),
    ),
    "find_missing_wheels": lambda: (
        "no-wheel",
        released([file("py3-none-win32")], fitting=[]),
        released([file()]),
    ),
    "find_wrong_hashes": lambda: ("wrong-hash", released([file(sha256=TWOS)]), released([file()])),
    "find_markers_without_wheels": lambda: (
        "marker-without-wheel",
        marked("s390x"),
        marked("x86_64"),
    ),
    "find_unlisted_files": lambda: (
        "wrong-hash",
        released([file(sha256=TWOS)], inputs=HASHED),
        released([file()], inputs=HASHED),
    ),
    "find_changed_files": lambda: (
        "wrong-hash",
        facts(ARCHIVE, archives={"a": [TWOS]}),
        facts(ARCHIVE, archives={"a": [ONES]}),
    ),
    "find_upstream_releases": lambda: (
        "upstream-release",
        facts(FORK, inputs=FORK, upstream={"a": [file()]}),
        facts(FORK, inputs=FORK, upstream={"a": [file(version="1rc1")]}),
    ),
    "find_unmet_requirements": lambda: (
        "conflict",
        facts("a==1\nb==1", needs=[NEEDS_B]),
        facts("a==1\nb==2", needs=[NEEDS_B]),
    ),
    "find_unmet_installed": lambda: ("unmet-requirement", installed("1"), installed("2")),
    "find_damaged_installs": lambda: (
        "damaged-install",
        installed(missing=("b/core.py",)),
        installed(),
    ),
    "find_dead_lines": lambda: (
        "dead-path",
        facts("a @ file:///croot/a_1725551672989/work"),
        facts("a==1.0+debug"),
    ),
    "find_inner_conflicts": lambda: ("conflict", facts(conflicts=[CLASH]), facts()),
    "find_gaps": lambda: ("not-closed", resolving_to("b"), resolving_to("a")),
    "find_runtime_conflicts": lambda: (
        "runtime-conflict",
        facts(runtime_conflicts=[CLASH]),
        facts(conflicts=[CLASH]),
    ),
    "find_file_clashes": lambda: ("file-clash", holding(2), holding(1)),
    "find_link_errors": lambda: (
        "missing-library",
        linking(needed=("libcudart.so.12",)),
        linking(needed=("libm.so.6",)),
    ),
    "find_missing_gpu_code": lambda: ("no-gpu-code", kernels("sm80"), kernels("sm90")),
    "find_other_torches": lambda: ("mixed-builds", uploaded_under("2.9"), uploaded_under("2.8.1")),
    "find_linked_cuda_beyond_driver": lambda: (
        "old-driver",
        linking(f"{CUDA}driver = 570\n{IMAGE}", needed=("libcudart.so.13",)),
        linking(f"{CUDA}driver = 570\n{IMAGE}", needed=("libcudart.so.12",)),
    ),
    "find_other_cuda_in_image": lambda: ("two-cuda-majors", from_image(12), from_image(13)),
    "find_new_glibcxx": lambda: ("glibc-too-new", linking(glibcxx=30), linking(glibcxx=24)),
    "find_unread_wheels": lambda: (
        "unread-wheel",
        facts(code={"a": NativeCode(damaged={"a/_C.so": "it is cut"})}),
        linking(),
    ),
}
BY_NAME = {check.__name__: check for check in checks_at(~Need(0))}


@pytest.mark.parametrize("name", BY_NAME)
def test_a_check_finds_its_fault_and_passes_its_neighbour(name, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    code, broken, sound = CASES[name]()
    assert [finding.code for finding in BY_NAME[name](broken)] == [code]
    assert list(BY_NAME[name](sound)) == []


def test_no_check_is_written_and_left_out_of_the_table():
    folder = Path(__file__).parents[2] / "src/lockmatrix/checks"
    source = "".join(file.read_text(encoding="utf-8") for file in folder.glob("*.py"))
    written = set(re.findall(r"^def (find_\w+)", source, re.MULTILINE))
    called = {name for name in written if source.count(f"{name}(") > 1}
    assert written - called == set(BY_NAME)
