"""Docker and Podman: each job is a container that holds only the agent, which builds the sandbox inside it.

An engine on this machine is given the job's folders themselves. Any other gets copies, in two volumes: one
keeps the images and builds between runs, and the other goes when the run ends.
"""

import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from docker.types import Mount as DockerMount

from lab.cache.store import Cache
from lab.errors import Interrupted, LabError, UsageError, unknown
from lab.results.exit import Exit
from lab.runtimes import entry, tarballs
from lab.runtimes.agent import Agent
from lab.runtimes.copies import send_tree, with_copied_changes
from lab.runtimes.engine import ContainerChannel, Engine, engine_errors
from lab.runtimes.job import BootstrapJob, Job, Mount, Sink
from lab.runtimes.prerequisites import case_problem
from lab.runtimes.remote import Launch, with_layers
from lab.runtimes.sandbox import page_size_refusal
from lab.system.digests import digest, file_digest
from lab.system.file_systems import file_system
from lab.system.files import walk
from lab.targets.cpuinfo import SVE_LENGTH, described, this_machine
from lab.targets.model import Observed, Target

# The agent's own. A job is in a user namespace, where it has none of them.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETFCAP", "SETGID", "SETUID")
_KEPT_FOR = 14 * 86400
_MOST_COPIED = 1_000_000
# Fewer than the sandbox takes, which can try an overlay first: ZFS, for one, holds its changes only from 2.2.
_SHARED_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs")


class Docker:
    """Runs each job in a container of a Docker or Podman engine."""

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
            cpuinfo, sve_length = agent.read("/proc/cpuinfo"), agent.read(SVE_LENGTH)
            return described(self.arch, cpuinfo, sve_length, agent.page_size())

    @cached_property
    def _image(self) -> str:
        program = self._libexec() / "agent"
        name = f"localhost/archlab-agent:{file_digest(program)[:16]}"
        with engine_errors("give the engine the lab's agent"), self._cache.scratch() as folder:
            if not self.engine.has_image(name):
                (folder / "stage").mkdir()
                tarballs.pack({"agent": program, "stage": folder / "stage"}, folder / "image.tar")
                self.engine.import_image(folder / "image.tar", name)
        return name

    @cached_property
    def _shares_files(self) -> bool:
        """Whether a file made in a container shows up here, as the user's."""
        is_suitable = file_system(self._cache.job_cache.root) in _SHARED_FILE_SYSTEMS
        if self._files == "copy" or not self.engine.is_local or not is_suitable:
            return False
        self._image  # noqa: B018  An error here must not be taken for "no".
        with self._cache.scratch() as folder:
            with suppress(LabError), self._agent([DockerMount("/m", str(folder), "bind")]) as agent:
                agent.become_owner_of("/m")
                agent.make("/m/seen")
            return (folder / "seen").exists() and (folder / "seen").stat().st_uid == os.getuid()

    @cached_property
    def _volumes(self) -> list[DockerMount]:
        kept, passing = f"archlab-copies-{self.engine.owner}", f"archlab-run-{uuid.uuid4().hex[:12]}"
        with engine_errors("create a volume"):
            self.engine.api.create_volume(passing, labels=self.engine.labels)
        volumes = [DockerMount("/kept", kept, "volume"), DockerMount("/passing", passing, "volume")]
        with self._agent(volumes) as agent:
            agent.give_to_user("/kept")
            agent.give_to_user("/passing")
            agent.expire("/kept", _KEPT_FOR)
        return volumes

    @contextmanager
    def _agent(self, mounts: Sequence[DockerMount], *, network: bool = False) -> Iterator[Agent]:
        # Ubuntu's AppArmor rule lets only a holder of SYS_ADMIN make a working user namespace.
        capabilities = [*_CAPABILITIES, *["SYS_ADMIN"] * self.engine.has_apparmor]
        settings: dict[str, Any] = {
            "mounts": list(mounts),
            "network_mode": "host" if network else "none",
            "cap_drop": ["ALL"],
            "cap_add": capabilities,
            # The default profiles forbid namespaces and mounts.
            "security_opt": ["seccomp=unconfined", "apparmor=unconfined", "label=disable"],
            "pids_limit": -1,
            "auto_remove": True,
        }
        with self.engine.container(self._image, ["/agent"], whole_proc=True, **settings) as container:
            agent = Agent(ContainerChannel(self.engine, container))
            try:
                yield agent
            finally:
                agent.close()

    def _launch(self, job: Job) -> AbstractContextManager[Launch]:
        self._libexec()
        return self._with_folders(job) if self.shares_files() else self._with_copies(job)

    @contextmanager
    def _with_folders(self, job: Job) -> Iterator[Launch]:
        places: dict[tuple[Path, bool], str] = {}

        def place(folder: Path, read_only: bool = True) -> str:
            return places.setdefault((folder, read_only), f"/m/{len(places)}")

        def share(mount: Mount) -> Mount:
            if mount.changes is None:
                return mount
            return replace(mount, changes=Path(place(mount.changes.parent, False), mount.changes.name))

        remote, libexec = with_layers(job, place), place(self._libexec())
        remote = replace(remote, root=share(remote.root), mounts=tuple(map(share, remote.mounts)))
        with self._cache.scratch() as own, entry.work_folders(job):
            mine = place(own)
            binds = [DockerMount(at, str(path), "bind", ro) for (path, ro), at in places.items()]
            with self._agent(binds, network=job.network) as agent:
                agent.become_owner_of(mine)
                yield Launch(agent, remote, libexec, self.arch, self._cache.stop)

    @contextmanager
    def _with_copies(self, job: Job) -> Iterator[Launch]:
        with self._preparing:
            volumes = self._volumes
        with self._agent(volumes, network=job.network) as agent:
            agent.become_owner_of("/passing")
            wanted = replace(job, mounts=tuple(mount for mount in job.mounts if not mount.disposable))
            remote = with_layers(wanted, lambda folder: self._copy(agent, folder))
            caches = (_in_kept_volume(agent, mount) for mount in job.mounts if mount.disposable)
            remote = replace(remote, mounts=(*remote.mounts, *caches))
            with with_copied_changes(agent, remote, "/passing", self._cache) as remote:
                yield Launch(agent, remote, self._copy(agent, self._libexec()), self.arch, self._cache.stop)

    def _copy(self, agent: Agent, folder: Path) -> str:
        seal = self._cache.seal_of(folder)
        home = f"/kept/{digest(folder, seal)}" if seal else f"/passing/{digest(folder, _fingerprint(folder))}"
        with self._copying.setdefault(home, threading.Lock()):
            return _tree_in(agent, home, lambda tree: send_tree(agent, folder, tree, self._cache.stop))

    def run_bootstrap(self, job: BootstrapJob) -> str | None:
        api = self.engine.api
        with self._cache.scratch() as folder:
            inputs = {at[1:]: path for at, path in job.inputs.items()}
            tarballs.pack({".": job.root, **inputs}, folder / "in")
            image = f"localhost/archlab-passing:{uuid.uuid4().hex}"
            with engine_errors("give the engine an image"):
                self.engine.import_image(folder / "in", image, temporary=True)
            (folder / "in").unlink()
            # The inputs may hold a password, and must not stay in the result.
            script = (
                'exec 2>&1; mkdir -p /out; bash -eo pipefail -c "$0" </dev/null && rm -r /lab && echo "$1"'
            )
            done = uuid.uuid4().hex
            command = ["/bin/bash", "-c", script, job.script, done]
            network = "host" if job.network else "none"
            with self.engine.container(image, command, dict(job.env), network_mode=network) as container:
                if done not in (printed := self._output_of(container)):
                    return printed
                with engine_errors("take files from a container"), (folder / "out").open("wb") as file:
                    chunks = api.get_archive(container, "/out")[0] if job.out else api.export(container)
                    file.writelines(chunks)
            if not job.out:
                job.root.rename(folder / "old")
            with (folder / "out").open("rb") as file:
                tarballs.unpack(file, job.out or job.root, strip=1 if job.out else 0)
        return None

    def _output_of(self, container: str) -> str:
        channel, printed = ContainerChannel(self.engine, container), list[bytes]()
        reader = threading.Thread(target=lambda: printed.extend(iter(channel.read, b"")), daemon=True)
        reader.start()
        try:
            while reader.is_alive():
                if self._cache.stop.wait(0.1):
                    raise Interrupted
        finally:
            channel.close()
        return b"".join(printed).decode(errors="replace")


def _tree_in(agent: Agent, home: str, make: Callable[[str], None]) -> str:
    """Return `home`/tree in a volume. If it is missing, `make` makes it under a temporary name."""
    if not agent.has(home):
        agent.make(partial := f"{home}.{uuid.uuid4().hex}")
        make(f"{partial}/tree")
        agent.move(partial, home)
    return f"{home}/tree"


def _in_kept_volume(agent: Agent, mount: Mount) -> Mount:
    def own(folder: Path) -> Path:
        return Path(_tree_in(agent, f"/kept/{digest(folder)}", agent.make))

    moved = replace(mount, layers=tuple(map(own, mount.layers)), changes=mount.changes and own(mount.changes))
    if work := entry.work_folder(moved):
        agent.remove(str(work))
    return moved


def _fingerprint(folder: Path) -> list[object]:
    """Return a value that changes when anything in `folder` does."""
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
