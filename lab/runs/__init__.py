"""Run folders and bundles."""

from lab.runs.folders import open_run

__all__ = ["open_run"]
