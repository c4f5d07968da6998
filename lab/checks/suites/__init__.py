"""Test runners: how to list and select each one's tests, and how to parse its output."""
