"""The host's end of the connection. It keeps no state, so a new relay can take over from a lost one."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.errors import LabError, Lost
from lab.execute.header import this_host
from lab.hosts.remote.messages import RemoteInfo, WorkerState
from lab.runtimes.agent import Agent
from lab.runtimes.copies import receive_entries, send_entries
from lab.system import process
from lab.system.digests import file_digest
from lab.system.file_systems import explain
from lab.system.files import remove_tree
from lab.system.locks import try_lock
from lab.targets.cpuinfo import this_machine

# Slurm copies its caller's environment into each job, and keeps it.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LD_LIBRARY_PATH", "SLURM_CONF", "SBATCH_", "LAB_BINFMT")
# The command gets the real streams and the profile gets none, so a banner is never part of the answer.
_IN_LOGIN_SHELL = (
    """exec sh -lc 'exec "$@" <&7 >&8 2>&9' sh "$@" 7<&0 8>&1 9>&2 < /dev/null > /dev/null 2>&1"""
)


class _StandardStreams:
    """This process's standard input and output, as the channel to the lab."""

    def read(self) -> bytes:
        return os.read(0, 1 << 18)

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[os.write(1, view) :]

    def close(self) -> None:
        pass

    def lost(self) -> LabError:
        return Lost("the lab has gone")


def serve() -> None:
    peer = Agent(_StandardStreams())
    try:
        # It runs no jobs, so a login node keeps no local copies of the images.
        cache = Cache(cache_root(), alone=True)
    except LabError as error:
        sys.exit(error.message)
    with cache, suppress(Lost):
        relay = Relay(cache, peer)
        while True:
            if not (frame := peer.poll(3600)):
                continue
            name, arguments = json.loads(frame[1])
            try:
                peer.send("K", json.dumps(getattr(relay, name)(*arguments)).encode())
            except Lost:
                raise
            except (LabError, OSError) as error:
                peer.send("E", str(explain(error) if isinstance(error, OSError) else error).encode())


def identity(entry: Path) -> str:
    """Return a digest of an image's package list, which tells apart two builds of one image."""
    return file_digest(entry / "packages.json") if (entry / "packages.json").exists() else ""


class Relay:
    """The calls that the lab can make on a host. Paths are relative to the host's cache."""

    def __init__(self, cache: Cache, peer: Agent) -> None:
        self._cache, self._peer, self._root = cache, peer, cache.root

    def describe(self) -> str:
        machine = this_machine()
        return RemoteInfo(machine=machine, host=this_host(machine), root=str(self._root)).model_dump_json()

    def missing(self, entries: dict[str, str]) -> list[str]:
        def has(name: str) -> bool:
            kind, _, key = name.partition("/")
            entry = self._cache.find(kind, key, verify=kind in ("inputs", "tools"))
            return entry is not None and identity(entry) == entries[name]

        return [name for name in entries if not has(name)]

    def store(self, name: str, wanted: str) -> None:
        """Receive an entry's files, which follow the call, and store them in the cache as `name`."""
        kind, _, key = name.partition("/")
        with self._cache.locked(f"{kind}-{key}"), self._cache.scratch(shared=True) as folder:
            self._receive(folder)
            if not self.missing({name: wanted}):
                return
            users = sum(name in (lease or ()) for lease in self._cache.leases().values())
            if (self._root / name).exists() and users > 1:
                raise LabError("a run there is using another making of the same image; wait for its end")
            self._cache.store(kind, key, folder, durable=kind == "images")

    def _receive(self, folder: Path) -> None:
        try:
            receive_entries(self._peer, folder)
        except OSError:
            while self._peer.receive()[0] != "z":  # So that the answer is the next frame.
                pass
            raise

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_text(text, encoding="utf-8")

    def read(self, name: str) -> str:
        """Return the last 64 KiB of a file, or nothing if it does not exist."""
        with suppress(FileNotFoundError), (self._root / name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 16)))
            return file.read().decode(errors="replace")
        return ""

    def remove(self, name: str) -> None:
        remove_tree(self._root / name)

    def spawn(self, part: str, argv: Sequence[str]) -> None:
        """Start a detached worker. It inherits the part's lock, which tells `poll` that it is alive."""
        folder = self._root / part
        with (folder / "lock").open("a") as lock, (folder / "output").open("ab") as output:
            if try_lock(lock):
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                subprocess.Popen(argv, start_new_session=True, pass_fds=[lock.fileno()], **streams)

    def poll(self, batch: str, seen: dict[str, int], pause: float) -> dict[str, str]:
        """Return each worker's state, after waiting up to a second for a message beyond those `seen`."""
        deadline = time.monotonic() + 1
        awaited = [self._root / batch / name / f"outbox/{number}" for name, number in seen.items()]
        while time.monotonic() < deadline and not any(path.exists() for path in awaited):
            time.sleep(pause)
        return {name: self._worker_state(f"{batch}/{name}", seen[name]).model_dump_json() for name in seen}

    def _worker_state(self, part: str, seen: int) -> WorkerState:
        locked = False
        # Before counting its messages, so that a worker that ends in between is not taken for lost.
        with suppress(FileNotFoundError), (self._root / part / "lock").open("r+") as lock:
            locked = not try_lock(lock)
        messages = next(n for n in count(seen) if not (self._root / part / f"outbox/{n}").exists())
        last_line = self.read(f"{part}/output").strip().rpartition("\n")[2][:300]
        activity = self.read(f"{part}/doing")
        return WorkerState(messages=messages, locked=locked, activity=activity, last_line=last_line)

    def fetch(self, name: str) -> None:
        """Send the files of the folder `name`, ahead of the answer."""
        send_entries(self._peer, self._root / name, self._cache.stop)

    def command(self, argv: Sequence[str], stdin: str) -> tuple[int, str]:
        kept = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(_PASSED_ON)]
        # Many sites put Slurm on the path in a login shell only.
        shell = [] if shutil.which(argv[0]) else ["sh", "-c", _IN_LOGIN_SHELL, "sh"]
        command = ["env", "-i", *kept, *shell, *argv]
        done = process.run(command, stdin=stdin.encode(), timeout=300, check=False)
        return done.status, done.complaint if done.status else done.text
