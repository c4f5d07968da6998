"""The connection to `libexec/agent.c`, which starts jobs and keeps folders in a container or a VM."""

import os
import queue
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from lab.errors import LabError

Frame = tuple[str, bytes]

_HEADER = struct.Struct("<cI")
_PATIENCE = 600.0


class Line(Protocol):
    """A stream of bytes both ways."""

    def read(self) -> bytes:
        """Some bytes, or none at the end."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        """Also ends a `read` that another thread waits in."""

    def lost(self) -> LabError:
        """Why it ended early."""


def frames(read: Callable[[], bytes], header: struct.Struct) -> Iterator[tuple[bytes, bytes]]:
    """Cut a stream into pieces that each start with a tag and a length."""
    pending = bytearray()
    while chunk := read():
        pending += chunk
        while len(pending) >= header.size:
            tag, size = header.unpack_from(pending)
            if len(pending) < header.size + size:
                break
            yield tag, bytes(pending[header.size : header.size + size])
            del pending[: header.size + size]


def words(*parts: object) -> bytes:
    return b"".join(os.fsencode(str(part)) + b"\0" for part in parts)


class Agent:
    def __init__(self, line: Line) -> None:
        self._line = line
        # A thread, since not every line can be polled: an engine may be behind TLS or SSH.
        self._arrived: queue.Queue[Frame | None] = queue.Queue(16)
        self._unsent = bytearray()
        self._closed = False
        self.busy = False
        """A request is unanswered. After an exception, such an agent is of no more use."""
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            for kind, data in frames(self._line.read, _HEADER):
                self._deliver((kind.decode(), data))
        self._deliver(None)

    def _deliver(self, frame: Frame | None) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._arrived.put(frame, timeout=0.2)
        return None

    def send(self, kind: str, data: bytes = b"", *, more: bool = False) -> None:
        """With `more`, small frames are gathered, which saves a round of the line for each."""
        self.busy = True
        self._unsent += _HEADER.pack(kind.encode(), len(data)) + data
        if more and len(self._unsent) < 1 << 18:
            return
        try:
            self._line.write(bytes(self._unsent))
        except (OSError, ValueError):
            raise self._line.lost() from None
        self._unsent.clear()

    def poll(self, seconds: float) -> Frame | None:
        try:
            frame = self._arrived.get(timeout=seconds)
        except queue.Empty:
            return None
        if frame is None:
            self._arrived.put(None)
            raise self._line.lost()
        self.busy = frame[0] not in "KE"
        if frame[0] == "E":
            raise LabError(frame[1].decode(errors="replace"), hint="`lab doctor` checks this machine.")
        return frame

    def receive(self) -> Frame:
        if frame := self.poll(_PATIENCE):
            return frame
        raise self._line.lost()

    def ask(self, kind: str, *arguments: object) -> str:
        self.send(kind, words(*arguments))
        return self.receive()[1].decode(errors="replace")

    def page_size(self) -> int:
        return int(self.ask("I"))

    def read(self, path: str) -> str:
        """The start of a file, or nothing if it is not there."""
        return self.ask("F", path)

    def has(self, path: str) -> bool:
        """Also counts as a use, for `expire`."""
        return bool(self.ask("H", path))

    def free_space(self, path: str) -> int:
        return int(self.ask("S", path))

    def make(self, folder: str) -> None:
        self.ask("N", folder)

    def move(self, source: str, destination: str) -> None:
        self.ask("M", source, destination)

    def remove(self, path: str) -> None:
        self.ask("D", path)

    def expire(self, folder: str, seconds: int) -> None:
        self.ask("A", folder, seconds)

    def give_to_user(self, folder: str) -> None:
        self.ask("C", folder)

    def become_owner_of(self, path: str) -> None:
        self.ask("B", path)

    def close(self) -> None:
        self._closed = True
        self._line.close()
