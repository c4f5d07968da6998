"""Run folders and bundles."""
