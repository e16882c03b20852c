"""The way in for a Python that has `encodings` built in. Otherwise this is never seen."""

__import__("_lockmatrix_gate").check()
