"""Which of the names that a wheel installs are its own modules. The tool and the probes use it."""

#: Top-level names that wheels ship by mistake, and that no one imports.
STRAY_NAMES = frozenset(
    {
        "__init__",
        "__pycache__",
        "benchmark",
        "benchmarks",
        "bin",
        "build",
        "build_backend",
        "conftest",
        "doc",
        "docs",
        "example",
        "examples",
        "samples",
        "scripts",
        "setup",
        "test",
        "testing",
        "tests",
        "tools",
    }
)
