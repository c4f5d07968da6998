"""Read the file that the emulator's plugin has written for one job."""

from pathlib import Path

_HEADER = 24


def plugin_lines(folder: Path) -> list[list[str]]:
    """Return each distinct line as its kind, its key and the rest. Raises ValueError if some were lost."""
    if (folder / "lost").exists():
        raise ValueError
    if not (path := folder / "record").is_file():
        return []
    with path.open("rb") as file:
        if any(file.read(_HEADER)[16:]):
            raise ValueError
        # The file grows in steps, so it ends in zeros.
        written = (line.rstrip(b"\n") for line in dict.fromkeys(file))
        lines = [line.decode(errors="replace") for line in written if line != bytes(len(line))]
    return [line.split(" ", 2) for line in lines]
