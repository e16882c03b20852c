"""The command line: a thin module per verb, and the only code that prints."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from lockmatrix import __version__

__all__ = ["main"]

_ALLOCATIONS_PER_COLLECTION = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments) == ["--version"]:  # answered before anything is imported
        sys.stdout.write(f"lockmatrix {__version__}\n")
        return 0
    from lockmatrix.errors import ExitStatus

    # A command makes many small objects and few cycles, so frequent collection only costs time.
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # nor need the collector visit them all as the process ends
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        sys.stderr.write("interrupted\n")
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:
        # The reader has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        gc.set_threshold(*thresholds)


def _dispatch(arguments: Sequence[str]) -> int:
    """Parse the arguments, run the verb's module, and report the errors that a user can act on."""
    from lockmatrix.cli.console import report_error, show_log
    from lockmatrix.cli.parser import build_parser
    from lockmatrix.errors import InputError, LockmatrixError
    from lockmatrix.system.credentials import hide_credentials
    from lockmatrix.system.redaction import forget_secrets

    options = build_parser(*arguments[:1]).parse_args(arguments)
    forget_secrets()
    hide_credentials()
    try:
        with show_log(verbose=options.verbose):
            return int(importlib.import_module(f"lockmatrix.cli.{options.verb}").run(options))
    except LockmatrixError as error:
        return report_error(error, options.format, options.directory)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return report_error(InputError(cause), options.format, options.directory)
