"""Apptainer, for clusters that turn user namespaces off and install it set-user-id instead.

There a user may run a folder as an image and bind others into it, but not stack folders with overlayfs. So
layers are merged by copying, and `libexec/enter.c` mounts nothing: it only emulates and watches.
"""

import csv
import io
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lab.cache.store import Cache
from lab.errors import LabError
from lab.results.exit import Exit
from lab.runtimes import entry
from lab.runtimes.fakeroot import PRCTL, seccomp_filter
from lab.runtimes.flatten import flatten, link, move_changes, snapshot
from lab.runtimes.job import Bare, Job, Mount, Sink
from lab.runtimes.sandbox import Sandbox
from lab.runtimes.tarballs import inside
from lab.system import process
from lab.targets.architectures import ARCHITECTURES

_ISOLATED = (
    *("--silent", "exec", "--containall", "--no-init", "--no-eval", "--no-privs", "--pwd", "/"),
    *("--no-mount", "tmp,home,cwd,hostfs,bind-paths,sys", "--hostname", "lab"),
)
_CPU_FOLDER = "/sys/devices/system/cpu"
# Before libexec is built, Perl, which every Debian has, installs the seccomp filter. 22 is PR_SET_SECCOMP.
_WITH_FILTER = (
    '($call, $code) = (shift, pack "H*", shift);'
    'syscall(0 + $call, 22, 2, pack "S x6 P", length($code) / 8, $code) and die "seccomp: $!"; exec @ARGV'
)


@dataclass(frozen=True)
class Bind:
    """A file or folder of this machine's, and its place in the container."""

    source: Path
    where: str
    writable: bool = False

    def option(self) -> str:
        fields, text = ["type=bind", f"source={self.source}", f"destination={self.where}"], io.StringIO()
        csv.writer(text).writerow(fields if self.writable else [*fields, "ro"])
        return "--mount=" + text.getvalue().removesuffix("\r\n")


def _command(root: Path, binds: Sequence[Bind], *, writable: bool, network: bool) -> list[str]:
    # Sites set APPTAINER_BIND and the like, which would show a job the user's files.
    argv = ["env", "-i", f"PATH={os.environ.get('PATH', os.defpath)}", "apptainer", *_ISOLATED]
    argv += ["--writable"] * writable + ["--net", "--network", "none"] * (not network)
    # Where the lab runs as root, the kernel would let a job write these even without capabilities.
    covered = [Path("/proc", name) for name in ("sys", "sysrq-trigger", "irq", "bus") if not os.getuid()]
    binds = [*binds, *(Bind(path, str(path)) for path in covered if path.exists())]
    return [*argv, *(bind.option() for bind in binds), str(root)]


def _network_files() -> list[Bind]:
    return [Bind(Path(name), name) for name in entry.NETWORK_FILES if os.path.exists(name)]


def _make_mount_points(root: Path, binds: Sequence[Bind]) -> list[Path]:
    """Apptainer makes none in a writable image. Returns the empty files among them."""
    files = []
    for bind in (Bind(root, "/proc"), Bind(root, "/dev"), *binds):
        if not (place := inside(root, bind.where)).exists():
            (place if bind.source.is_dir() else place.parent).mkdir(parents=True, exist_ok=True)
            if not bind.source.is_dir():
                place.touch()
                files.append(place)
    return files


def _hide_accounts(root: Path) -> str:
    """Apptainer mounts over passwd and group if it finds them, and packages could then add no user.

    Returns the commands that put them back, for inside the container.
    """
    commands = ""
    for name in ("passwd", "group"):
        if (path := inside(root, "/etc") / name).exists():
            path.rename(path.with_suffix(".hidden"))
            commands += f"/bin/mv /etc/{name}.hidden /etc/{name}; "
    return commands


def problem(cache: Cache) -> LabError | None:
    """Why Apptainer can't run jobs here, found by running the machine's own `true` as one."""
    if not shutil.which("apptainer"):
        return LabError("Apptainer is not on PATH", hint="module load apptainer    # on most clusters")
    with cache.scratch() as root:
        names = [name for name in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(name)]
        _make_mount_points(root, binds := [Bind(Path(name), name) for name in names])
        argv = _command(root, binds, writable=False, network=False)
        done = process.run([*argv, "/bin/true"], check=False, timeout=120)
    if not done.status:
        return None
    return LabError(
        f"Apptainer can't start a container here: {done.complaint}",
        hint="Without user namespaces, it must be the one that the administrators installed set-user-id.",
    )


class Apptainer(Sandbox):
    """The sandbox, with Apptainer in place of bubblewrap and copies in place of overlays."""

    name = "apptainer"

    def __init__(self, cache: Cache, libexec: Callable[[], Path]) -> None:
        super().__init__(cache, libexec)
        self._merged: dict[tuple[Path, ...], Path] = {}
        self._merging = threading.Lock()

    @cached_property
    def problem(self) -> LabError | None:
        return problem(self._cache)

    def run(self, job: Job, output: Sink, stdout: Sink | None = None) -> Exit:
        said = bytearray()

        def hear(chunk: bytes) -> None:
            said.extend(chunk[: max(0, 1000 - len(said))])
            output(chunk)

        try:
            return super().run(job, hear, stdout)
        except LabError:
            if not said.startswith(b"FATAL:"):
                raise
            cause = said.decode(errors="replace").removeprefix("FATAL:").strip()
            raise LabError(f"Apptainer failed: {cause}", hint="`lab doctor` checks this machine.") from None

    def bare(self, bare: Bare) -> str | None:
        self.check()
        with self._cache.scratch() as scratch:
            binds = [Bind(bare.out, "/out", writable=True)] if bare.out else []
            binds += [Bind(scratch, "/tmp", writable=True), *(_network_files() if bare.network else ())]
            binds += [Bind(folder, place) for place, folder in bare.inputs.items()]
            made = [] if bare.out else _make_mount_points(bare.root, binds)
            argv = _command(bare.root, binds, writable=not bare.out, network=bare.network)
            argv += ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in bare.env.items())]
            argv += ["/usr/bin/perl", "-e", _WITH_FILTER, str(PRCTL[self.arch]), self._filter()]
            script = ("" if bare.out else _hide_accounts(bare.root)) + bare.script
            argv += ["/bin/bash", "-eo", "pipefail", "-c", f"exec 2>&1; umask 022; {script}"]
            done = process.run(argv, timeout=4 * 3600, check=False, stop=self._cache.stop)
        for path in made:
            path.unlink()
        if not bare.out:
            shutil.rmtree(bare.root / "lab", ignore_errors=True)
        return done.complaint if done.status else None

    @contextmanager
    def started(
        self,
        job: Job,
        extra: tuple[str, ...],
        devices: Sequence[str] = (),
        shared: Sequence[int] = (),
        **streams: Any,
    ) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
        self.check()
        libexec = self._libexec()
        with ExitStack() as stack:
            binds = [
                *self._files(job, stack.enter_context(self._cache.scratch())),
                Bind(libexec, "/lab/libexec"),
            ]
            for mount in job.mounts:
                binds.append(Bind(stack.enter_context(self._folder(mount)), mount.where, bool(mount.changes)))
            root = stack.enter_context(self._folder(job.root, binds))
            if job.root.changes:
                job = replace(job, script=_hide_accounts(root) + job.script)
            argv = _command(root, binds, writable=bool(job.root.changes), network=job.network)
            reader, writer = os.pipe()
            try:
                argv += [
                    "/lab/libexec/enter",
                    str(writer),
                    *self._operations(job),
                    *extra,
                    *entry.command(job),
                ]
                child = subprocess.Popen(argv, pass_fds=[writer], start_new_session=True, **streams)
            finally:
                os.close(writer)
                stack.callback(os.close, reader)
            stack.enter_context(child)
            stack.callback(child.kill)
            yield child, reader

    def _filter(self) -> str:
        return seccomp_filter(self.arch, pretend_root=True).hex()

    def _operations(self, job: Job) -> Iterator[str]:
        if job.emulation:
            yield from ("emulate", "ptrace", "-", "-", str(ARCHITECTURES[job.emulation.arch].elf_machine))
        yield from ("filter", self._filter()) if job.root.changes else ()
        yield from ("cd", job.cwd, "limits", str(job.max_memory or 0), str(job.max_processes))
        yield from ("cpus", str(job.cpus)) if job.cpus else ()
        yield from ("sample",) * job.sample_memory
        for name, value in job.env.items():
            yield from ("env", f"{name}={value}")

    def _files(self, job: Job, scratch: Path) -> list[Bind]:
        """The job's small files. Those in /lab and the CPU's folder are many, and are bound together."""
        files = entry._files(job) | _accounts(job)
        binds = [Bind(scratch / "lab", "/lab"), Bind(scratch / "run", "/lab/run", writable=True)]
        binds.append(Bind(scratch / _CPU_FOLDER[1:] if job.cpu_files else Path(_CPU_FOLDER), _CPU_FOLDER))
        for name in ("/run", "/lab/run", "/lab/libexec", _CPU_FOLDER, *(mount.where for mount in job.mounts)):
            (scratch / name[1:]).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (path := scratch / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(text))
            path.chmod(0o755)
            if not name.startswith(("/lab/", _CPU_FOLDER)):
                binds.append(Bind(path, name))
        binds += [Bind(scratch / "lab/cpuinfo", "/proc/cpuinfo")] if job.cpu_files else []
        network = _network_files() if job.network else []
        return [bind for bind in binds if bind.where not in {one.where for one in network}] + network

    @contextmanager
    def _folder(self, mount: Mount, inner: Sequence[Bind] = ()) -> Iterator[Path]:
        """One folder that holds what the mount shows. What the job changed in it is kept afterwards."""
        if mount.changes is None:
            yield self._read_only(mount.layers)
        elif not mount.layers or mount.disposable:  # A compiler cache costs more to copy than it saves.
            yield mount.changes
        else:
            with self._cache.scratch() as folder:
                flatten(mount.layers, folder)
                if inner:
                    _make_mount_points(folder, inner)
                before = snapshot(folder)
                flatten([mount.changes], folder)
                yield folder
                move_changes(folder, before, mount.changes)

    def _read_only(self, layers: tuple[Path, ...]) -> Path:
        if len(layers) == 1:
            return layers[0]
        with self._merging:
            # Only the cache's entries are sure to stay as they are.
            if layers not in self._merged or not all(map(self._cache.seal_of, layers)):
                is_shared = layers[-1].stat().st_dev == self._cache.root.stat().st_dev
                flatten(layers, folder := self._cache.new_folder(shared=is_shared), link)
                self._merged[layers] = folder
            return self._merged[layers]


def _accounts(job: Job) -> dict[str, str]:
    """With no user namespace a job keeps the user's own ids, so those are the ones named `lab`."""
    if job.root.changes:
        return {}
    user, group = os.getuid(), os.getgid()
    return {
        "/etc/passwd": f"lab:x:{user}:{group}::/home/lab:/bin/bash\nroot:x:0:0::/root:/bin/bash\n",
        "/etc/group": f"lab:x:{group}:\nroot:x:0:\n",
    }
