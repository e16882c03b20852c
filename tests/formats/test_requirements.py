"""The readers of requirement files and locks, with pip's own parser as the oracle."""

import contextlib
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from packaging.utils import canonicalize_name
from pip._internal.req import constructors, req_file

from lockmatrix.diagnose.check import check
from lockmatrix.errors import InputError
from lockmatrix.formats.config import load_project
from lockmatrix.formats.includes import MAX_INCLUDE_DEPTH
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.lock_header import TITLE
from lockmatrix.formats.requirements import logical_lines, parse_lines
from lockmatrix.formats.state import read_states
from lockmatrix.system.files import MAX_FILE_BYTES, Files

HOST = "example.invalid"
CONFIG = '[targets.cpu]\ninputs = ["a.in"]\noutput = "{}"\nresolver = "pip-tools"\n'
PYLOCK = """\
lock-version = "1.0"
created-by = "someone"
[[packages]]
name = "six"
version = "1"
wheels = [{ path = "six-1-py3-none-any.whl", hashes = { sha256 = "00" } }]
"""


@contextlib.contextmanager
def project_of(files, output="a.txt"):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"lockmatrix.toml": CONFIG.format(output), "a.in": "", **files}.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(text if isinstance(text, bytes) else text.encode())
        yield load_project(Path(folder))


def row(name, extras, is_url, specifier, marker, is_constraint):
    versions = ["a URL"] if is_url else sorted(map(str, specifier))
    extras = sorted(map(canonicalize_name, extras))
    return canonicalize_name(name), extras, versions, str(marker), is_constraint


def ours(project):
    inputs = read_inputs(Files(project.root), project.targets[0])
    return sorted(
        row(d.name, d.extras, d.source, d.specifier, d.marker, d.role == "constraint")
        for d in (*inputs.demands, *inputs.dropped)
    )


def pips(project):
    parsed = req_file.parse_requirements(str(project.root / "a.in"), session=None)
    return sorted(
        row(r.name, r.extras, r.link, r.specifier, r.markers, r.constraint)
        for r in map(constructors.install_req_from_parsed_requirement, parsed)
    )


@pytest.mark.parametrize(
    "text",
    [
        "anyio \\\n>1.0",
        "any\\\nio>1.0\\",
        "# comment \\\nanyio",
        "anyio \\\n# comment\nidna",
        "A_b.C [X_y, z] (>=1, <2) ; os_name=='posix' # why",
        "anyio==1 --hash=sha256:00 \\\n  --hash sha256:11",
        "-rb.in",
        "--requirem b.in",
        "-c b.in\nanyio",
        "-r sub/c.in",
        "-c sub/c.in",
        "--pre\n--no-binary :all:\n--prefer-binary\nanyio",
        f"git+https://{HOST}/x.git#egg=x",
        f"git+ssh://git@{HOST}/repo.git@v1#egg=x&subdirectory=python",
        f"-e git+https://{HOST}/x.git#egg=y",
        f"x[a] @ https://{HOST}/x.zip ; os_name == 'nt'",
        f"https://{HOST}/a_b-1.0%2Bcpu-py3-none-any.whl#sha256=00",
        f"https://{HOST}/x-1-py3-none-any.whl ; os_name == 'nt'",
        "x-1-py3-none-any.whl[fast]",
        "./x-1-py3-none-any.whl[fast]",
        "anyio==${ANYIO_VERSION}",
    ],
)
def test_a_file_is_read_as_pip_reads_it(text, monkeypatch):
    monkeypatch.setenv("ANYIO_VERSION", "4")
    files = {"b.in": "idna<4", "sub/c.in": "six\n-r ../b.in", "x-1-py3-none-any.whl": ""}
    with project_of({"a.in": text, **files}) as project:
        assert ours(project) == pips(project) != []


@pytest.mark.parametrize("make", req_file.SUPPORTED_OPTIONS, ids=lambda make: str(make()))
def test_every_option_that_pip_takes_in_a_file_is_known(make):
    option = make()
    line = option.get_opt_string() + " ." * option.takes_value()
    assert len(list(parse_lines(line, "a.in", Path(__file__).parent))) == 1


def texts(*pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@settings(max_examples=300)
@given(texts("a", "b==1", " ", "\t", "\\", "\\\n", "\n", "\n", "#", " # c", "\x0c"))
def test_lines_are_joined_and_numbered_as_pip_does(text):
    assume(not re.search(r"\S.*\s#.*\\$", text.replace("\x0c", "\n"), re.MULTILINE))  # uv's way
    assume(not re.search(r"\\\s+#.*\\(\s|$)", text))
    assert list(logical_lines(text)) == list(req_file.preprocess(text))


GAP = st.sampled_from(["", " ", "\t", " \\\n  "])
LINE = st.tuples(
    st.sampled_from(["six", "Apache_TVM.ffi", "a-1"]),
    GAP,
    st.sampled_from(["", "[x]", "[X_y, z]"]),
    GAP,
    st.sampled_from(["", "==1.0", ">= 1, != 1.5.*", "~=2.1", "==2+cpu", "(<3)", "===1"]),
    GAP,
    st.sampled_from(["", "; os_name == 'nt'", ';python_version>="3" or extra=="a"']),
    st.sampled_from(["", " --hash=sha256:00", " \\\n --hash=sha256:00"]),
    st.sampled_from(["\n", " \r\n", " # a; b==1\n", "\n\n# c \\\n"]),
).map("".join)


@settings(max_examples=60)
@given(st.lists(LINE, max_size=4).map("".join), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_generated_requirements_are_read_as_pip_reads_them(text, encoding):
    with project_of({"a.in": text.encode(encoding)}) as project:
        assert ours(project) == pips(project)


def test_includes_go_only_so_deep():
    chain = {f"{n}.in": f"-r {n + 1}.in" for n in range(MAX_INCLUDE_DEPTH)}
    chain[f"{MAX_INCLUDE_DEPTH}.in"] = "six"
    with project_of({**chain, "a.in": "-r 1.in"}) as project:
        assert [name for name, *_ in ours(project)] == ["six"]
    with (
        project_of({**chain, "a.in": "-r 0.in"}) as project,
        pytest.raises(InputError, match=f"deeper than {MAX_INCLUDE_DEPTH} files"),
    ):
        ours(project)


def test_a_file_included_along_many_paths_is_read_once():
    diamonds = {f"{n}.in": f"-r {n + 1}.in\n-r ./{n + 1}.in" for n in range(30)}
    with project_of({**diamonds, "30.in": "six", "a.in": "-r 0.in"}) as project:
        assert len(ours(project)) == 1


def test_an_oversized_file_is_refused():
    with (
        project_of({"a.in": b"#" * (MAX_FILE_BYTES + 1)}) as project,
        pytest.raises(InputError, match=r"a\.in is larger than the limit of 32 MiB"),
    ):
        ours(project)


def test_an_include_by_url_is_refused_unfetched(project, index):
    project.configure(cpu=f"-r http://me:secret@{index.host}/base.in")
    run = project.run("check", expect=2)
    assert "requirements/cpu.in:1" in run.err
    assert ("secret" in run.text, index.requests) == (False, [])


def survives(files, output="a.txt"):
    with contextlib.suppress(InputError), project_of(files, output) as project:
        check(project, project.targets, contextlib.nullcontext)


NOISE = texts(
    *("six", "torch", "==", "===", "~=", "1", ".*", "+cpu", "x", " ", "\n", "\\", "#", "'", '"'),
    *(";", "; os_name", " in ", "extras", "[", "]", "@", "/", ".", "://", "git+", "#egg=", ".whl"),
    *("-r ", "-e ", "-f ", "-c", " --hash=", "${A}", "\0", "é", "# coding: ", "utf-16", "  # via "),
)
ANYTHING = NOISE | st.text(max_size=20) | st.binary(max_size=20)


@settings(max_examples=150)
@given(ANYTHING)
def test_any_text_gives_a_result_or_an_input_error(text):
    for file in ("a.in", "a.txt", "lockmatrix.toml"):
        survives({"a.txt": "six==1\ntorch==1+cpu", file: text})


@settings(max_examples=80)
@given(st.sampled_from(["format", "provided", "omitted", "inputs", "pins"]), NOISE)
def test_any_header_gives_a_result_or_an_input_error(key, value):
    survives({"a.txt": f"{TITLE}\n# format: 1\n# {key}: {value}\nsix==1\n"})


@settings(max_examples=80)
@given(st.integers(0, len(PYLOCK)), st.integers(0, 6), NOISE)
def test_a_damaged_pylock_gives_a_result_or_an_input_error(start, length, noise):
    survives({"pylock.toml": PYLOCK[:start] + noise + PYLOCK[start + length :]}, "pylock.toml")


@pytest.mark.parametrize(
    "line",
    [
        "marker = \"'fast' in extras\"",
        "marker = \"os_name ~= 'x'\"",
        "tool = { lockmatrix = 1 }",
        "tool = { lockmatrix = { needed-by = 1 } }",
        "tool = { lockmatrix = { inputs = [1] } }",
    ],
)
def test_odd_fields_in_a_pylock_give_a_result_or_an_input_error(line):
    survives({"pylock.toml": PYLOCK + line}, "pylock.toml")


@pytest.mark.parametrize(
    "text",
    [
        "six===banana\nsix>1",
        "six===a+b\nsix===c",
        "six; os_name ~= 'x'",
        "six; 'a' in extras",
        "six; 'a' == 'b'",
        "-f " + "x" * 5000,
        "-r " + "x" * 5000,
        "six; " + "(" * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_odd_requirements_give_a_result_or_an_input_error(project, text):
    project.configure(cpu=text)
    project.write("requirements/cpu.txt", "six==1")
    assert project.check().status in (0, 1, 2)


def test_a_pyproject_gives_its_dependencies_extras_and_groups(project):
    pyproject = """\
        [project]
        name = "engine"
        dependencies = ["six"]
        [project.optional-dependencies]
        fast = ["engine[base]", "xgrammar"]
        base = ["idna"]
        unused = ["anyio"]
        [dependency-groups]
        test = ["pytest"]
        """
    project.write("pyproject.toml", pyproject)
    project.configure('inputs = ["pyproject.toml"]\nextras = ["fast"]\ngroups = ["test"]', cpu="")
    [state] = read_states(load_project(project.root), Files(project.root))
    lines = {demand.name: demand.location.line for demand in state.inputs.demands}
    assert lines == {"six": 3, "xgrammar": 5, "idna": 6, "pytest": 9}
