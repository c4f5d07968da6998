"""Searches for what causes a failure. Each is a loop over `Session.run`."""
