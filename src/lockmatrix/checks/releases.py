"""Checks on a pin against the files that an index has."""

import re
from collections.abc import Iterator
from textwrap import shorten

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.hashes import allows_file, hashed_lines, unlisted_hash_finding
from lockmatrix.checks.inputs import forks_in
from lockmatrix.model.artifacts import Artifact, usable_versions
from lockmatrix.model.builds import is_among
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import relock_pin
from lockmatrix.model.platforms import Platform

_WHEEL_NAMES = {"arm64": "arm64|universal2", "x86_64": "x86_64|universal2", "x86": "win32"}


def find_withdrawn(facts: Facts) -> Iterator[Finding]:
    """Report a pin that is no longer on the index, or that has been yanked."""
    for release in facts.releases:
        pin = release.pin
        hint = f"to move off it, {relock_pin(facts.target, pin.name)}"
        if release.is_quarantined:  # which says more, and has taken its files away
            continue
        if not release.files:
            yield facts.finding(
                "vanished", f"`{pin}` is not on the index", hint=hint, package=pin.name
            )
        elif all(file.yanked for file in release.installable or release.files):
            message = f"`{pin}` has been yanked"
            yield facts.finding("yanked", message, hint=hint, package=pin.name, severity="warning")


def find_marked_projects(facts: Facts) -> Iterator[Finding]:
    """Report a project that its index has quarantined, or marks as no longer kept up."""
    for release in facts.releases:
        name, status = release.pin.name, release.status
        if status is None:
            continue
        reason = f": {shorten(status.reason, 200)}" if status.reason else ""
        message = f"the index marks `{name}` as {status.word}{reason}"
        who = f"`lockmatrix why {name}` shows what needs it"
        if release.is_quarantined:
            hint = f"it may be malware: drop it, and distrust what has installed it; {who}"
            yield facts.finding("quarantined", message, hint=hint, package=name)
        elif status.word in ("archived", "deprecated"):
            hint = f"expect no fixes, and look for a successor; {who}"
            yield facts.finding("archived", message, hint=hint, package=name, severity="warning")


def find_missing_wheels(facts: Facts) -> Iterator[Finding]:
    """Report a pin that has no wheel for the target.

    It is an error if there is no sdist, or under `require-wheels` or `no-build`; else a warning.
    """
    for release in facts.releases:
        pin, platform = release.pin, facts.target.platform
        is_required = pin.name in facts.target.require_wheels
        is_required = is_required or is_among(pin.name, facts.target.builds.no_build or False)
        wheels = [file for file in release.files if file.tags]
        # A project that publishes no wheel at all is meant to be built.
        is_source_only = not wheels and bool(release.installable)
        if release.has_wheel or not release.files or (is_source_only and not is_required):
            continue
        outcome = "it would be built from its sdist" if release.installable else "there is no sdist"
        yield facts.finding(
            "no-wheel",
            f"`{pin}` has no wheel for {platform}{_nearest(wheels, platform)}; {outcome}",
            hint="pin a release that has one, change `platform`, or leave the package out there",
            package=pin.name,
            severity="error" if is_required or not release.installable else "warning",
        )


def _nearest(wheels: list[Artifact], platform: Platform) -> str:
    """Say which newer glibc or macOS would have a wheel, as a clause. Empty if none would."""
    tags = {tag for wheel in wheels for tag in wheel.tags} & platform.tags_of_newer_systems
    versions = []
    for tag in tags:
        if match := re.match(r"(manylinux|macosx)_(\d+)_(\d+)", tag.platform):
            versions.append((int(match[2]), int(match[3])))
    if not versions:
        return ""
    major, minor = min(versions)
    system, has = ("glibc", f"2.{platform.glibc}") if platform.glibc else ("macOS", platform.macos)
    return f": its wheel needs {system} {major}.{minor}, and the target has {has}"


def find_wrong_hashes(facts: Facts) -> Iterator[Finding]:
    """Report a locked hash that matches no file, or a pin that lacks its own file's hash."""
    for release in facts.releases:
        pin = release.pin
        if not pin.hashes or not release.files:
            continue
        hint = f"if the index is right, {relock_pin(facts.target, str(pin))} for its hashes"
        wheels = [file for file in release.installable if file.tags] or release.installable
        if wrong := pin.hashes_not_among(release.files):
            message = f"`{pin}` has a hash that matches none of its files: {wrong[0]}"
            yield facts.finding("wrong-hash", message, hint=hint, package=pin.name)
        elif wheels and not any(map(pin.lists, wheels)):
            message = f"`{pin}` lacks the hash of {wheels[0].filename}, the target's own file"
            yield facts.finding("missing-hash", message, hint=hint, package=pin.name)


def find_changed_files(facts: Facts) -> Iterator[Finding]:
    """Report a pin by URL or path whose file is no longer the one that was hashed."""
    for name, present in facts.archives.items():
        pin = facts.lock.by_name[name]
        if pin.hashes and set(present).isdisjoint(pin.hashes):
            yield facts.finding(
                "wrong-hash",
                f"the file behind `{pin}` has changed since it was locked: it is now {present[0]}",
                hint=f"if the new file is right, {relock_pin(facts.target, name)} for its hash",
                package=name,
            )


def find_unlisted_files(facts: Facts) -> Iterator[Finding]:
    """Report a release or an archive with no file that the inputs' `--hash` options allow."""
    for release in facts.releases:
        lines = hashed_lines(facts.project, facts, release.pin.name)
        files = release.installable
        if lines and files and not any(allows_file(lines, *f.hashes) for f in files):
            yield unlisted_hash_finding(facts, release.pin, lines)
    for name, present in facts.archives.items():
        lines = hashed_lines(facts.project, facts, name)
        if not allows_file(lines, *present):
            yield unlisted_hash_finding(facts, facts.lock.by_name[name], lines)


def find_markers_without_wheels(facts: Facts) -> Iterator[Finding]:
    """Warn of machines that an input's marker lists, and that the release has no wheel for.

    A marker that lists machines says that the package installs on each of them.
    """
    for release in facts.releases:
        pin = release.pin
        platforms = {tag.platform for file in release.files for tag in file.tags}
        if not platforms or "any" in platforms:
            continue
        for demand in (
            *facts.inputs.by_name.get(pin.name, ()),
            *facts.runtime.by_name.get(pin.name, ()),
        ):
            machines = re.findall(r'platform_machine == "(\w+)"', str(demand.marker))
            unserved = []
            for machine in dict.fromkeys(machines):
                pattern = _WHEEL_NAMES.get(machine, machine.lower())
                if not any(re.search(pattern, platform) for platform in platforms):
                    unserved.append(machine)
            if unserved:
                yield facts.finding(
                    "marker-without-wheel",
                    f"the marker promises `{pin.name}` on {' and '.join(unserved)}, "
                    f"where {pin.version} has no wheel",
                    hint="narrow the marker, unless it is built from source there",
                    package=pin.name,
                    location=demand.location,
                    severity="warning",
                )


def find_upstream_releases(facts: Facts) -> Iterator[Finding]:
    """Point out the newest release of a forked project, which may replace the fork.

    Nothing tells whether that release has the fork's changes.
    """
    for fork in forks_in(facts):
        files = facts.upstream.get(fork.name, ())
        if versions := usable_versions(files):
            newest = next(file for file in files if file.version == max(versions))
            date = f", published on {newest.uploaded:%Y-%m-%d}," if newest.uploaded else ""
            yield facts.finding(
                "upstream-release",
                f"`{fork.name}` {newest.version}{date} may replace the repository",
                hint=f"try it with `lockmatrix verify --with {fork.name}=={newest.version}`",
                package=fork.name,
                location=fork.location,
                severity="warning",
            )
