"""Every program that the lab runs on this machine outside a runtime starts here."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from lab.errors import Interrupted, LabError


@dataclass(frozen=True)
class Completed:
    """The exit status and output of a program that has ended."""

    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).strip()

    @property
    def complaint(self) -> str:
        return (self.stderr or self.stdout).decode(errors="replace").strip()[-2000:]


def run(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float = 600,
    check: bool = True,
    stop: threading.Event | None = None,
) -> Completed:
    """Run a program to its end. `env` adds to the user's environment, and messages are in English."""
    try:
        # Not a pipe: `communicate` writes no more to one after its first time-out.
        with TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            child = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, "LC_ALL": "C", **(env or {})},
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
    except FileNotFoundError as error:
        if error.filename != str(argv[0]):
            raise
        raise LabError(f"{argv[0]} is not installed", hint="`lab doctor` says how to install it.") from None
    deadline = time.monotonic() + timeout
    with child:
        try:
            done = Completed(0, *_communicate(child, deadline, stop))
        except BaseException as error:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                raise LabError(f"{argv[0]} did not finish in {timeout:g} s") from None
            raise
    if check and child.returncode:
        raise LabError(f"{argv[0]} failed: {done.complaint}")
    return Completed(child.returncode, done.stdout, done.stderr)


def _communicate(
    child: subprocess.Popen[bytes], deadline: float, stop: threading.Event | None
) -> tuple[bytes, bytes]:
    while True:
        try:
            return child.communicate(timeout=0.1)
        except subprocess.TimeoutExpired:
            if stop and stop.is_set():
                raise Interrupted from None
            if time.monotonic() > deadline:
                raise
