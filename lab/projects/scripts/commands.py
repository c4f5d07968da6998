"""Run a tool of the image, and keep what it printed."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ran:
    """How a command ended, and both of its streams."""

    ok: bool
    output: str


def run(*words: str | Path, cwd: Path | None = None, errors: int = subprocess.STDOUT) -> Ran:
    done = subprocess.run(
        words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, check=False
    )
    return Ran(done.returncode == 0, done.stdout.decode(errors="replace"))


def answer_of(*words: str | Path, cwd: Path | None = None) -> str:
    """Return the standard output alone, for a command whose answer is to be parsed."""
    return run(*words, cwd=cwd, errors=subprocess.DEVNULL).output


def text_of(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""


def find_backends_programs() -> None:
    """Put last on `$PATH` the compiled programs that came in the target's wheels, such as maturin."""
    folder = Path(tempfile.mkdtemp())
    for program in Path(os.environ["PYTHON"]).parent.parent.glob("lib/python*/site-packages/bin/*"):
        if program.is_file() and program.read_bytes().startswith(b"\x7fELF"):
            (folder / program.name).symlink_to(program)
    os.environ["PATH"] += f":{folder}"
