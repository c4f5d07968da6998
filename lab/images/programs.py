"""Edit the programs of a layer that is being made."""

from collections.abc import Callable
from pathlib import Path

from lab.images.host_tools import is_program
from lab.system.files import walk


def rewrite_programs(folder: Path, edit: Callable[[bytes], bytes]) -> None:
    for file in (Path(entry.path) for entry in walk(folder)):
        if file.is_file() and is_program(file):
            mode, program = file.stat().st_mode, file.read_bytes()
            file.unlink()  # It may be a link, or read-only.
            file.write_bytes(edit(program))
            file.chmod(mode)
