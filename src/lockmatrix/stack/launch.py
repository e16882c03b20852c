"""Run one probe: `python -I launch.py REQUEST.json OUTCOME.json`."""

from __future__ import annotations

import dataclasses
import faulthandler
import importlib
import importlib.util
import json
import sys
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
    from lockmatrix.stack.device import prove
    from lockmatrix.stack.protocol import Outcome, ProbeFailedError, ProbeSkippedError

    proof = {}
    try:
        # Evidence of a device must not rest on a probe that never touched it.
        if request.device != "cpu" and importlib.util.find_spec("torch") is not None:
            proof["device_name"] = prove(request.device)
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
    return dataclasses.replace(outcome, facts={**outcome.facts, **proof})


def main(request_file: str, outcome_file: str) -> None:
    """Read a request from one JSON file, and write the probe's outcome to another."""
    faulthandler.enable()
    expose_package()
    from lockmatrix.stack.protocol import Request

    request = Request(**json.loads(Path(request_file).read_text(encoding="utf-8")))
    outcome = dataclasses.asdict(answer(request))
    Path(outcome_file).write_text(json.dumps(outcome), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
