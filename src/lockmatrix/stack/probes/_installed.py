"""Names and versions of installed distributions, in an environment that may lack `packaging`."""

import re
from importlib import metadata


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
