"""Constrained decoding over xgrammar. Importing this loads neither xgrammar nor torch."""

from lockmatrix.stack.decoding.bitmask import allocate_bitmask, apply_bitmask
from lockmatrix.stack.decoding.errors import UnsupportedError

__all__ = ["UnsupportedError", "allocate_bitmask", "apply_bitmask"]
