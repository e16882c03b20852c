"""Python imports this name before any `.pth` file runs. It then gives way to the real package."""

import sys

__import__("_lockmatrix_gate").check()
del sys.modules["encodings"]
__import__("encodings")
