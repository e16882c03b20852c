"""What `verify` is asked to do."""

from dataclasses import dataclass

DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class VerifyOptions:
    """Which probes to run, and how."""

    probes: tuple[str, ...] = ()
    require_device: bool = False
    model: str | None = None
    duration: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    #: Act as if this machine had no GPU.
    stand_in: bool = False
    #: The wrong cases of `conformance` are about to be recorded, so they do not fail it.
    record: bool = False
    #: Have `tool-calls` give the text of its tags, so that two locks' tags can be compared.
    keep_tags: bool = False
