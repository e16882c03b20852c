"""Files as people save them mean the same, to `lock` as to `check`."""

import codecs
import re

import pytest

CLEAN = "xgrammar==0.2.7\napache-tvm-ffi>0.1\n"
SAVED = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 from PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian utf-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing spaces": lambda text: re.sub(r"(?<!\\)\n", " \t\n", text).encode(),
}
TYPED = [
    "\tXGrammar\t== 0.2.7 \napache_tvm_ffi > 0.1\t# why",
    "xgrammar==0.2.7\napache-tvm-ffi \\\n    >0.1\n",
    f"# -*- coding: latin-1 -*-\n# caf\xe9\n{CLEAN}".encode("latin-1"),
]


@pytest.fixture
def locked(project, index):
    index.add_versions("apache-tvm-ffi", "0.1", "0.2")
    index.add_versions("xgrammar", "0.2.7", "0.2.9")
    project.configure(cpu=CLEAN)
    project.lock()
    return project


def assert_same_lock_again(project):
    path = project.root / "requirements/cpu.txt"
    assert project.check().codes == []
    path.unlink()
    project.lock()
    assert project.pins("cpu") == {"apache-tvm-ffi": "0.2", "xgrammar": "0.2.7"}
    return path.read_bytes()


@pytest.mark.parametrize("way", SAVED)
def test_the_way_of_saving_changes_nothing(locked, way):
    clean = locked.snapshot()
    for file, data in clean.items():
        locked.write(file, SAVED[way](data.decode()))
    assert assert_same_lock_again(locked) == clean["requirements/cpu.txt"]


@pytest.mark.parametrize("text", TYPED)
def test_the_way_of_typing_changes_nothing(locked, text):
    clean = locked.snapshot()
    locked.write("requirements/cpu.in", text)
    assert assert_same_lock_again(locked) == clean["requirements/cpu.txt"]


@pytest.mark.parametrize(
    "include", ["-rbase.in", "--requirement=base.in", '-r "my files/base.in"', "-r\tbase.in"]
)
def test_every_spelling_of_an_include_is_followed(locked, include):
    locked.write("requirements/base.in", CLEAN)
    locked.write("requirements/my files/base.in", CLEAN)
    locked.write("requirements/cpu.in", include)
    locked.lock()
    assert_same_lock_again(locked)


def test_a_folder_with_spaces_holds_inputs_and_locks(locked):
    config = 'inputs = ["my files/{target}.in"]\noutput = "my files/{target}.txt"'
    locked.configure(config, cpu="")
    locked.write("my files/cpu.in", CLEAN)
    locked.lock()
    assert locked.check("--online").codes == []
    assert locked.pins("cpu", "my files/cpu.txt") == locked.pins("cpu")


@pytest.mark.parametrize("file", ["lockmatrix.toml", "requirements/cpu.in"])
def test_a_comment_about_decoding_names_no_encoding(locked, file):
    locked.write(file, f"# Constrained decoding: xgrammar and friends\n{locked.read(file)}")
    locked.run("check", expect=0)


@pytest.mark.parametrize("verb", ["check", "lock"])
@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("requirements/cpu.in", "\n-r loop.in", "requirements/loop.in:1: the includes form a cy"),
        ("requirements/cpu.in", "\n-r gone.in", "cpu.in:2: includes requirements/gone.in, which"),
        ("requirements/cpu.in", "six\nxgrammar=0.2.7", "cpu.in:2: cannot read `xgrammar=0.2.7`"),
        ("requirements/cpu.in", "six\n--no-such-option", "requirements/cpu.in:2: cannot read"),
        ("requirements/cpu.in", b"six\n-r caf\xe9.in", "requirements/cpu.in:2: not valid UTF-8"),
        (
            "requirements/cpu.in",
            "six".encode("utf-32"),
            "cpu.in:1: a NUL character: it is binary, UTF-32",
        ),
        ("requirements/cpu.in", "six".encode("utf-16-le"), "UTF-16 with no byte order mark"),
        ("lockmatrix.toml", b"[targets.cpu]\noutput = 'caf\xe9'", "output: is not valid UTF-8"),
        ("requirements/cpu.in", "a\n<<<<<<< HEAD\nb\n=======\n", "cpu.in:2: a git conflict marker"),
        ("requirements/cpu.txt", "a==1\n<<<<<<< HEAD\n", "cpu.txt:2: a git conflict marker"),
        ("requirements/cpu.txt", "a==1\nb>=1", "requirements/cpu.txt:2: `b>=1` is not a pin"),
        ("requirements/cpu.txt", "a==1\na==2", "cpu.txt:2: `a` is also pinned at"),
        ("lockmatrix.toml", "\n<<<<<<< HEAD\n", "lockmatrix.toml:2: a git conflict marker"),
        ("lockmatrix.toml", "[targets.cpu]\npython =\n", "lockmatrix.toml:2: not valid TOML"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(project, verb, file, text, words):
    project.configure(cpu="")
    project.write("requirements/loop.in", "-r cpu.in")
    project.write(file, text)
    before = project.snapshot()
    assert words in project.run(verb, expect=2).err
    assert project.snapshot() == before
