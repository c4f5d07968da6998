"""Which compilers a job gets for which CPU, how they are cached, and what they made."""
