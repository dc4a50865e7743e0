"""Checks a pull request on GitHub Actions, and tells its author."""
