"""A QEMU-backed multi-architecture test lab. `lab.api` is the public Python interface."""

__version__ = "0.1.0"
