"""Time lockmatrix beside the commands that it replaces, with warm caches unless a row says cold.

The input is vLLM 0.31.0's four test locks, made resolvable against the default index.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import yaml
from fetch_vllm import accept_stand_ins, fetch
from uv import find_uv_bin

from lockmatrix.adopt.infer import infer_project
from lockmatrix.reports.markup import markdown_table

ROOT = Path(__file__).resolve().parents[1]
TARGETS = ("cpu", "cuda", "rocm", "xpu")
SMALL_INPUT = "fastapi\njsonschema\nrequests\nrich\n"
# The kernel's figure for a child would include uv's memory, so the process reports its own.
LOCKMATRIX = """
import atexit, resource, sys
from lockmatrix.cli import main
unit = 1 if sys.platform == "darwin" else 1024
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
atexit.register(lambda: print(peak(), file=sys.stderr))
sys.exit(main())
"""

LOAD_ALL = """
import contextlib, importlib, sys
for module in map(importlib.import_module, sys.argv[1:]):
    for name in dir(module) if "." not in module.__name__ else ():
        with contextlib.suppress(Exception):
            getattr(module, name)
"""

Row = list[str]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float | None

    def row(self, job: str, comparison: str = "") -> Row:
        memory = f"{self.megabytes:.0f} MB" if self.megabytes else ""
        return [job, f"{self.seconds:.3g} s", memory, comparison]


def run(folder: Path, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)


def lockmatrix(folder: Path, *arguments: str) -> float:
    """Returns the peak memory in megabytes."""
    # A process starts with its parent's peak, so a shell stands between it and this larger one.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", LOCKMATRIX, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > (arguments[0] == "check"):
        sys.exit(done.stdout + done.stderr)
    return int(done.stderr.split()[-1]) / 1e6


def measure(
    job: Callable[[], float | None], runs: int, prepare: Callable[[], None] = lambda: None
) -> Timing:
    """The median, after one run that warms the caches. `prepare` comes before each, untimed."""
    job()
    return median_of([time_once(job, prepare) for _ in range(runs)])


def in_turn(
    jobs: Sequence[Callable[[], float | None]],
    runs: int,
    prepare: Callable[[], None] = lambda: None,
) -> list[Timing]:
    """Each job's median. They take turns, so that a swing of the machine's speed meets all."""
    rounds = [[time_once(job, prepare) for job in jobs] for _ in range(runs + 1)]
    return [median_of(timings) for timings in zip(*rounds[1:], strict=True)]


def time_once(job: Callable[[], float | None], prepare: Callable[[], None]) -> Timing:
    prepare()
    started = time.perf_counter()
    megabytes = job()
    return Timing(time.perf_counter() - started, megabytes)


def median_of(timings: Sequence[Timing]) -> Timing:
    """The median time, and the highest peak of memory."""
    seconds = statistics.median(each.seconds for each in timings)
    return Timing(seconds, max(each.megabytes or 0 for each in timings))


def on_vllm(folder: Path, runs: int) -> Iterator[Row]:
    theirs, ours = folder / "hooks", folder / "lockmatrix"
    for tree in (theirs, ours):
        fetch("0.31.0", tree, resolvable=True)
    repositories = yaml.safe_load((theirs / ".pre-commit-config.yaml").read_text())["repos"]
    hooks = [hook for each in repositories for hook in each["hooks"] if hook["id"] == "pip-compile"]
    commands = [hook["args"] for hook in hooks if "requirements/test/" in hook["args"][0]]
    assert len(commands) == len(TARGETS)

    def run_hooks(*more: str) -> None:
        for arguments in commands:
            run(theirs, find_uv_bin(), "pip", "compile", "-p", sys.executable, *arguments, *more)

    lockmatrix(ours, "init", *(f"--target={name}" for name in TARGETS))
    accept_stand_ins(ours)
    common = ours / "requirements/common.txt"
    original = common.read_text()
    assert "xgrammar == 0.2.7" in original
    texts = itertools.cycle([original.replace("xgrammar == 0.2.7", "xgrammar == 0.2.6"), original])

    def change_one_pin() -> float:
        common.write_text(next(texts))
        return lockmatrix(ours, "lock")

    def only_import(verb: str) -> None:
        run(ours, sys.executable, "-c", f"import lockmatrix.cli.parser, lockmatrix.cli.{verb}")

    online = measure(run_hooks, runs)
    jobs = {
        "floor: four `uv pip compile --offline`": lambda: run_hooks("--offline"),
        "`lock`, one pin changed": change_one_pin,
        "`lock`, nothing changed": lambda: lockmatrix(ours, "lock"),
        "`check`": lambda: lockmatrix(ours, "check"),
        "starting Python and importing `lock`": lambda: only_import("lock"),
        "starting Python and importing `check`": lambda: only_import("check"),
    }
    floor, *others = in_turn(list(jobs.values()), 7 * runs)
    yield floor.row(next(iter(jobs)))
    for job, timing in zip(list(jobs)[1:], others, strict=True):
        yield timing.row(job, f"{timing.seconds / floor.seconds:.2f} of the floor")
    ratio = online.seconds / floor.seconds
    yield online.row("the four commands with the network", f"{ratio:.0f} times the floor")
    cache = folder / "cold"
    with mock.patch.dict(os.environ, UV_CACHE_DIR=str(cache)):
        cold = measure(lambda: lockmatrix(ours, "lock"), runs, lambda: shutil.rmtree(cache))
    yield cold.row(
        "`lock`, nothing changed, cold", f"{cold.seconds / floor.seconds:.0f} times the floor"
    )


def binaries(folder: Path, runs: int) -> Iterator[Row]:
    """`binaries` on vLLM 0.35.0's CUDA runtime, beside installing that. It needs 12 GB of disk."""
    folder.joinpath("a.in").write_text("--only-binary :all:\nvllm==0.35.0\n")
    config = 'inputs = ["a.in"]\noutput = "a.txt"\nplatform = "x86_64-manylinux_2_35"\n'
    folder.joinpath("lockmatrix.toml").write_text(f"{config}[targets.cuda]\n")
    lockmatrix(folder, "lock")
    cache, target = folder / "cache", folder / "site-packages"

    def empty_cache() -> None:
        for each in (cache, target):
            shutil.rmtree(each, ignore_errors=True)

    def install() -> None:
        where = ["--python-version=3.11", "--python-platform=x86_64-manylinux_2_35"]
        run(
            folder,
            find_uv_bin(),
            "pip",
            "sync",
            "a.txt",
            "--target",
            target,
            "-p",
            sys.executable,
            *where,
        )

    def read() -> float:
        return lockmatrix(folder, "verify", "--probe=binaries")

    with mock.patch.dict(os.environ, UV_CACHE_DIR=str(cache)):
        installing = measure(install, runs, empty_cache)
        cold, warm = measure(read, runs, empty_cache), measure(read, runs)
        empty_cache()
        verbose = [sys.executable, "-m", "lockmatrix", "verify", "--probe=binaries", "-v"]
        log = subprocess.run(verbose, cwd=folder, check=True, capture_output=True, text=True).stderr
    requests = Counter(re.findall(r"GET \S+/(nvidia_\S+\.whl)", log))
    yield installing.row("uv installs vLLM's CUDA runtime, cold")
    yield cold.row("`binaries` on it, cold", f"{cold.seconds / installing.seconds:.2f} of that")
    yield warm.row("`binaries`, warm", f"{warm.seconds / installing.seconds:.3f} of that")
    yield [
        f"requests for its {len(requests)} NVIDIA wheels, cold",
        "",
        "",
        f"{requests.total()}",
    ]


def installed(folder: Path, runs: int) -> Iterator[Row]:
    """Reading an environment with vLLM 0.36.0, beside importing torch there. It needs 8 GB."""
    uv, python, cache = find_uv_bin(), folder / "env/bin/python", folder / "cache"
    run(folder, uv, "venv", "--python", sys.executable, "env")
    run(
        folder,
        uv,
        "pip",
        "install",
        "--no-build",
        "--compile-bytecode",
        "-p",
        python,
        "vllm==0.36.0",
    )

    def read() -> float:
        return lockmatrix(folder, "verify", "--python=env", "--probe=binaries")

    def read_anew() -> float:
        shutil.rmtree(cache, ignore_errors=True)
        return read()

    with mock.patch.dict(os.environ, UV_CACHE_DIR=str(cache)):
        jobs = [partial(run, folder, python, "-c", "import torch"), read_anew, read]
        torch, first, second = in_turn(jobs, runs)
    yield torch.row("`import torch` in vLLM's environment")
    for name, timing in (("with an empty cache", first), ("again", second)):
        yield timing.row(f"reading it, {name}", f"{timing.seconds / torch.seconds:.2f}x that")


def steering(folder: Path, runs: int) -> Iterator[Row]:
    """The README's example, beside resolving it with uv and installing its result."""
    folder.joinpath("a.in").write_text("torch==2.8.0\ntorchcodec\ntorchao\ntorchaudio\n")
    config = 'python = "3.11"\ninputs = ["a.in"]\noutput = "a.lock"\n[targets.cuda]\n'
    folder.joinpath("lockmatrix.toml").write_text(config)
    cache, packages = folder / "cache", folder / "site-packages"
    uv, python = (find_uv_bin(), "pip"), ("-p", sys.executable, "--python-version=3.11")

    def empty_cache() -> None:
        for each in (cache, packages):
            shutil.rmtree(each, ignore_errors=True)
        os.sync()

    def install() -> None:
        run(folder, *uv, "sync", "a.lock", "--target", packages, *python)

    def resolve() -> None:
        run(folder, *uv, "compile", "a.in", "--no-build", *python)

    def log_of_lock() -> str:
        verbose = [sys.executable, "-m", "lockmatrix", "lock", "-v"]
        return subprocess.run(
            verbose, cwd=folder, check=True, capture_output=True, text=True
        ).stderr

    with mock.patch.dict(os.environ, UV_CACHE_DIR=str(cache)):
        jobs = [lambda: lock_afresh(folder), install]
        cold, installing = in_turn(jobs, runs, empty_cache)
        empty_cache()
        folder.joinpath("a.lock").unlink()
        log = log_of_lock()
        warm, resolving = in_turn([lambda: lock_afresh(folder), resolve], 3 * runs)
        empty_cache()
        folder.joinpath("a.in").write_text(f"{folder.joinpath('a.in').read_text()}six\n")
        reads = log_of_lock().count("reading the libraries")
    releases = Counter(name for name, _ in set(re.findall(r"GET \S+/(\w+)-([^-]+)\S+\.whl", log)))
    yield installing.row("`uv pip sync` of the example's lock, cold")
    yield cold.row(
        "`lock` of the example, cold", f"{cold.seconds / installing.seconds:.2f} of that"
    )
    yield resolving.row("`uv pip compile` of the example, warm")
    yield warm.row("`lock` of the example, warm", f"{warm.seconds / resolving.seconds:.2f}x that")
    yield ["the most releases read of one package", "", "", str(max(releases.values()))]
    yield ["reads of libraries after adding six, cold", "", "", str(reads)]


def verifying(folder: Path, runs: int) -> Iterator[Row]:
    """`verify` of all our own targets, beside importing xgrammar in the CPU's environment."""
    jobs = [lambda: lockmatrix(ROOT, "verify"), lambda: import_xgrammar(ROOT)]
    ours, bare = in_turn(jobs, runs)
    yield bare.row("`import xgrammar`")
    yield ours.row("`verify`, all our targets", f"{ours.seconds / bare.seconds:.1f}x that")


def importing(folder: Path, runs: int) -> Iterator[Row]:
    """The probe `imports`, beside one interpreter that loads the same modules and public names."""
    roots = {"our own CPU target": ROOT}
    for inputs in ("transformers diffusers trl peft", "transformers diffusers==0.35.1"):
        roots[inputs] = root = folder / str(len(roots))
        write_project(root, ["cpu"], inputs.replace(" ", "\n"), 'torch.provided = "2.13.0"\n')
        lockmatrix(root, "lock")
    for name, root in roots.items():
        words = ["-m", "lockmatrix", "verify", "-t", "cpu", "--probe=imports", "--format=json"]
        probe = partial(subprocess.run, [sys.executable, *words], cwd=root, capture_output=True)
        [result] = json.loads(probe().stdout)["targets"][0]["probes"]
        bare = [root / ".lockmatrix/envs/cpu/bin/python", "-I", "-c", LOAD_ALL]
        one = partial(run, root, *bare, *result["facts"]["imported"])
        ours, alone = in_turn([lambda probe=probe: probe() and None, one], runs)
        ratio = f"{ours.seconds / alone.seconds:.2f}x one interpreter's {alone.seconds:.3g} s"
        yield ours.row(f"`imports` {result['status']}: {name}", ratio)


def first_command(folder: Path, runs: int) -> Iterator[Row]:
    """scripts/bootstrap.py in a fresh clone, beside importing xgrammar in what it built."""
    clone = folder / "clone"

    def bootstrap() -> None:
        shutil.rmtree(clone, ignore_errors=True)
        run(folder, "git", "clone", ROOT, clone)
        run(clone, sys.executable, "scripts/bootstrap.py")

    ours, bare = in_turn([bootstrap, lambda: import_xgrammar(clone)], runs)
    yield bare.row("`import xgrammar`")
    yield ours.row("scripts/bootstrap.py", f"{ours.seconds / bare.seconds:.1f}x that")


def import_xgrammar(root: Path) -> None:
    run(root, root / ".lockmatrix/envs/cpu/bin/python", "-I", "-c", "import xgrammar")


def on_uv_lock(tree: Path, runs: int) -> Iterator[Row]:
    """`check` in a uv project with no configuration, beside exporting each extra that it reads."""
    extras = [extra for target in infer_project(tree).targets for extra in target.extras]

    def export() -> None:
        for extra in extras:
            options = ["--frozen", "--offline", "--python", sys.executable, "--extra", extra]
            run(tree, find_uv_bin(), "export", *options)

    theirs, ours = in_turn([export, lambda: lockmatrix(tree, "check")], 5 * runs)
    yield theirs.row(f"`uv export --frozen --offline`, for each of {len(extras)} extras")
    yield ours.row("`check`", f"{ours.seconds / theirs.seconds:.2f}x that")


def views(folder: Path, runs: int) -> Iterator[Row]:
    """`check` of a uv.lock with 3,000 pins, as one view and as 40 with an extra each."""
    index = write_index(folder / "index", 3000)
    extras = "".join(f'e{number} = ["p{number}"]\n' for number in range(40))
    needs = [f"p{number}" for number in range(1500, 3000)]  # which need all the others
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
        f"dependencies = {needs}\n[project.optional-dependencies]\n{extras}"
        f'[tool.uv]\nindex = [{{ url = "{index.as_uri()}", default = true }}]\n'
    )
    run(folder, find_uv_bin(), "lock", "--python", sys.executable)

    def check(count: int) -> float:
        tables = [f'[targets.t{number}]\nextras = ["e{number}"]' for number in range(count)]
        shared = 'output = "uv.lock"\npython = "3.11"\naccelerator = "cpu"'
        (folder / "lockmatrix.toml").write_text("\n".join([shared, *tables]))
        return lockmatrix(folder, "check")

    one, many = in_turn([lambda: check(1), lambda: check(40)], 3 * runs)
    yield one.row("`check` of a 3,000-pin `uv.lock`, one view")
    yield many.row("the same, 40 views", f"{many.seconds / one.seconds:.2f}x that")


def start_up(folder: Path, runs: int) -> Iterator[Row]:
    bare = measure(lambda: run(folder, sys.executable, "-c", "pass"), 10 * runs)
    script = Path(sys.executable).with_name("lockmatrix")
    version = measure(lambda: run(folder, script, "--version"), 10 * runs)
    yield bare.row("`python -c pass`")
    yield version.row("`lockmatrix --version`", f"{version.seconds / bare.seconds:.1f}x that")


def beside_pip_compile(folder: Path, runs: int) -> Iterator[Row]:
    write_project(folder, ["cpu"], SMALL_INPUT, "hashes = false")
    command = [sys.executable, "-m", "piptools", "compile", "--no-config", "a.in", "-o", "b.txt"]

    def pip_compile() -> None:
        (folder / "b.txt").unlink(missing_ok=True)
        run(folder, *command)

    theirs, ours = measure(pip_compile, runs), measure(lambda: lock_afresh(folder), runs)
    yield theirs.row("pip-compile, four requirements, no lock yet")
    yield ours.row("`lock`, the same", f"{theirs.seconds / ours.seconds:.1f}x faster")


def scaling(folder: Path, runs: int) -> Iterator[Row]:
    """Locking from nothing, against an index on disk, so that the network plays no part."""
    index = write_index(folder / "simple", 2000)
    small = None
    for pins, targets in [(200, 4), (2000, 4), (200, 40)]:
        project = folder / f"{pins}-{targets}"
        requirements = "".join(f"p{number}\n" for number in range(pins))
        names = [f"t{number}" for number in range(targets)]
        write_project(project, names, f"--index-url {index.as_uri()}\n{requirements}")
        timing = measure(lambda project=project: lock_afresh(project), runs)
        ratio = f"{timing.seconds / small.seconds:.1f}x the first" if small else ""
        small = small or timing
        yield timing.row(f"`lock` from nothing: {pins} pins, {targets} targets", ratio)


def write_project(folder: Path, targets: Sequence[str], requirements: str, more: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "a.in").write_text(requirements)
    lines = ['accelerator = "cpu"', 'inputs = ["a.in"]', 'output = "{target}.lock"', more]
    lines += [f"[targets.{name}]" for name in targets]
    (folder / "lockmatrix.toml").write_text("\n".join(lines))


def lock_afresh(folder: Path) -> float:
    for lock in folder.glob("*.lock"):
        lock.unlink()
    return lockmatrix(folder, "lock")


def write_index(index: Path, packages: int) -> Path:
    for number in range(packages):
        name, wheel = f"p{number}", f"p{number}-1-py3-none-any.whl"
        (index / name).mkdir(parents=True)
        needs = f"Requires-Dist: p{number // 2}\n" if number else ""
        with zipfile.ZipFile(index / name / wheel, "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{needs}"
            archive.writestr(f"{name}-1.dist-info/METADATA", metadata)
        (index / name / "index.html").write_text(f'<a href="{wheel}">{wheel}</a>')
    return index


if __name__ == "__main__":
    in_order = (
        on_vllm,
        start_up,
        beside_pip_compile,
        scaling,
        verifying,
        importing,
        first_command,
        binaries,
        installed,
        steering,
        views,
    )
    parts = {each.__name__: each for each in in_order}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--uv-project", type=Path, help="time only `check`, in this folder")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # bytecode is one of the warm caches
    rows: list[Row] = []
    if options.uv_project:
        rows += on_uv_lock(options.uv_project.resolve(), options.runs)
    for name in options.only or ([] if options.uv_project else parts):
        print(f"measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            rows += parts[name](Path(scratch), options.runs)
    print(markdown_table(["job", "time", "peak memory", "ratio"], rows).replace("\\`", "`"))
    print(f"\nMedians of {options.runs} runs on {os.cpu_count()} cores.")
