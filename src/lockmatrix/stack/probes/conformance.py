"""Ask each grammar back end which of the project's examples fit their schemas.

This only gathers the answers. The tool judges them, since it has the record of known faults.
"""

import faulthandler
import importlib
import multiprocessing
import sys
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from lockmatrix.stack.probes._back_ends import BACK_ENDS
from lockmatrix.stack.probes._children import Exit
from lockmatrix.stack.probes._installed import installed_versions
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, ProbeSkippedError, Request

#: Seconds for one schema and its examples.
TIME_LIMIT = 10.0

#: Has `fits`, a truth value for each example; or else `refuses`, `hangs` or `crashes`, with why.
Answer = dict[str, Any]


def run(request: Request) -> Outcome:
    """Give the version of each installed back end, and its answer for each schema."""
    installed = installed_versions()
    back_ends = {}
    for name in BACK_ENDS:
        if name in installed:
            importlib.import_module(name)  # once, for all the workers that are forked
            answers: list[Answer] = []
            while len(answers) < len(request.schemas):
                answers += _ask_worker(name, request.schemas[len(answers) :])
            back_ends[name] = {"version": installed[name], "answers": answers}
    if not back_ends:
        raise ProbeSkippedError(f"neither {' nor '.join(BACK_ENDS)} is installed")
    return Outcome("passed", "the back ends have answered", {"back_ends": back_ends})


def _ask_worker(back_end: str, schemas: list[list[str]]) -> Iterator[Answer]:
    """The answers of one process, up to and including the schema that hangs or crashes it."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    worker = context.Process(target=_work, args=(back_end, schemas, theirs), daemon=True)
    worker.start()
    theirs.close()
    is_ready = False
    try:
        if error := ours.recv():
            raise ProbeFailedError(f"{back_end} cannot be set up: {error}")
        is_ready = True
        for _ in schemas:
            if not ours.poll(TIME_LIMIT):
                yield {"hangs": f"stopped after {TIME_LIMIT:g} s"}
                return
            yield ours.recv()
    except EOFError:
        worker.join()
        how = Exit(worker.exitcode, "", "").how
        if not is_ready:
            raise ProbeFailedError(f"{back_end} cannot be set up: it {how}") from None
        yield {"crashes": f"it {how}"}
    finally:
        worker.kill()
        worker.join()
        ours.close()


def _work(name: str, schemas: list[list[str]], parent: Connection) -> None:
    """Send what went wrong in setting up the back end, or None; and then each schema's answer."""
    try:
        back_end = BACK_ENDS[name]()
    except Exception as error:
        parent.send(f"{type(error).__name__}: {error}")
        return
    parent.send(None)
    for schema, *examples in schemas:
        # It must not spin on, if the probe is killed at its own time limit.
        faulthandler.dump_traceback_later(3 * TIME_LIMIT, exit=True, file=2)
        try:
            fits = back_end.compile(schema)
        except ValueError as error:
            parent.send({"refuses": str(error).strip()})
        else:
            # Half a surrogate pair has no UTF-8, and goes back to being JSON's escape.
            texts = [example.encode(errors="backslashreplace") for example in examples]
            parent.send({"fits": [fits(text) for text in texts]})
