"""Run a job: `python -I launch.py FOLDER`. Or fork several: `launch.py --fork PLAN.json`."""

from __future__ import annotations

import dataclasses
import faulthandler
import gc
import importlib
import importlib.util
import json
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lockmatrix.stack.protocol import Outcome, Request


def expose_package() -> None:
    """Make `lockmatrix` importable without the tool's other site-packages coming along."""
    package = Path(__file__).resolve().parents[1]
    spec = importlib.util.spec_from_file_location(
        "lockmatrix", package / "__init__.py", submodule_search_locations=[str(package)]
    )
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules["lockmatrix"] = module
    spec.loader.exec_module(module)


def answer(request: Request) -> Outcome:
    """Run the requested probe, and turn any exception that it raises into an outcome."""
    from lockmatrix.stack.protocol import Outcome, ProbeFailedError, ProbeSkippedError

    try:
        probe = importlib.import_module(
            f"lockmatrix.stack.probes.{request.probe.replace('-', '_')}"
        )
        outcome: Outcome = probe.run(request)
    except ProbeSkippedError as reason:
        outcome = Outcome("skipped", str(reason))
    except ProbeFailedError as failure:
        outcome = Outcome("failed", str(failure))
    except Exception as error:
        summary = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        outcome = Outcome("failed", f"{summary}\n{traceback.format_exc(limit=-6)}")
    return outcome


def run_job(folder: Path) -> None:
    """Answer each of the requests in a folder, and write the outcomes and their times there."""
    from lockmatrix.stack.protocol import OUTCOMES_FILE, REQUESTS_FILE, Request

    outcomes = []
    for fields in json.loads((folder / REQUESTS_FILE).read_text(encoding="utf-8")):
        started = time.monotonic()
        outcome = dataclasses.asdict(answer(Request(**fields)))
        outcomes.append({**outcome, "seconds": round(time.monotonic() - started, 1)})
    (folder / OUTCOMES_FILE).write_text(json.dumps(outcomes), encoding="utf-8")


def main(arguments: list[str]) -> None:
    """Run one job here, or each job of a plan in a fork."""
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]
    faulthandler.enable()
    # At Python's usual pace, collecting garbage is a fifth of the time that large imports take.
    gc.set_threshold(100_000)
    expose_package()
    if arguments[0] == "--fork":
        from lockmatrix.stack.forks import fork_jobs

        run_job(fork_jobs(**json.loads(Path(arguments[1]).read_text(encoding="utf-8"))))
    else:
        run_job(Path(arguments[0]))


if __name__ == "__main__":
    main(sys.argv[1:])
elif __name__ == "__mp_main__":  # a worker that a probe has spawned
    expose_package()
