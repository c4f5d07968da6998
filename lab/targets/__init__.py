"""CPUs to test on: their table, and the check that a runtime really provides one."""
