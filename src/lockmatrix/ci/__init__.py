"""Continuous integration: its files, jobs, merged results, bundles and the pull request."""
