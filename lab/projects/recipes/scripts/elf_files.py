"""Tell which architecture a file is for, by its ELF header."""

from pathlib import Path

# One program of the target's, and one of the build machine's.
TARGETS, MACHINES = Path("/usr/bin/dpkg"), Path("/lab/libexec/enter")


def _head(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(4096)
    except OSError:
        return b""


def architecture(file: Path) -> bytes | None:
    """Return the header's `e_machine`, or None if `file` is no ELF file."""
    head = _head(file) if file.is_file() else b""
    return head[18:20] if head.startswith(b"\x7fELF") else None


def is_static_program(file: Path) -> bool:
    return ".so" not in file.name and bool(file.stat().st_mode & 0o100) and b"/ld-" not in _head(file)
