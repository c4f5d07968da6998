"""What the `ulp` and `compare` checks know about floating point."""
