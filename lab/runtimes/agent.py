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
_ANSWER_TIMEOUT = 600.0


class Channel(Protocol):
    """A two-way byte stream to an agent."""

    def read(self) -> bytes:
        """Return the next bytes, or b"" at the end."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        """Close the stream, and end any `read` that another thread waits in."""

    def lost(self) -> LabError:
        """Return the error that says why the stream ended early."""


def frames(read: Callable[[], bytes], header: struct.Struct) -> Iterator[tuple[bytes, bytes]]:
    """Yield the tag and data of each frame in a stream, where `header` holds a tag and a length."""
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
    """Sends requests to an agent over a channel, and receives its answers."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # A thread, since not every channel can be polled: an engine may be behind TLS or SSH.
        self._arrived: queue.Queue[Frame | None] = queue.Queue(16)
        self._unsent = bytearray()
        self._closed = False
        self.busy = False
        """A request is unanswered. After an exception, such an agent is of no more use."""
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(OSError, ValueError):
            for kind, data in frames(self._channel.read, _HEADER):
                self._deliver((kind.decode(), data))
        self._deliver(None)

    def _deliver(self, frame: Frame | None) -> None:
        while not self._closed:
            with suppress(queue.Full):
                return self._arrived.put(frame, timeout=0.2)
        return None

    def send(self, kind: str, data: bytes = b"", *, more: bool = False) -> None:
        """Send one frame. With `more`, small frames are buffered and written together."""
        self.busy = True
        self._unsent += _HEADER.pack(kind.encode(), len(data)) + data
        if more and len(self._unsent) < 1 << 18:
            return
        try:
            self._channel.write(bytes(self._unsent))
        except (OSError, ValueError):
            raise self._channel.lost() from None
        self._unsent.clear()

    def poll(self, seconds: float) -> Frame | None:
        try:
            frame = self._arrived.get(timeout=seconds)
        except queue.Empty:
            return None
        if frame is None:
            self._arrived.put(None)
            raise self._channel.lost()
        self.busy = frame[0] not in "KE"
        if frame[0] == "E":
            raise LabError(frame[1].decode(errors="replace"), hint="`lab doctor` checks this machine.")
        return frame

    def receive(self) -> Frame:
        if frame := self.poll(_ANSWER_TIMEOUT):
            return frame
        raise self._channel.lost()

    def ask(self, kind: str, *arguments: object) -> str:
        self.send(kind, words(*arguments))
        return self.receive()[1].decode(errors="replace")

    def page_size(self) -> int:
        return int(self.ask("I"))

    def read(self, path: str) -> str:
        """Return the start of a file, or "" if it does not exist."""
        return self.ask("F", path)

    def has(self, path: str) -> bool:
        """Return whether `path` exists, and mark it as used for `expire`."""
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
        self._channel.close()
