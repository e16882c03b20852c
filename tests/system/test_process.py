"""No process that lockmatrix starts outlives it."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from lockmatrix.errors import InputError
from lockmatrix.system import process

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

# It hangs up only by dying, or when the test does.
CALLER = "import socket; socket.create_connection(('127.0.0.1', {})).recv(1)"


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


def python(code, **options):
    return process.run([sys.executable, "-Ic", code], **options)


def test_output_and_status_are_kept_whatever_the_bytes():
    done = python("import os, sys; os.write(1, b'a\\xff'); sys.exit(sys.stdin.read() or 'why')")
    assert (done.stdout, done.stderr, done.ending) == ("a\ufffd", "why\n", "exited with status 1")
    assert not done.left_children


def test_a_missing_program_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match=r"cannot run .*gone"):
        process.run([tmp_path / "gone"])


def test_a_grandchild_is_stopped_and_not_waited_for(listener):
    address = listener.getsockname()
    done = python(
        f"import os, socket; s = socket.create_connection({address}); os.fork() or s.recv(1)"
    )
    with listener.accept()[0] as line:
        line.settimeout(30)
        assert line.recv(1) == b""
    assert (done.returncode, done.left_children) == (0, True)


@pytest.mark.parametrize("probe", ["imports", "smoke"])
@pytest.mark.parametrize(
    ("sent", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)],
)
@pytest.mark.sampled
def test_a_running_probe_ends_with_lockmatrix(project, index, listener, probe, sent, status):
    index.add("triton 1", files={"triton/__init__.py": CALLER.format(listener.getsockname()[1])})
    project.configure('[commands]\nsmoke = ["python", "-c", "import triton"]', cpu="triton")
    project.lock()
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    start = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    start += "runpy.run_module('lockmatrix', run_name='__main__')"
    command = [sys.executable, "-c", start, "-C", project.root, "verify", "--probe", probe]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        with listener.accept()[0] as line:
            os.kill(running.pid, sent)
            line.settimeout(30)
            assert line.recv(1) == b""
        errors = running.communicate(timeout=60)[1]

    assert running.returncode == status
    assert "Traceback" not in errors
    assert errors.endswith("interrupted\n") == (sent == signal.SIGINT)


def test_workers_never_see_pythons_configuration_half_read():
    code = """if True:
        import sys
        from lockmatrix.system.threads import in_parallel
        print(in_parallel(lambda _: "EXE" in (sys.modules["sysconfig"]._CONFIG_VARS or {}), [1]))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[True]"
