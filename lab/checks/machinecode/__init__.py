"""Read x86_64 and aarch64 machine code without running it."""
