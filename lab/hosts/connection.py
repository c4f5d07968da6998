"""The connection to a relay, on this machine or another."""

import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from lab.config.fields import parse_duration
from lab.errors import Interrupted, LabError, Lost, UsageError
from lab.execute.session import Session
from lab.hosts import portable
from lab.hosts.address import Address
from lab.hosts.remote.messages import RemoteInfo
from lab.hosts.remote.relay import identity
from lab.runtimes.agent import Agent, Channel
from lab.runtimes.copies import receive_entries, send_entries
from lab.runtimes.tarballs import as_root

T = TypeVar("T")

HERE = (sys.executable, "-m", "lab.hosts.remote")
_INSTALLER = Path(__file__).parent / "remote/install.py"
# One line in single quotes means the same to every login shell. RHEL 8 may have only its platform's Python.
_START = (
    "sh -c 'for p in python3 /usr/libexec/platform-python; do command -v $p > /dev/null && "
    'exec $p -c "import sys, json; exec(json.loads(sys.stdin.buffer.readline().decode()))"; done; exit 127\''
)


class _LocalRelay:
    """The streams of a relay that runs as a child process on this machine."""

    def __init__(self, root: str) -> None:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._child = subprocess.Popen([*HERE, "relay", root], start_new_session=True, **pipes)

    def read(self) -> bytes:
        return os.read(self._child.stdout.fileno(), 1 << 18) if self._child.stdout else b""

    def write(self, data: bytes) -> None:
        assert self._child.stdin is not None
        self._child.stdin.write(data)
        self._child.stdin.flush()

    def close(self) -> None:
        with suppress(OSError):
            assert self._child.stdin is not None
            self._child.stdin.close()

    def lost(self) -> LabError:
        self._child.kill()
        printed = self._child.stderr.read().decode(errors="replace") if self._child.stderr else ""
        return LabError(f"the lab's relay has stopped: {printed.strip()[-300:]}")


def _reconnect_time() -> float:
    try:
        return float(parse_duration(os.environ.get("LAB_RECONNECT") or "10m"))
    except ValueError as error:
        raise UsageError(f"LAB_RECONNECT: {error}") from None


def entry_name(entry: Path) -> str:
    return f"{entry.parent.name}/{entry.name}"


class Connection:
    """Installs the lab on a host if need be, starts a relay there, and calls its methods."""

    def __init__(self, address: Address, session: Session) -> None:
        self.address, self._session, self._reconnect_time = address, session, _reconnect_time()
        self._connect()

    def _connect(self) -> None:
        address = self.address
        if address.name:
            from lab.hosts.ssh import SshChannel  # Its libraries take a while to import.

            channel: Channel = SshChannel(address.name, address.user, address.port, _START)
            try:
                self._install(channel)
            except BaseException:
                channel.close()
                raise
        else:
            root = os.path.expanduser(address.cache or self._session.cache.root)
            channel = _LocalRelay(os.path.abspath(root))
        self._agent = Agent(channel)
        self.remote = RemoteInfo.model_validate_json(self.call("describe"))

    def _install(self, channel: Channel) -> None:
        """Send the lab and its Python to `remote/install.py`, unless the host has them."""
        received = bytearray()

        def exchange(message: object, file: Path | None = None) -> dict[str, Any]:
            with suppress(OSError):  # The answer that does not come says why.
                channel.write(json.dumps(message).encode() + b"\n")
                with (file or Path(os.devnull)).open("rb") as stream:
                    while chunk := stream.read(1 << 20):
                        channel.write(chunk)
            # A login shell may print a greeting first.
            while b"\n" not in (rest := received.partition(b"\narchlab-reply: ")[2]):
                if not (chunk := channel.read()):
                    raise channel.lost()
                received.extend(chunk)
            received.clear()
            return dict(json.loads(rest))

        with suppress(OSError):
            channel.write(json.dumps(_INSTALLER.read_text()).encode() + b"\n")
        machine = exchange({"cache": self.address.cache})
        if machine["system"] != "Linux":
            raise LabError(f"{self.address.label} runs {machine['system']}, and a host must run Linux")
        entries = portable.python_for(machine["arch"], self._session), portable.code(self._session)
        answer = exchange({"entries": list(map(entry_name, entries))})
        for entry in entries:
            if answer["present"]:
                answer = exchange({"size": 0})
                continue
            with (
                self._session.progress.doing(f"install the lab on {self.address.label}"),
                self._session.cache.scratch() as folder,
            ):
                with tarfile.open(archive := folder / "tar", "w:gz", compresslevel=1) as tar:
                    tar.add(entry, ".", filter=as_root)
                answer = exchange({"size": archive.stat().st_size}, archive)

    def close(self) -> None:
        self._agent.close()

    def call(self, name: str, *arguments: object, between: Callable[[], object] = lambda: None) -> Any:
        """Call the `Relay` method `name`. `between` sends or receives any files before the answer."""
        self._agent.send("Q", json.dumps([name, arguments]).encode())
        try:
            between()
            return json.loads(self._agent.receive()[1])
        except Lost:
            raise
        except LabError as error:
            raise LabError(f"on {self.address.label}: {error.message}") from None

    def with_reconnect(self, work: Callable[[], T]) -> T:
        """Return `work()`. If the connection drops, connect and call it again, for up to LAB_RECONNECT."""
        deadline, pause = None, 0.5
        while True:
            try:
                if deadline:
                    self._connect()
                return work()
            except Lost as error:
                self.close()
                if deadline is None:
                    self._session.progress.say(f"{error.message}; connecting again")
                    deadline = time.monotonic() + self._reconnect_time
                if time.monotonic() > deadline:
                    raise
            if self._session.cache.stop.wait(pause := min(2 * pause, 30)):
                raise Interrupted

    def send_missing(self, entries: Iterable[Path]) -> None:
        """Send those of `entries` that the host's cache lacks."""
        paths = {entry_name(entry): entry for entry in entries}
        wanted = {name: identity(path) for name, path in paths.items()}

        def send(name: str) -> None:
            send_files = partial(send_entries, self._agent, paths[name], self._session.cache.stop)
            self.call("store", name, wanted[name], between=send_files)

        for name in self.with_reconnect(lambda: self.call("missing", wanted)):
            with self._session.progress.doing(f"send {name[:20]} to {self.address.label}"):
                self.with_reconnect(partial(send, name))

    def fetch(self, name: str, folder: Path) -> None:
        self.call("fetch", name, between=lambda: receive_entries(self._agent, folder))
