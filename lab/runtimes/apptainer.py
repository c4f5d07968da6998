"""Apptainer, for clusters that turn user namespaces off and install it set-user-id instead.

There a user may run a folder as an image and bind others into it, but not stack folders with overlayfs. So
layers are merged by copying, and `libexec/enter.c` mounts nothing: it only emulates and watches.
"""

import csv
import io
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.runtimes import entry
from lab.runtimes.fakeroot import PRCTL, seccomp_filter
from lab.runtimes.flatten import flatten, move_changes, snapshot
from lab.runtimes.job import BootstrapJob, Job, Mount
from lab.runtimes.sandbox import Command, Sandbox
from lab.runtimes.tarballs import inside
from lab.system import process
from lab.system.files import link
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
    """A bind mount of a file or folder of this machine into the container."""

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
    """Make the mount points, which Apptainer won't in a writable image. Return those that are files."""
    files = []
    for bind in (Bind(root, "/proc"), Bind(root, "/dev"), *binds):
        if not (place := inside(root, bind.where)).exists():
            (place if bind.source.is_dir() else place.parent).mkdir(parents=True, exist_ok=True)
            if not bind.source.is_dir():
                place.touch()
                files.append(place)
    return files


def _hide_accounts(root: Path) -> str:
    """Rename passwd and group in `root`, and return the commands that put them back in the container.

    Apptainer would mount over them, and packages could then add no user.
    """
    commands = ""
    for name in ("passwd", "group"):
        if (path := inside(root, "/etc") / name).exists():
            path.rename(path.with_suffix(".hidden"))
            commands += f"/bin/mv /etc/{name}.hidden /etc/{name}; "
    return commands


def problem(cache: Cache) -> LabError | None:
    """Return why Apptainer can't run jobs here, found by running the machine's own `true` as one."""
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

    def _startup_error(self, output: str) -> str | None:
        if output.startswith("FATAL:"):
            return f"Apptainer failed: {output.removeprefix('FATAL:').strip()}"
        return None

    def run_bootstrap(self, job: BootstrapJob) -> str | None:
        self.check()
        with self._cache.scratch() as scratch:
            binds = [Bind(job.out, "/out", writable=True)] if job.out else []
            binds += [Bind(scratch, "/tmp", writable=True), *(_network_files() if job.network else ())]
            binds += [Bind(folder, place) for place, folder in job.inputs.items()]
            made = [] if job.out else _make_mount_points(job.root, binds)
            argv = _command(job.root, binds, writable=not job.out, network=job.network)
            argv += ["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in job.env.items())]
            argv += ["/usr/bin/perl", "-e", _WITH_FILTER, str(PRCTL[self.arch]), self._filter()]
            script = ("" if job.out else _hide_accounts(job.root)) + job.script
            argv += ["/bin/bash", "-eo", "pipefail", "-c", f"exec 2>&1; umask 022; {script}"]
            done = process.run(argv, timeout=4 * 3600, check=False, stop=self._cache.stop)
        for path in made:
            path.unlink()
        if not job.out:
            shutil.rmtree(job.root / "lab", ignore_errors=True)
        return done.complaint if done.status else None

    def _prepare(self, job: Job, extra: Sequence[str], devices: Sequence[str], stack: ExitStack) -> Command:
        binds = self._files(job, stack.enter_context(self._cache.scratch()))
        binds.append(Bind(self._libexec(), "/lab/libexec"))
        for mount in job.mounts:
            binds.append(Bind(stack.enter_context(self._folder(mount)), mount.where, bool(mount.changes)))
        root = stack.enter_context(self._folder(job.root, binds))
        operations: list[str] = []
        if job.emulation:
            operations += ["emulate", "ptrace", "-", "-", str(ARCHITECTURES[job.emulation.arch].elf_machine)]
        if job.root.changes:
            job = replace(job, script=_hide_accounts(root) + job.script)
            operations += ["filter", self._filter()]
        operations += ["cd", job.cwd, *entry.process_settings(job), *extra, *entry.command(job)]
        argv = _command(root, binds, writable=bool(job.root.changes), network=job.network)
        return [*argv, "/lab/libexec/enter"], operations

    def _filter(self) -> str:
        return seccomp_filter(self.arch, pretend_root=True).hex()

    def _files(self, job: Job, scratch: Path) -> list[Bind]:
        """Write the job's added files to `scratch`, and return binds. /lab and the CPUs get one each."""
        files = entry.added_files(job) | _accounts(job)
        binds = [Bind(scratch / "lab", "/lab"), Bind(scratch / "run", "/lab/run", writable=True)]
        binds.append(Bind(scratch / _CPU_FOLDER[1:] if job.cpu_files else Path(_CPU_FOLDER), _CPU_FOLDER))
        for name in ("/run", "/lab/run", "/lab/libexec", _CPU_FOLDER, *(mount.where for mount in job.mounts)):
            (scratch / name[1:]).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (path := scratch / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(text))
            path.chmod(0o755)
            os.utime(path, (1, 1))  # As `add_file` in enter.c does.
            # A compiler's wrapper takes the place of a link, and a bind would cover what that leads to.
            if not name.startswith(("/lab/", "/usr/bin/", _CPU_FOLDER)):
                binds.append(Bind(path, name))
        binds += [Bind(scratch / "lab/cpuinfo", "/proc/cpuinfo")] if job.cpu_files else []
        network = _network_files() if job.network else []
        return [bind for bind in binds if bind.where not in {one.where for one in network}] + network

    @contextmanager
    def _folder(self, mount: Mount, inner: Sequence[Bind] = ()) -> Iterator[Path]:
        """Yield one folder with the mount's merged layers, and afterwards save the job's changes."""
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
    """Return passwd and group files that name the user's own ids `lab`, since a job keeps those ids."""
    if job.root.changes:
        return {}
    user, group = os.getuid(), os.getgid()
    return {
        "/etc/passwd": f"lab:x:{user}:{group}::/home/lab:/bin/bash\nroot:x:0:0::/root:/bin/bash\n",
        "/etc/group": f"lab:x:{group}:\nroot:x:0:\n",
    }
