"""Hold several targets' environments, so that they can be probed together."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass

from lockmatrix.errors import UnavailableError
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.verify.identity import Identity
from lockmatrix.verify.interpreter import inspect
from lockmatrix.verify.overlays import needs_in, unless_incomplete
from lockmatrix.verify.probes import Prober, Subject

_log = logging.getLogger(__name__)


@dataclass
class Run:
    """One target's way from a lock to a result."""

    #: The lock alone, even if it is an overlay.
    own: TargetState
    #: What has been shown so far, apart from `binaries`.
    result: TargetResult
    binaries: ProbeResult | None = None
    #: What was out of reach. What `binaries` found holds all the same.
    unavailable: UnavailableError | None = None


@dataclass(frozen=True)
class Waiting:
    """A run whose environment is ready."""

    run: Run
    identity: Identity
    subject: Subject
    #: Takes the environment again, once the batch has let go of it.
    hold: Callable[[], AbstractContextManager[object]]


class Batch(ExitStack):
    """The environments that wait for their probes. It holds their mutexes."""

    def __init__(self, prober: Prober) -> None:
        super().__init__()
        self._prober = prober
        self.waiting: list[Waiting] = []

    def probe(self) -> None:
        """Probe all that wait, add what that shows to their runs, and let go of them."""
        waiting, self.waiting = self.waiting, []
        prober = self._prober
        prober.run_built_in([each.subject for each in waiting])
        # A command may itself run lockmatrix on another target, so it holds only its own.
        is_let_go = len(waiting) > 1 and bool(prober.project.commands)
        if is_let_go:
            self.close()
        for each in waiting:
            with each.hold() if is_let_go else nullcontext():
                prober.run_commands(each.subject)
                self._conclude(each)
        self.close()

    def _conclude(self, waiting: Waiting) -> None:
        run, subject = waiting.run, waiting.subject
        state = over_base(run.own)
        run.unavailable = subject.unavailable
        run.result = self._prober.conclude(run.result, subject)
        if state.target.no_deps:
            needs = needs_in(inspect(subject.python), run.own)
            run.result = unless_incomplete(run.result, run.own, needs)
        now = Identity.of(self._prober.project, state.target, state.lock)
        _warn_of_changed_sources(waiting.identity, now)


def _warn_of_changed_sources(before: Identity, after: Identity) -> None:
    for name, content in before.local_sources.items():
        if after.local_sources[name] != content:
            _log.warning(
                "the source of `%s` changed while it was built and probed, so this result is "
                "already stale; have git ignore the files that its build and your commands write",
                name,
            )
