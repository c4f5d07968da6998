"""Carry a running job's output to the lab, and stop the job at its time-out or output limit."""

import fcntl
import os
import select
import subprocess
import sys
import termios
import threading
import time
import tty
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from lab.errors import Interrupted
from lab.results.exit import Stopped
from lab.runtimes.job import Job, Sink


def overrun(job: Job, printed: int, seconds: float) -> Stopped | None:
    if printed > job.max_output:
        return Stopped("output", job.max_output)
    return Stopped("time") if seconds > job.timeout else job.watchdog()


def pump(
    child: subprocess.Popen[bytes], sinks: Mapping[int, Sequence[Sink]], job: Job, stop: threading.Event
) -> Stopped | None:
    """Copy each descriptor to its `sinks` until it ends. Return why `child` was killed, if it was."""
    poller, waiting = select.poll(), set(sinks)
    for descriptor in waiting:
        poller.register(descriptor, select.POLLIN)
    began, printed, stopped = time.monotonic(), 0, None
    while waiting:
        for descriptor, _ in poller.poll(100):
            if not (chunk := os.read(descriptor, 1 << 16)):
                poller.unregister(descriptor)
                waiting.remove(descriptor)
                continue
            printed += len(chunk)
            for sink in () if stopped else sinks[descriptor]:
                sink(chunk)
        if stop.is_set():
            raise Interrupted
        if waiting or printed > job.max_output:
            stopped = stopped or overrun(job, printed, time.monotonic() - began)
        if stopped:
            child.kill()
    return stopped


def relay_terminal(master: int) -> None:
    """Join the user's terminal to the job's own, so that the job can't type into the user's shell."""
    keyboard, screen = sys.stdin.fileno(), sys.stdout.fileno()
    with Keyboard(), suppress(OSError):  # Reading gives EIO once the job has closed its end.
        while True:
            fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(keyboard, termios.TIOCGWINSZ, bytes(8)))
            for ready in select.select([keyboard, master], [], [], 0.5)[0]:
                if not (data := os.read(ready, 4096)):
                    return
                os.write(master if ready == keyboard else screen, data)


class Keyboard:
    """The user's input and screen. A terminal is in raw mode for the length of the `with` block."""

    def __enter__(self) -> Self:
        self.is_terminal, self._size, self._ended = sys.stdin.isatty(), b"", False
        if self.is_terminal:
            self._saved = termios.tcgetattr(sys.stdin)
            tty.setraw(sys.stdin, termios.TCSANOW)
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_terminal:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, self._saved)

    def new_size(self) -> bytes | None:
        size = fcntl.ioctl(sys.stdin, termios.TIOCGWINSZ, bytes(8)) if self.is_terminal else b""
        changed, self._size = size != self._size, size
        return size if changed else None

    def typed(self) -> bytes | None:
        """Return new input: None if there is none, and b"" once at its end."""
        if self._ended or not select.select([sys.stdin], [], [], 0)[0]:
            return None
        data = os.read(sys.stdin.fileno(), 4096)
        self._ended = not data
        return data

    def show(self, stream: int, data: bytes) -> None:
        screen = (sys.stdout if stream == 1 else sys.stderr).buffer
        screen.write(data)
        screen.flush()
