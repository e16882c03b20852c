"""Names and versions of installed distributions, in an environment that may lack `packaging`."""

from __future__ import annotations

import re
from importlib import metadata

_VERSION = re.compile(
    r"""
    v? (?: (?P<epoch>\d+) ! )? (?P<release> \d+ (?:\.\d+)* )
    (?: [-_.]? (?P<phase> alpha|a|beta|b|preview|pre|c|rc ) [-_.]? (?P<pre>\d*) )?
    (?: (?: [-_.]? (?:post|rev|r) [-_.]? | -(?=\d) ) (?P<post>\d*) )?
    (?: [-_.]? dev [-_.]? (?P<dev>\d*) )?
    """,
    re.VERBOSE,
)
_PHASES = {"alpha": "a", "beta": "b", "c": "rc", "pre": "rc", "preview": "rc"}


def normalise(name: str) -> str:
    """Spell a distribution's name as PEP 503 does: lower case, with single hyphens."""
    return re.sub(r"[-_.]+", "-", name).lower()


def installed_versions() -> dict[str, str]:
    """Map the normalised name of each installed distribution to its version.

    Of two copies, the one earlier on the path counts, as it does for `import`.
    """
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        # An interrupted install leaves a .dist-info folder with nothing in it.
        if distribution.read_text("METADATA") or distribution.read_text("PKG-INFO"):
            fields = distribution.metadata
            if "Name" in fields and "Version" in fields:
                versions.setdefault(normalise(fields["Name"]), fields["Version"])
    return versions


def recorded_files(name: str) -> list[str]:
    """What a distribution installed, relative to site-packages; nothing if it is absent."""
    try:
        record = metadata.distribution(name).read_text("RECORD") or ""
    except metadata.PackageNotFoundError:
        return []
    return [line.rsplit(",", 2)[0] for line in record.splitlines()]


def satisfies(version: str, pin: str) -> bool:
    """Whether `version` matches `==pin`, as in PEP 440.

    Spelling is ignored, and so is the local label unless the pin has one.
    """
    public, _, label = version.strip().lower().partition("+")
    pinned_public, _, pinned_label = pin.strip().lower().partition("+")
    if pinned_label and _label_key(label) != _label_key(pinned_label):
        return False
    return _public_key(public) == _public_key(pinned_public)


def _public_key(public: str) -> object:
    """A value that is equal for every spelling of one version without a local label."""
    parts = _VERSION.fullmatch(public)
    if parts is None:
        return public
    release = [int(number) for number in parts["release"].split(".")]
    while release and release[-1] == 0:
        release.pop()
    phase = _PHASES.get(parts["phase"], parts["phase"])
    suffixes = {}
    for suffix in ("pre", "post", "dev"):
        if parts[suffix] is not None:
            # A suffix with no number, as in `1.0.dev`, counts as 0.
            suffixes[suffix] = int(parts[suffix] or 0)
    return int(parts["epoch"] or 0), release, phase, suffixes


def _label_key(label: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"[-_.]", label)]
