"""Tell which architecture a file is for, by its ELF header."""

from pathlib import Path

# A program of the target's.
TARGETS = Path("/usr/bin/dpkg")


def _head(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(20)
    except OSError:
        return b""


def architecture(file: Path) -> bytes | None:
    """Return the header's `e_machine`, or None if `file` is no ELF file."""
    head = _head(file) if file.is_file() else b""
    return head[18:20] if head.startswith(b"\x7fELF") else None
