"""Continuous integration: jobs, merged results, bundles, the branch and its pull request."""
