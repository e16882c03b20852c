"""Gather facts about locks, as deep as a verb asks, and run the checks that need them."""
