"""The stack's tests are skipped where xgrammar is absent, and fail where it is broken."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.probing import write_files

FOLDER = Path(__file__).parent
# With None in `sys.modules`, a package can be neither found nor imported.
HIDE_THE_STACK = "sys.modules.update(xgrammar=None, torch=None, transformers=None, triton=None)"


def run_pytest(prelude, *arguments):
    code = f"import sys, pytest; {prelude}; sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_without_xgrammar_every_test_passes_or_is_skipped():
    # These are collected too, but not run: they are slow, and work in environments of their own.
    selection = "not (test_skipping or test_probe_imports or test_probe_optional_import)"
    result = run_pytest(HIDE_THE_STACK, FOLDER, "-k", selection)
    assert result.returncode == pytest.ExitCode.OK, result.stdout
    assert "xgrammar is not installed" in result.stdout


def test_a_file_whose_tests_are_all_skipped_is_no_error():
    result = run_pytest(HIDE_THE_STACK, FOLDER / "test_decoding_bitmask.py")
    assert result.returncode == pytest.ExitCode.OK, result.stdout
    assert "skipped" in result.stdout
    assert "passed" not in result.stdout


@pytest.mark.parametrize("file", ["test_decoding_tools.py", "test_probe_termination.py"])
def test_a_broken_xgrammar_is_not_skipped(tmp_path, file):
    write_files(tmp_path, {"xgrammar/__init__.py": "import lost_dependency"})
    result = run_pytest(f"sys.path.insert(0, {str(tmp_path)!r})", "--exitfirst", FOLDER / file)
    assert result.returncode != pytest.ExitCode.OK
    assert "No module named 'lost_dependency'" in result.stdout
    assert "SKIPPED" not in result.stdout
