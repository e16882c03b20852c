"""One broken lock for each error: no verb that can see the fault exits 0."""

import re
from pathlib import Path

import pytest
from support.native import NEW, add_native, add_native_torch, library, needs_gcc
from support.torches import add_torch

pytestmark = needs_gcc

LOCK = "requirements/it.txt"
CUDA = 'accelerator = "cuda"\n'
CRATE = '[[cargo]]\nlockfile = "Cargo.lock"\ncrate = "tags"\ntracks = "a"'
QUICKLY = "--probe=binaries"
#: By where a fault shows, the verbs that look there. Those that write may mend it instead.
SEEN_BY = {
    "files": [
        "check",
        "check --online",
        f"verify {QUICKLY}",
        "report",
        "bisect",
        "lock",
        "refresh",
    ],
    "text": ["check", "sync", f"verify {QUICKLY}", "bisect", "lock", "refresh"],
    "releases": ["check --online", "verify"],
    "resolution": ["check --online", "lock"],
    "listings": ["check --online", f"verify {QUICKLY}", "bisect"],
    "libraries": ["check --online", f"verify {QUICKLY}", "bisect"],
}
#: The errors of an environment or of its `pip freeze`, which have tests of their own.
OF_NO_LOCK = ("damaged-install", "dead-path", "shadowed", "unmet-requirement")
#: By code: where it shows, the pins, the inputs and the configuration.
BROKEN = {
    "absent-package": ("files", "a==1", "a", 'absent.a = "why"'),
    "bad-combination": ("files", "tilelang==0.1.11 apache-tvm-ffi==0.1.12", None, ""),
    "broken-rule": ("files", "a==1", None, '[[rules]]\nrequire = "a>1"\nreason = "why"'),
    "conflict": ("files", "a==1", "a<2\na>2", ""),
    "crate-skew": ("files", "a==1", None, CRATE),
    "dropped-package": ("files", "a==1", 'a\nxgrammar; os_name == "nt"', ""),
    "edited-lock": ("text", "a==1", None, ""),
    "file-clash": ("listings", "cv==1 cv-headless==1", None, ""),
    "foreign-runtime": ("files", "nvidia-cublas==13", None, ""),
    "glibc-too-new": ("libraries", "modern==1", None, ""),
    "missing-hash": ("releases", "two==1", None, ""),
    "missing-library": ("libraries", "kernels==1", None, ""),
    "missing-lock": ("text", "a==1", None, ""),
    "missing-symbol": ("libraries", "ext==1 torch==2.14.0+cpu", None, ""),
    "mixed-builds": ("files", "a==1+cu130", None, ""),
    "no-gpu-code": ("files", "torch==2.13.0+cu130", None, f'{CUDA}archs = ["sm70"]'),
    "no-wheel": ("releases", "windows==1", None, ""),
    "not-closed": ("resolution", "app==1", None, ""),
    "old-driver": ("files", "torch==2.13.0+cu130", None, f"{CUDA}driver = 570"),
    "quarantined": ("releases", "unsafe==1", None, ""),
    "runtime-conflict": ("files", "a==1", None, 'runtime = ["runtime.txt"]'),
    "stale-lock": ("text", "a==1", "a>1", ""),
    "two-tritons": ("files", "triton==3 triton-rocm==3", None, 'accelerator = "rocm"\n'),
    "vanished": ("releases", "a==9", None, ""),
    "version-skew": ("files", "a==1", None, 'same-version = ["a"]\n[targets.other]'),
    "wrong-build": ("files", "torch==2.13.0+cu130", None, ""),
    "wrong-hash": ("releases", "a==1", None, ""),
}


@pytest.fixture
def published(index):
    for release in ("a 1", "a 2", "tilelang 0.1.11", "apache-tvm-ffi 0.1.12"):
        index.add(release)
    for release in ("nvidia-cublas 13", "triton 3", "triton-rocm 3", "two 1"):
        index.add(release)
    index.add("app 1", "a")
    index.marks["unsafe"] = {"status": "quarantined"}
    index.add("two 1", tag="py3-none-win32")
    index.add("windows 1", tag="py3-none-win32")
    for name in ("cv", "cv-headless"):
        index.add(f"{name} 1", files={"cv2/core.py": f"maker = {name!r}"})
    add_torch(index, "2.13.0+cu130")
    add_native_torch(index, "2.14.0+cpu")
    add_native(index, "modern 1", {"_C.so": library(version="GLIBC_2.34")})
    add_native(index, "kernels 1", {"_C.so": library("libcudart.so.12")})
    add_native(index, "ext 1", {"_C.so": library("libc10.so", NEW)})


def break_lock(project, index, code):
    _, pins, inputs, config = BROKEN[code]
    pins = "\n".join(pins.split())
    accelerator = "" if "accelerator" in config else 'accelerator = "cpu"\n'
    project.configure(accelerator + config, it=inputs or pins)
    project.write("Cargo.lock", '[[package]]\nname = "tags"\nversion = "3.0.0"')
    for file in ("runtime.txt", "requirements/other.in"):
        project.write(file, "a==2")
    project.seed("requirements/other.txt", "a==2")
    hashes = {"wrong-hash": "0" * 64, "missing-hash": index.release("two 1")[1].sha256}
    project.seed(LOCK, pins + (f" --hash=sha256:{hashes[code]}" if code in hashes else ""))
    if code == "mixed-builds":
        index.add("a 1+cu130")
    elif code == "edited-lock":
        project.lock()
        project.edit(LOCK, "\na==1", "\na==1.0")
    elif code == "missing-lock":
        (project.root / LOCK).unlink()
    project.commit()


def test_every_error_has_a_broken_lock():
    manual = (Path(__file__).parents[2] / "docs/checks.md").read_text(encoding="utf-8")
    findings = manual.partition("\n## Native code")[0]
    errors = re.findall(r"^\| `([\w-]+)` \| (?!\*)", findings, re.MULTILINE)
    assert set(errors) - {"drift"} == {*BROKEN, *OF_NO_LOCK}


@pytest.mark.parametrize("code", BROKEN)
@pytest.mark.usefixtures("published")
def test_no_verb_that_can_see_a_fault_exits_0(project, index, tmp_path, code):
    break_lock(project, index, code)
    saved = tmp_path / "saved.json"
    more = {
        "verify": ["--output", saved],
        "report": [saved],
        "bisect": [QUICKLY, "--output", saved],
        "refresh": ["--no-probes"],
    }
    verbs = SEEN_BY[BROKEN[code][0]]
    assert code in project.run(*verbs[0].split()).text

    for command in verbs:
        verb = command.split()[0]
        run = project.run(*command.split(), *more.get(verb, ()))
        if verb in ("lock", "refresh") and run.status == 0:
            assert project.check("--online").codes == [], f"{verb} neither mends nor fails"
            project.git("checkout", ".")
        else:
            assert run.status == 1, f"{command}: {run.text}"
