"""Environments that someone else built: reading one, judging it, and trying changes on a copy."""
