"""What becomes of each setting of uv and pip. One that is not listed here is named in a warning.

A key of a file and its variable have one name: `UV_NO_CACHE` is `no-cache`. The lists are those of
uv 0.14 and pip 26.
"""

import re
from enum import Enum, auto
from functools import cache


class Fate(Enum):
    """What we do with a setting."""

    #: Obeyed wherever it is set. It says how to fetch, or forbids something.
    OBEYED = auto()
    #: The same, by the uv or pip that we hand it on to.
    HANDED_ON = auto()
    #: Obeyed in the project. If one machine sets it, we stop before passing over what it offers.
    INDEX = auto()
    #: Obeyed in the project. If one machine sets it, it is refused in a warning.
    SHAPES_A_LOCK = auto()
    #: An error in the project, and a warning elsewhere.
    REFUSED = auto()
    #: It is for another command, for the look of the tool's output, or for a choice that is ours.
    NO_EFFECT = auto()


#: These shape a lock, and uv is given them as the project has them.
GIVEN_TO_UV = (
    *("exclude-newer", "exclude-newer-package", "resolution", "prerelease", "prerelease-package"),
    *("dependency-metadata", "config-settings", "config-settings-package"),
    *("no-sources", "no-sources-package", "require-build-hashes"),
)
#: These shape a lock, and are the default of the target key that says the same.
AS_TARGET_KEYS = {
    "python-version": "python",
    "python-platform": "platform",
    "extra": "extras",
    "no-deps": "no-deps",
    "no-emit-package": "omit",
    "index-strategy": "index-strategy",
}
#: These are refused, unless the target has the key that takes their place.
REPLACED_BY = {
    "torch-backend": "torch",
    "all-extras": "extras",
    "no-extra": "extras",
    "group": "groups",
}

_UV = {
    Fate.OBEYED: """
        default-index index-url no-index index-*-username index-*-password keyring-provider
        allow-insecure-host insecure-host http-proxy https-proxy no-proxy offline
        cache-dir no-cache config-file no-config no-system-config
        no-build no-build-package only-binary require-hashes
    """,
    Fate.HANDED_ON: """
        native-tls system-certs link-mode compile-bytecode compile-bytecode-timeout credentials-dir
        http-timeout http-connect-timeout http-retries request-timeout lock-timeout stack-size
        concurrent-builds concurrent-downloads concurrent-installs concurrent-cache-reads
        python-preference managed-python no-managed-python python-downloads python-search-path
        python-install-dir python-install-mirror python-downloads-json-url python-cache-dir
        pypy-install-mirror graalpy-install-mirror pyodide-install-mirror python-no-registry
        python-cpython-build python-pypy-build python-graalpy-build python-pyodide-build libc
        git-lfs github-token no-github-fast-path github-fast-path-url no-hf-token legacy-tar-backend
        s3-endpoint-url gcs-endpoint-url azure-endpoint-url api-key auth-token
        require-metadata-range-requests tls-ca-store
    """,
    Fate.INDEX: "index extra-index-url find-links",
    Fate.SHAPES_A_LOCK: f"""
        {" ".join([*GIVEN_TO_UV, *AS_TARGET_KEYS])} sources workspace dev-dependencies
        constraint-dependencies override-dependencies exclude-dependencies
        constraint override exclude build-constraint build-constraint-dependencies
        no-binary no-binary-package no-build-isolation no-build-isolation-package
        extra-build-dependencies extra-build-variables
    """,
    Fate.REFUSED: f"""
        {" ".join(REPLACED_BY)} upgrade upgrade-package
        proxy-index proxy-index-*-proxy-for proxy-index-*-artifact-base-url default-index-is-proxy
        index-*-artifact-base-url insecure-no-zip-validation skip-wheel-filename-check
    """,
    Fate.NO_EFFECT: """
        add-bounds audit malware-check malware-check-url build-backend cache-keys managed package
        conflicts default-groups dependency-groups environments required-environments fork-strategy
        minimum-libc-version universal required-version preview preview-features
        reinstall reinstall-package verify-hashes no-verify-hashes strict allow-empty-requirements
        publish-* check-url trusted-publishing attestations upload-http-timeout
        python python-arch system system-python break-system-packages target prefix isolated
        project no-project project-environment working-dir working-directory env-file no-env-file
        locked frozen no-sync dev no-dev no-group no-default-groups no-editable
        no-install-project no-install-workspace no-install-local
        only-install-project only-install-workspace only-install-local
        output-file generate-hashes custom-compile-command annotation-style no-annotate no-header
        no-strip-extras no-strip-markers emit-build-options emit-find-links emit-index-annotation
        emit-index-url emit-marker-expression
        no-progress no-wrap hide-build-output show-resolution log-context no-installer-metadata
        tool-dir tool-bin-dir python-bin-dir python-install-bin python-install-registry init-*
        venv-clear venv-relocatable venv-seed run-* cuda-driver-version amd-gpu-architecture
        install-dir installer-* unmanaged-install download-url no-modify-path internal-*
    """,
}
_PIP = {
    Fate.OBEYED: """
        index-url pypi-url no-index config-file keyring-provider trusted-host cert client-cert proxy
        only-binary require-hashes
    """,
    Fate.HANDED_ON: "timeout default-timeout retries resume-retries cache-dir no-cache-dir",
    Fate.INDEX: "extra-index-url find-links",
    Fate.REFUSED: """
        requirement requirements-from-script editable group constraint build-constraint
        no-deps no-dependencies only-deps only-dependencies pre all-releases only-final
        uploaded-prior-to no-binary prefer-binary no-build-isolation config-settings
        ignore-requires-python no-proxy-env
    """,
    Fate.NO_EFFECT: """
        python platform python-version implementation abi target user no-user root prefix
        src source source-dir source-directory break-system-packages require-virtualenv require-venv
        upgrade upgrade-strategy force-reinstall ignore-installed refresh-package no-require-hashes
        use-pep517 check-build-dependencies use-feature use-deprecated compile no-compile no-clean
        dry-run report isolated no-input exists-action help debug verbose quiet log log-file
        local-log no-color progress-bar root-user-action no-warn-script-location no-warn-conflicts
        disable-pip-version-check no-python-version-warning is-ci user-agent-user-data
    """,
}
#: The keys of an entry of `index`: those that we read, and those that uv is given.
INDEX_KEYS_READ = ("name", "url", "default", "explicit", "format", "publish-url", "cache-control")
INDEX_KEYS_GIVEN = (
    *("authenticate", "ignore-error-codes", "hash-algorithm"),
    *("exclude-newer", "exclude-newer-package"),
)


@cache
def fate_of(tool: str, key: str) -> Fate | None:
    """The fate of one of `uv`'s or `pip`'s settings. None for one that we have not placed."""
    for fate, names in (_UV if tool == "uv" else _PIP).items():
        for name in names.split():
            if name == key or ("*" in name and re.fullmatch(name.replace("*", ".+"), key)):
                return fate
    return None
