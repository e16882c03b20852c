"""Every check, with the facts that it needs.

A verb picks a depth. `sync` takes the lock's text, and `check` and `report` the files. `lock` adds
the releases and libraries of the pins that move, and `check --online` all that an index tells of
every pin. `verify` and `bisect` read torch's large libraries too. `fix` and `refresh` take what
both `lock` and `verify` do.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto
from importlib import import_module

from lockmatrix.checks.facts import Facts
from lockmatrix.model.findings import Finding


class Need(Flag):
    """A kind of facts. The depth of an audit is the kinds that it gathers."""

    #: The packages' versions, and their target's settings.
    VERSIONS = auto()
    #: That they were locked for that target, and not found in an environment.
    LOCKED = auto()
    PINS = VERSIONS | LOCKED
    #: Its inputs, and the project's rules.
    INPUTS = auto()
    #: The lock's file, with its record of what it was made from.
    TEXT = auto()
    #: The locks of all targets. Such a check runs once.
    ALL_LOCKS = auto()
    FILES = PINS | INPUTS | TEXT | ALL_LOCKS
    #: That the lock is about to be written.
    DRAFT = auto()

    #: The files that an index has of each pin.
    RELEASES = auto()
    #: The files behind URLs and paths.
    ARCHIVES = auto()
    #: What a resolver makes of the pins, and what the index has in place of a fork.
    RESOLUTION = auto()
    #: The requirements of the pins of an overlay or a `no-deps` lock.
    METADATA = auto()
    INDEX = RELEASES | ARCHIVES | RESOLUTION | METADATA

    #: The table of contents of each wheel. This and the next take in an overlay's base.
    LISTINGS = auto()
    #: The native code in each wheel, as far as the verdict depends on it.
    LIBRARIES = auto()
    #: The rest of it: the large libraries of torch and triton, with their GPU code.
    LARGE = auto()
    WHEELS = LISTINGS | LIBRARIES | LARGE

    #: An environment's own metadata and files, which also stand in for the wheels.
    INSTALLED = auto()


#: A check runs if the depth has any of its kinds. It is named within `checks/`, and imported only
#: then, so that an offline `check` starts fast.
CHECKS = (
    (Need.ALL_LOCKS, "agreement.find_version_skew"),
    (Need.ALL_LOCKS, "agreement.find_crate_skew"),
    (Need.ALL_LOCKS, "unmatched.find_unmatched"),
    (Need.ALL_LOCKS, "agreement.find_drift"),
    (Need.INPUTS, "inputs.find_contradictions"),
    (Need.INPUTS, "inputs.find_unsupported_python"),
    (Need.INPUTS, "inputs.find_dropped_packages"),
    (Need.INPUTS, "inputs.find_forks"),
    (Need.TEXT, "freshness.find_stale_locks"),
    (Need.TEXT, "freshness.find_edits"),
    (Need.TEXT, "freshness.find_dead_lines"),
    (Need.INPUTS, "hashes.find_unlisted_hashes"),
    (Need.INPUTS, "freshness.find_runtime_violations"),
    (Need.INPUTS | Need.METADATA, "needs.find_unmet_by_base"),
    (Need.INPUTS, "agreement.find_broken_rules"),
    (Need.INPUTS, "agreement.find_split_groups"),
    (Need.LOCKED, "agreement.find_unexpected_packages"),
    (Need.LOCKED, "builds.find_wrong_builds"),
    (Need.VERSIONS, "builds.find_mixed_builds"),
    (Need.LOCKED, "builds.find_foreign_runtimes"),
    (Need.VERSIONS, "builds.find_two_tritons"),
    (Need.VERSIONS, "toolkits.find_two_cuda_majors"),
    (Need.VERSIONS, "toolkits.find_foreign_labels"),
    (Need.VERSIONS, "toolkits.find_dropped_archs"),
    (Need.VERSIONS, "toolkits.find_old_driver"),
    (Need.VERSIONS, "known_bad.find_bad_combinations"),
    (Need.INSTALLED, "installed.find_damaged_installs"),
    (Need.INSTALLED, "installed.find_unmet_installed"),
    (Need.DRAFT, "hashes.find_unhashable"),
    (Need.RELEASES, "releases.find_withdrawn"),
    (Need.RELEASES, "releases.find_marked_projects"),
    (Need.RELEASES, "releases.find_missing_wheels"),
    (Need.RELEASES, "releases.find_wrong_hashes"),
    (Need.RELEASES, "releases.find_markers_without_wheels"),
    (Need.RELEASES, "releases.find_unlisted_files"),
    (Need.ARCHIVES, "releases.find_changed_files"),
    (Need.RESOLUTION, "releases.find_upstream_releases"),
    (Need.RESOLUTION, "conflicts.find_unmet_requirements"),
    (Need.RESOLUTION, "conflicts.find_inner_conflicts"),
    (Need.RESOLUTION, "conflicts.find_gaps"),
    (Need.RESOLUTION, "conflicts.find_runtime_conflicts"),
    (Need.LISTINGS, "file_clashes.find_file_clashes"),
    (Need.LIBRARIES, "binaries.find_link_errors"),
    (Need.LIBRARIES, "torch_pairs.find_other_torches"),
    (Need.LIBRARIES, "architectures.find_missing_gpu_code"),
    (Need.LIBRARIES, "toolkits.find_old_driver"),  # again, as an overlay has its base's driver
    (Need.LIBRARIES, "binaries.find_linked_cuda_beyond_driver"),
    (Need.LIBRARIES, "binaries.find_other_cuda_in_image"),
    (Need.LIBRARIES, "binaries.find_new_glibcxx"),
    (Need.WHEELS, "binaries.find_unread_wheels"),
)


def checks_at(depth: Need) -> Iterator[Callable[[Facts], Iterable[Finding]]]:
    """The checks that facts of this depth serve."""
    for need, name in CHECKS:
        if need & depth:
            module, function = name.split(".")
            yield getattr(import_module(f"lockmatrix.checks.{module}"), function)
