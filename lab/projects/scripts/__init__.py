"""What runs in the sandbox, as the package `helpers`. It has only the standard library."""
