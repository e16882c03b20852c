"""One lockfile per accelerator, kept consistent and proved by running it."""

# Targets' interpreters import this module on their way to `stack`, so it imports nothing.
__version__ = "0.2.0"
