"""Decide what an environment should hold, build it, and probe it."""
