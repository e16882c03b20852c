"""Code that runs inside a target's interpreter (Python 3.10+) and imports nothing above."""
