"""The ways in which an index fails us. All of them mean that we could not tell."""

from lockmatrix.errors import UnavailableError
from lockmatrix.system.redaction import redact_foreign


class UnreachableError(UnavailableError):
    """An index gave no answer, or one that cannot be used."""

    def __init__(self, message: str) -> None:
        super().__init__(
            redact_foreign(message),
            hint="check the network, the index's address and your credentials; no lock was changed",
        )


class RefusedError(UnreachableError):
    """The server answered with an error status."""

    def __init__(self, url: str, code: int) -> None:
        super().__init__(f"{url} answered {code}")
        self.code = code
