"""Carry folders to an agent and back, in overlayfs's form. `libexec/tree.c` is the other end.

Where this machine can't hold overlayfs's marks (macOS, NFS, an overlay), they are kept as the empty files
that OCI layers use, and turned back on the way out.
"""

import os
import stat
import struct
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import Interrupted, LabError
from lab.runtimes.agent import Agent, words
from lab.runtimes.job import Job, Mount
from lab.system.files import make_accessible, remove, walk
from lab.system.whiteouts import OPAQUE_FILE, deleted_name, is_opaque, mark_deleted, mark_opaque

_ENTRY = struct.Struct("<cHq")


def send_tree(agent: Agent, folder: Path, remote: str, stop: threading.Event) -> None:
    agent.send("P", words(remote), more=True)
    send_entries(agent, folder, stop)
    agent.receive()


def send_entries(agent: Agent, folder: Path, stop: threading.Event) -> None:
    for found in walk(folder):
        if stop.is_set():
            raise Interrupted
        status, name, target = found.stat(follow_symlinks=False), found.path[len(str(folder)) + 1 :], ""
        if stat.S_ISDIR(status.st_mode):
            kind = b"o" if is_opaque(found.path) else b"d"
        elif stat.S_ISLNK(status.st_mode):
            kind, target = b"l", os.readlink(found.path)
        elif gone := deleted_name(found):
            kind, name = b"w", name.removesuffix(found.name) + gone
        elif not stat.S_ISREG(status.st_mode) or found.name == OPAQUE_FILE:
            continue
        else:
            kind = b"f"
        header = _ENTRY.pack(kind, status.st_mode & 0o777, status.st_mtime_ns)
        agent.send("e", header + words(name, target), more=True)
        if kind == b"f":
            with open(found.path, "rb") as file:
                while chunk := file.read(1 << 18):
                    agent.send("c", chunk, more=True)
    agent.send("z")


def receive_entries(agent: Agent, folder: Path) -> None:
    folders = {""}
    kind, data = agent.receive()
    while kind == "e":
        form, mode, time = _ENTRY.unpack_from(data)
        name, target, *_ = *os.fsdecode(data[_ENTRY.size :]).split("\0"), ""
        parent, _, last = name.rpartition("/")
        if parent not in folders or last in ("", ".", ".."):
            raise LabError(f"a job's files came back with the impossible name {name!r}")
        kind, data = agent.receive()
        path = folder / name
        if form == b"f":
            with path.open("xb") as file:
                while kind == "c":
                    file.write(data)
                    kind, data = agent.receive()
            path.chmod(mode | 0o400)
            os.utime(path, ns=(time, time))
        elif form == b"l":
            path.symlink_to(target)
        elif form == b"w":
            mark_deleted(path)
        else:
            path.mkdir()
            if form == b"o":
                mark_opaque(path)
            path.chmod(mode | 0o700)
            folders.add(name)


@contextmanager
def with_copied_changes(agent: Agent, job: Job, scratch: str, cache: Cache) -> Iterator[Job]:
    """Yield `job` with its `changes` copied under the agent's `scratch`, and copy them back afterwards."""
    home = f"{scratch}/{uuid.uuid4().hex}"
    copies: dict[Path, str] = {}

    def copy(mount: Mount) -> Mount:
        if mount.changes is None or mount.disposable:
            return mount
        if mount.changes not in copies:
            copies[mount.changes] = f"{home}/{len(copies)}"
            make_accessible(mount.changes)
            send_tree(agent, mount.changes, copies[mount.changes], cache.stop)
        return replace(mount, changes=Path(copies[mount.changes]))

    with ExitStack() as stack:
        agent.make(home)
        stack.callback(lambda: None if agent.busy else agent.remove(home))
        yield replace(job, root=copy(job.root), mounts=tuple(map(copy, job.mounts)))
        for folder, remote in copies.items():
            for old in folder.iterdir():
                remove(old)
            agent.send("G", words(remote))
            receive_entries(agent, folder)
