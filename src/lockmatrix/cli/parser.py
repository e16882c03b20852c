"""The verbs and their options. Imports nothing heavy, so that `--help` is quick."""

import argparse
from pathlib import Path
from typing import Any

from lockmatrix import __version__

_FORMATS = ("text", "json", "markdown", "github")
_VERBOSE = "print each note, subprocess, request and decision, and keep uv's files"
_ENVIRONMENT = "an installed environment, given by its interpreter or folder"
_ENDING = """\
`lockmatrix VERB --help` has a verb's options.
exit status: 0 fine, 1 a finding, 2 bad usage or input, 3 incomplete, 130 interrupted"""
_GROUPS = {
    "every day": {
        "lock": "write the locks together, with versions whose native code loads",
        "check": "find what is wrong with the locks, and install nothing",
        "verify": "install each lock and test it, or diagnose an environment",
        "fix": "move pins until the locks pass, and write them",
        "refresh": "upgrade, verify, hold back what breaks, and write the rest",
    },
    "set up": {
        "init": "write lockmatrix.toml, and with --ci the CI files",
        "sync": "make an environment equal to the lock that fits this machine",
    },
    "look into": {
        "why": "show who needs a package, and what holds it back",
        "diff": "list the pins that changed since a git revision",
        "bisect": "find which pins changed since a git revision break a probe",
    },
    "used by the CI files": {
        "matrix": "print one CI job per target",
        "report": "merge the results of `verify` into the compatibility matrix",
        "bundle": "carry the locks between CI jobs in one file",
        "propose": "push the changed locks, and keep one pull request open for them",
    },
}


def build_parser(first_word: str = "") -> argparse.ArgumentParser:
    """The parser, with a subparser for each verb; or for only that which the line starts with."""
    parser = argparse.ArgumentParser(
        prog="lockmatrix",
        usage="%(prog)s [-C DIR] VERB [OPTION]...",
        description=_overview(),
        epilog=_ENDING,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lockmatrix {__version__}")
    parser.add_argument(
        "-C", dest="directory", metavar="DIR", type=Path, default=Path(), help="run as if in DIR"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help=_VERBOSE)
    verbs = parser.add_subparsers(
        prog="lockmatrix", dest="verb", metavar="VERB", required=True, help=argparse.SUPPRESS
    )
    adders = [_lock, _check, _verify, _fix, _refresh, _init, _sync, _why, _diff, _bisect]
    adders += [_matrix, _report, _bundle, _propose]
    for add in [each for each in adders if each.__name__ == f"_{first_word}"] or adders:
        add(verbs)
    return parser


def _overview() -> str:
    lines = ["Python locks that load: one for each accelerator, proved by running it."]
    for heading, summaries in _GROUPS.items():
        lines += ["", f"{heading}:"]
        lines += [f"  {verb:<8} {summary}" for verb, summary in summaries.items()]
    return "\n".join(lines)


def _verb(
    verbs: Any, name: str, example: str, formats: tuple[str, ...] = _FORMATS
) -> argparse.ArgumentParser:
    """Add a verb with the options that all verbs share. The first format is the default."""
    summary = next(group[name] for group in _GROUPS.values() if name in group)
    parser: argparse.ArgumentParser = verbs.add_parser(
        name,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  lockmatrix {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _many(
        parser,
        "-t",
        "--target",
        dest="targets",
        metavar="NAME",
        help="only this target, family or glob",
    )
    parser.add_argument(
        "--format", choices=formats, default=formats[0], help="default: %(default)s"
    )
    # With no default of its own, it does not undo a `-v` before the verb.
    parser.add_argument(
        "-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE
    )
    return parser


def _many(parser: argparse.ArgumentParser, *names: str, help: str, **more: Any) -> None:
    """Add an option that may be repeated, and collects its values in a list."""
    parser.add_argument(*names, action="append", default=[], help=f"{help}; repeatable", **more)


def _flag(parser: Any, name: str, summary: str) -> None:
    parser.add_argument(name, action="store_true", help=summary)


def _upgrade_package(parser: argparse.ArgumentParser, summary: str) -> None:
    _many(parser, "-P", "--upgrade-package", dest="packages", metavar="PKG[==V]", help=summary)


def _seconds(text: str) -> float:
    """Parse a positive time such as 90, 30m or 2h into seconds."""
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    try:
        seconds = float(text[:-1] if unit else text) * (unit or 1)
    except ValueError:
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a time such as 90, 30m or 2h, not `{text}`")
    return seconds


def _init(verbs: Any) -> None:
    parser = _verb(verbs, "init", "init --ci github", ("text", "json"))
    ci = "also write or update the CI files: the check, the matrix and the scheduled refresh"
    parser.add_argument("--ci", choices=("github", "buildkite"), help=ci)
    _flag(parser, "--dry-run", "print the configuration and write nothing")


def _lock(verbs: Any) -> None:
    parser = _verb(verbs, "lock", "lock -P apache-tvm-ffi")
    _upgrade_package(parser, "let this package move, to the newest release that fits or to V")
    _flag(parser, "--upgrade", "let every package move")
    _flag(parser, "--align", "remove the differences between targets that nothing forces")
    _flag(parser, "--resolve-only", "read no wheel, and leave it unproved that the locks load")
    _flag(parser, "--dry-run", "show the plan and write nothing")


def _check(verbs: Any) -> None:
    parser = _verb(verbs, "check", "check --online -t rocm")
    _flag(parser, "--online", "also ask the indexes: closure, wheels, hashes, yanks")


def _why(verbs: Any) -> None:
    parser = _verb(verbs, "why", "why apache-tvm-ffi", _FORMATS[:3])
    parser.add_argument("package", metavar="PKG")


def _diff(verbs: Any) -> None:
    parser = _verb(verbs, "diff", "diff origin/main --format markdown", _FORMATS[:3])
    parser.add_argument("revision", metavar="REF", nargs="?", default="HEAD", help="default: HEAD")


def _sync(verbs: Any) -> None:
    parser = _verb(verbs, "sync", "sync -t cpu --env .venv-cpu", _FORMATS[:2])
    parser.add_argument("--env", metavar="DIR", type=Path, help="default: .lockmatrix/envs/TARGET")
    _flag(parser, "--inexact", "with --env, keep packages that the lock does not name")
    _flag(parser, "--frozen", "install a stale or edited lock as it is")


def _verify(verbs: Any) -> None:
    example = "verify -t rocm --probe kernel-launch --with xgrammar==0.1.27"
    parser = _verb(verbs, "verify", example)
    _probe_options(parser)
    parser.add_argument("--python", metavar="EXE", help=f"diagnose {_ENVIRONMENT}")
    _many(
        parser,
        "--with",
        dest="tried",
        metavar="REQ",
        help="try this version and leave the lock alone; several of one package make a grid",
    )
    device = parser.add_mutually_exclusive_group()
    _flag(device, "--require-device", "exit 3 where a target's device is absent")
    _flag(device, "--stand-in", "ignore a GPU that is present")
    _flag(parser, "--record", "write the conformance cases that are wrong today to a file")
    parser.add_argument("--model", metavar="NAME_OR_DIR", help="a real model for `generate`")
    parser.add_argument("--duration", type=_seconds, metavar="TIME", help="keep `soak` going")
    parser.add_argument("--output", metavar="FILE", type=Path, help="also save the result as JSON")


def _probe_options(parser: argparse.ArgumentParser) -> None:
    _many(parser, "--probe", dest="probes", metavar="NAME", help="only this probe or command")
    parser.add_argument("--timeout", type=_seconds, metavar="TIME", help="per probe; default: 600")


def _search_options(parser: argparse.ArgumentParser) -> None:
    _probe_options(parser)
    parser.add_argument(
        "--budget",
        type=int,
        metavar="N",
        help="probe runs for the search; default: 60, and one more for every three changes",
    )


def _fix(verbs: Any) -> None:
    parser = _verb(verbs, "fix", "fix -t cpu -- python -m myengine --help", _FORMATS[:3])
    _search_options(parser)
    parser.add_argument("--python", metavar="EXE", help=f"print what would cure {_ENVIRONMENT}")
    _flag(parser, "--dry-run", "report and write nothing")
    passing = "after `--`: a command that must pass too"
    parser.add_argument("command", metavar="COMMAND", nargs="*", help=passing)


def _refresh(verbs: Any) -> None:
    parser = _verb(verbs, "refresh", "refresh --format markdown > body.md", _FORMATS[:3])
    _upgrade_package(parser, "take this package through the cooldown")
    _search_options(parser)
    _many(parser, "--hold", metavar="FILE", help="hold what `bisect` blamed in this file or folder")
    _flag(parser, "--no-probes", "run nothing, and mark the upgrade as unproved")
    _flag(parser, "--dry-run", "report and write nothing")


def _bisect(verbs: Any) -> None:
    parser = _verb(verbs, "bisect", "bisect origin/main -t cpu", _FORMATS[:3])
    parser.add_argument("revision", metavar="REF", nargs="?", default="HEAD", help="default: HEAD")
    _search_options(parser)
    _flag(parser, "--require-device", "exit 3 where a target's device is absent")
    saved = "verify unchanged targets too, and save JSON for `report` and `refresh --hold`"
    parser.add_argument("--output", metavar="FILE", type=Path, help=saved)


def _matrix(verbs: Any) -> None:
    formats = ("text", "json", "github", "buildkite")
    example = "matrix --format buildkite | buildkite-agent pipeline upload"
    parser = _verb(verbs, "matrix", example, formats)
    _flag(parser, "--default-runners", "ignore `runner`, and so require no device")
    answered = "leave out each runner that has no TARGET.json in this folder of results"
    parser.add_argument("--answered", metavar="DIR", help=answered)
    run = "run this in place of `verify`, with the target's name and any `--require-device`"
    parser.add_argument("--run", metavar="COMMAND", help=run)


def _report(verbs: Any) -> None:
    example = "report lockmatrix-results --format html > matrix.html"
    parser = _verb(verbs, "report", example, (*_FORMATS, "html", "junit"))
    parser.add_argument("results", metavar="RESULT", nargs="+", help="a JSON file, or a folder")
    _many(parser, "--baseline", metavar="RESULT", help="what failed here is known, not new")
    _flag(parser, "--default-runners", "ignore `runner`, and so require no device")


def _bundle(verbs: Any) -> None:
    parser = _verb(verbs, "bundle", "bundle --save locks.json", _FORMATS[:2])
    direction = parser.add_mutually_exclusive_group(required=True)
    direction.add_argument("--save", metavar="FILE", help="copy the locks into FILE")
    direction.add_argument("--apply", metavar="FILE", help="replace the locks with those in FILE")


def _propose(verbs: Any) -> None:
    parser = _verb(verbs, "propose", "propose --body body.md", _FORMATS[:2])
    _many(parser, "--body", dest="bodies", metavar="FILE", help="without it, only push")
    defaults = {"branch": "lockmatrix/refresh", "remote": "origin", "title": "Refresh the locks"}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", default=default, help="default: %(default)s")
