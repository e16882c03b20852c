"""`lockmatrix verify`: run the probes in each target's environment."""

import logging
from argparse import Namespace
from dataclasses import replace
from itertools import repeat

from lockmatrix.adopt.loading import load_or_infer
from lockmatrix.adopt.unconfigured import for_tree, leaving_no_trace, with_guesses
from lockmatrix.cli.arguments import demands_from
from lockmatrix.cli.console import output_file, save, say, show_progress
from lockmatrix.cli.environments import diagnoses, project_around
from lockmatrix.diagnose.check import settle_freshness
from lockmatrix.errors import ExitStatus, InputError
from lockmatrix.formats.state import read_project_files, readable_states, state_to_verify
from lockmatrix.model.hints import fix_environment
from lockmatrix.model.project import Project
from lockmatrix.model.results import TargetResult, unless_run, verdict
from lockmatrix.reports.environments import summary_of
from lockmatrix.reports.results import is_sweep, render_results
from lockmatrix.resolvers.session import open_session
from lockmatrix.system.progress import Progress
from lockmatrix.verify.conformance import write_wrong_cases
from lockmatrix.verify.curable import SHADOWED, by_depth
from lockmatrix.verify.options import DEFAULT_TIMEOUT, VerifyOptions
from lockmatrix.verify.verifier import Verifier, combinations

_log = logging.getLogger(__name__)


def run(options: Namespace) -> ExitStatus:
    """Verify the locks, or the interpreter given with `--python`, and print the results."""
    if options.python and options.tried:
        raise InputError("--python probes an environment as it is, so it cannot go with --with")
    project = project_around(options) if options.python else load_or_infer(options.directory)
    output = options.output and output_file(options.directory, options.output)
    with show_progress() as progress, leaving_no_trace(project):
        verifier = _verifier(project, options, progress)
        if options.python:
            results, lead = _verify_environment(verifier, options)
        else:
            results, lead = unless_run(_verify_locks(verifier, options), options.probes), ""
    say(render_results(results, options.format, project.root, lead))
    if output:
        save(output, render_results(results, "json"))
    statuses = [result.status for result in results]
    # In a grid, versions that do not resolve are an answer and not a fault.
    unresolved = [result for result in results if result.evidence is None]
    if unresolved and (not is_sweep(results) or len(unresolved) == len(results)):
        statuses.append("failed")
    if options.record and not write_wrong_cases(project, results):
        _log.warning("`conformance` gave no answers on any target, so nothing was recorded")
        statuses.append("incomplete")
    return verdict(statuses=statuses)


def _verifier(project: Project, options: Namespace, progress: Progress) -> Verifier:
    model = options.model
    if model and (options.directory / model).is_dir():
        model = str((options.directory / model).resolve())
    verify_options = VerifyOptions(
        probes=tuple(options.probes),
        require_device=options.require_device,
        model=model,
        duration=options.duration,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        stand_in=options.stand_in,
        record=options.record,
    )
    verifier = Verifier(open_session(project, progress), project, verify_options)
    verifier.prober.check_settings()
    return verifier


def _verify_locks(verifier: Verifier, options: Namespace) -> list[TargetResult]:
    verifier = for_tree(verifier, options.targets)
    project, progress = verifier.project, verifier.session.progress
    tried = demands_from(options.tried, "--with", "requirement", project.root)
    files = read_project_files(project, progress)
    states = [state_to_verify(project, files, target) for target in project.select(options.targets)]
    settle_freshness(project, files, states, progress)
    verifier = replace(verifier, beside=readable_states(project, files)[0])
    rounds = [verifier.attempt(states, combination) for combination in combinations(tried)]
    results = [result for of_target in zip(*rounds, strict=True) for result in of_target]
    return results if project.config_file else [with_guesses(project, each) for each in results]


def _verify_environment(verifier: Verifier, options: Namespace) -> tuple[list[TargetResult], str]:
    """The results, and the lines that name the cause."""
    with diagnoses(verifier, options) as each_target:
        results = [each.result(is_named=bool(options.targets)) for each in each_target]
        results = unless_run(results, options.probes)
        summaries = map(summary_of, each_target, results, repeat(options.python))
        lines = list(dict.fromkeys(summaries))
    failures = [failure for result in results for failure in result.failures]
    if failures and by_depth(failures)[0].name != SHADOWED:
        lines.append(f"hint: {fix_environment(options.python)}")
    return results, "\n".join(lines)
