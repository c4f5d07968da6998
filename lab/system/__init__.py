"""Processes, locks, files and text: what knows nothing of the lab."""
