"""Frozen data: requirements, locks, targets, platforms, vendors and results."""
