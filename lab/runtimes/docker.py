"""Docker and Podman: each job is a container that holds only the agent, which builds the sandbox inside it.

An engine on this machine is given the job's folders themselves. Any other gets copies, in two volumes: one
keeps the images and builds between runs, and the other goes when the run ends.
"""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from docker.types import Mount as Attachment

from lab.cache.store import Cache
from lab.errors import Interrupted, LabError, UsageError, unknown
from lab.results.exit import Exit
from lab.runtimes import entry, tarballs
from lab.runtimes.agent import Agent
from lab.runtimes.copies import changes_carried, send_tree
from lab.runtimes.engine import Attached, Engine, reported
from lab.runtimes.job import Bare, Job, Mount, Sink
from lab.runtimes.prerequisites import can_hold_changes, case_problem
from lab.runtimes.remote import Launch, with_layers
from lab.runtimes.sandbox import page_size_refusal
from lab.system.digests import digest, file_digest
from lab.system.files import walk
from lab.targets.cpuinfo import SVE_LENGTH, described, this_machine
from lab.targets.model import Observed, Target

# The agent's own. A job is in a user namespace, where it has none of them.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETFCAP", "SETGID", "SETUID")
_KEPT_FOR = 14 * 86400
_MOST_COPIED = 1_000_000


class Docker:
    name = "docker"

    def __init__(self, cache: Cache, libexec: Callable[[], Path]) -> None:
        self._cache = cache
        self._libexec = libexec
        self._files = os.environ.get("LAB_DOCKER_FILES") or "auto"
        if self._files not in ("auto", "copy"):
            raise UsageError(unknown("LAB_DOCKER_FILES", self._files, ("auto", "copy")))
        if problem := case_problem(cache):
            raise problem
        self.engine = Engine(cache)
        self.arch = self.engine.arch
        self._preparing = threading.RLock()
        self._copying: dict[str, threading.Lock] = {}

    def close(self) -> None:
        self.engine.close()

    def machine(self) -> Observed:
        with self._preparing:
            return self._machine

    def refusal(self, target: Target) -> str | None:
        return page_size_refusal(target, self.machine())

    def emulator(self) -> str:
        return (self._libexec() / "version").read_text().strip()

    def run(self, job: Job, output: Sink, stdout: Sink | None = None) -> Exit:
        with self._launch(job) as launch:
            return launch.run(output, stdout)

    def interact(self, job: Job) -> int:
        with self._launch(job) as launch:
            return launch.interact()

    def shares_files(self) -> bool:
        with self._preparing:
            return self._shares_files

    @cached_property
    def _machine(self) -> Observed:
        if self.engine.is_local:
            return this_machine()
        with self._agent(()) as agent:
            return described(
                self.arch, agent.read("/proc/cpuinfo"), agent.read(SVE_LENGTH), agent.page_size()
            )

    @cached_property
    def _image(self) -> str:
        program = self._libexec() / "agent"
        name = f"localhost/archlab-agent:{file_digest(program)[:16]}"
        with reported("give the engine the lab's agent"), self._cache.scratch() as folder:
            if not self.engine.has_image(name):
                (folder / "stage").mkdir()
                tarballs.pack({"agent": program, "stage": folder / "stage"}, folder / "image.tar")
                self.engine.import_image(folder / "image.tar", name)
        return name

    @cached_property
    def _shares_files(self) -> bool:
        """Whether a file made in a container shows up here, as the user's."""
        if self._files == "copy" or not self.engine.is_local or not can_hold_changes(self._cache.near.root):
            return False
        self._image  # noqa: B018  Trouble with this is no answer to the question.
        with self._cache.scratch() as folder:
            with suppress(LabError), self._agent([Attachment("/m", str(folder), "bind")]) as agent:
                agent.become_owner_of("/m")
                agent.make("/m/seen")
            return (folder / "seen").exists() and (folder / "seen").stat().st_uid == os.getuid()

    @cached_property
    def _volumes(self) -> list[Attachment]:
        kept, passing = f"archlab-copies-{self.engine.owner}", f"archlab-run-{uuid.uuid4().hex[:12]}"
        with reported("create a volume"):
            self.engine.api.create_volume(passing, labels=self.engine.labels)
        volumes = [Attachment("/kept", kept, "volume"), Attachment("/passing", passing, "volume")]
        with self._agent(volumes) as agent:
            agent.give_to_user("/kept")
            agent.give_to_user("/passing")
            agent.expire("/kept", _KEPT_FOR)
        return volumes

    @contextmanager
    def _agent(self, attachments: Sequence[Attachment], *, network: bool = False) -> Iterator[Agent]:
        # Ubuntu's AppArmor rule lets only a holder of SYS_ADMIN make a working user namespace.
        capabilities = [*_CAPABILITIES, *["SYS_ADMIN"] * self.engine.has_apparmor]
        settings: dict[str, Any] = {
            "mounts": list(attachments),
            "network_mode": "host" if network else "none",
            "cap_drop": ["ALL"],
            "cap_add": capabilities,
            # The default profiles forbid namespaces and mounts.
            "security_opt": ["seccomp=unconfined", "apparmor=unconfined", "label=disable"],
            "pids_limit": -1,
            "auto_remove": True,
        }
        with self.engine.container(self._image, ["/agent"], whole_proc=True, **settings) as container:
            agent = Agent(Attached(self.engine, container))
            try:
                yield agent
            finally:
                agent.close()

    @contextmanager
    def _launch(self, job: Job) -> Iterator[Launch]:
        self._libexec()
        with (self._with_folders if self.shares_files() else self._with_copies)(job) as launch:
            yield launch

    @contextmanager
    def _with_folders(self, job: Job) -> Iterator[Launch]:
        places: dict[tuple[Path, bool], str] = {}

        def place(folder: Path, read_only: bool = True) -> str:
            return places.setdefault((folder, read_only), f"/m/{len(places)}")

        def lend(mount: Mount) -> Mount:
            if mount.changes is None:
                return mount
            return replace(mount, changes=Path(place(mount.changes.parent, False), mount.changes.name))

        there, libexec = with_layers(job, place), place(self._libexec())
        there = replace(there, root=lend(there.root), mounts=tuple(map(lend, there.mounts)))
        with self._cache.scratch() as own, entry.work_folders(job):
            mine = place(own)
            binds = [Attachment(at, str(path), "bind", read_only) for (path, read_only), at in places.items()]
            with self._agent(binds, network=job.network) as agent:
                agent.become_owner_of(mine)
                yield Launch(agent, there, libexec, self.arch, self._cache.stop)

    @contextmanager
    def _with_copies(self, job: Job) -> Iterator[Launch]:
        with self._preparing:
            volumes = self._volumes
        with self._agent(volumes, network=job.network) as agent:
            agent.become_owner_of("/passing")
            wanted = replace(job, mounts=tuple(mount for mount in job.mounts if not mount.disposable))
            there = with_layers(wanted, lambda folder: self._copy(agent, folder))
            caches = (_kept_there(agent, mount) for mount in job.mounts if mount.disposable)
            there = replace(there, mounts=(*there.mounts, *caches))
            with changes_carried(agent, there, "/passing", self._cache) as there:
                yield Launch(agent, there, self._copy(agent, self._libexec()), self.arch, self._cache.stop)

    def _copy(self, agent: Agent, folder: Path) -> str:
        seal = self._cache.seal_of(folder)
        home = f"/kept/{digest(folder, seal)}" if seal else f"/passing/{digest(folder, _state(folder))}"
        with self._copying.setdefault(home, threading.Lock()):
            if not agent.has(home):
                partial = f"{home}.{uuid.uuid4().hex}"
                agent.make(partial)
                send_tree(agent, folder, f"{partial}/tree", self._cache.stop)
                agent.move(partial, home)
        return f"{home}/tree"

    def bare(self, bare: Bare) -> str | None:
        api = self.engine.api
        with self._cache.scratch() as folder:
            tarballs.pack(
                {".": bare.root, **{at[1:]: path for at, path in bare.inputs.items()}}, folder / "in"
            )
            image = f"localhost/archlab-passing:{uuid.uuid4().hex}"
            with reported("give the engine an image"):
                self.engine.import_image(folder / "in", image, passing=True)
            (folder / "in").unlink()
            # The inputs may hold a password, and must not stay in the result.
            script = (
                'exec 2>&1; mkdir -p /out; bash -eo pipefail -c "$0" </dev/null && rm -r /lab && echo "$1"'
            )
            done = uuid.uuid4().hex
            command, network = (
                ["/bin/bash", "-c", script, bare.script, done],
                "host" if bare.network else "none",
            )
            with self.engine.container(image, command, dict(bare.env), network_mode=network) as container:
                if done not in (said := self._output_of(container)):
                    return said
                with reported("take files from a container"), (folder / "out").open("wb") as file:
                    chunks = api.get_archive(container, "/out")[0] if bare.out else api.export(container)
                    file.writelines(chunks)
            if not bare.out:
                bare.root.rename(folder / "old")
            with (folder / "out").open("rb") as file:
                tarballs.unpack(file, bare.out or bare.root, strip=1 if bare.out else 0)
        return None

    def _output_of(self, container: str) -> str:
        line, said = Attached(self.engine, container), list[bytes]()
        reader = threading.Thread(target=lambda: said.extend(iter(line.read, b"")), daemon=True)
        reader.start()
        try:
            while reader.is_alive():
                if self._cache.stop.wait(0.1):
                    raise Interrupted
        finally:
            line.close()
        return b"".join(said).decode(errors="replace")


def _kept_there(agent: Agent, mount: Mount) -> Mount:
    def own(folder: Path) -> Path:
        home = Path("/kept", digest(folder))
        if not agent.has(str(home)):
            agent.make(partial := f"{home}.{uuid.uuid4().hex}")
            agent.make(f"{partial}/tree")
            agent.move(partial, str(home))
        return home / "tree"

    moved = replace(mount, layers=tuple(map(own, mount.layers)), changes=mount.changes and own(mount.changes))
    if work := entry.work_folder(moved):
        agent.remove(str(work))
    return moved


def _state(folder: Path) -> list[object]:
    """Changes when anything in the folder does."""
    state: list[object] = []
    for found in walk(folder):
        status = found.stat(follow_symlinks=False)
        state.append((found.path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        if len(state) > _MOST_COPIED:
            raise LabError(
                f"{folder} has too many files to copy to an engine that doesn't share this machine's folders",
                hint="Run the lab on the engine's machine: see --host.",
            )
    return state
