"""What the lab asks of a runtime: one command, in one image, on one CPU."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from lab.results.exit import Exit, Stopped
from lab.targets.model import Observed, Target

Sink = Callable[[bytes], object]


@dataclass(frozen=True)
class Mount:
    """A folder in the job, made of read-only `layers`, topmost first, and a folder that takes its `changes`.

    With no layers, `changes` is simply the folder. With no `changes`, it is read-only.
    """

    where: str
    layers: tuple[Path, ...] = ()
    changes: Path | None = None
    disposable: bool = False
    """A cache that the lab never reads, so that a runtime on another machine may keep its own instead."""


@dataclass(frozen=True)
class Emulation:
    """A request to run every program of `arch` under QEMU, as `cpu`."""

    arch: str
    cpu: str
    options: tuple[str, ...] = ()
    folder: str = "/lab/libexec"
    """Where the job sees the emulators."""


@dataclass(frozen=True)
class CpuFiles:
    """The contents that replace the machine's `/proc/cpuinfo` and `/sys/devices/system/cpu`."""

    cpuinfo: str
    sysfs: Mapping[str, str]
    sve_bits: int | None = None
    """For `/proc/sys/abi`."""


@dataclass(frozen=True)
class StrayWatch:
    """A request to report each program in `folders` that is started, and is not for `arch`."""

    arch: str
    folders: tuple[str, ...]
    refuse: bool
    """Whether it then fails to start, as it would on a machine of that architecture."""
    spared: tuple[str, ...] = ()
    """Folders within them that hold the build machine's tools."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One script to run, with its image, mounts, CPU and limits."""

    script: str
    """Run by `bash -eo pipefail`."""
    root: Mount
    """The image. With `changes`, the script runs as its administrator, and else as an ordinary user."""
    mounts: tuple[Mount, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """Small read-only files to add to the image, by absolute path."""
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "/"
    target: Target | None = None
    """The CPU of a check or probe; None for builds and the lab's own tools."""
    emulation: Emulation | None = None
    cpu_files: CpuFiles | None = None
    cpus: int | None = None
    network: bool = False
    timeout: float = 3600.0
    max_output: int = 1 << 62
    max_processes: int = 1 << 22
    max_memory: int | None = None
    """None is nine tenths of the machine's."""
    sample_memory: bool = False
    strays: StrayWatch | None = None
    tells_requests: bool = False
    """A program that asks for what QEMU can't give gets a line that says so on its standard error."""
    submodules: tuple[str, ...] = ()
    """Report what programs seek in these while they are empty."""
    tells_lookups: bool = False
    """Report the commands that are not found too, and say both on the standard error of who looked."""
    tells_writes: bool = False
    """Whether to report each file that is opened for writing."""
    lifts: tuple[str, ...] = ()
    """The overlays to copy whole into their upper layers, before any program starts."""
    watchdog: Callable[[], Stopped | None] = lambda: None
    """Asked several times a second whether to stop the job."""


@dataclass(frozen=True, kw_only=True)
class BootstrapJob:
    """One of the lab's own scripts, run as the administrator before libexec has been built."""

    script: str
    root: Path
    env: Mapping[str, str]
    inputs: Mapping[str, Path]
    """Read-only folders, by their place under /lab."""
    out: Path | None = None
    """Gets what is written to /out. Without it, `root` itself is changed."""
    network: bool = False


class Runtime(Protocol):
    """A way to run jobs in isolation: the sandbox, a container engine or a VM."""

    name: str
    arch: str
    """The architecture of `machine()`, known without running anything."""

    def machine(self) -> Observed:
        """Return the CPU that native programs run on in this runtime."""

    def refusal(self, target: Target) -> str | None:
        """Return why this runtime can't run `target`, or None if it can."""

    def emulator(self) -> str:
        """Return QEMU's name and version."""

    def run(self, job: Job, output: Sink, stdout: Sink | None = None) -> Exit:
        """Run the job to its end, with nothing of it left running.

        `output` gets both streams, and `stdout` standard output again. Raises LabError if the command did
        not get to run or its end is not known, and Interrupted when the cache's `stop` is set.
        """

    def interact(self, job: Job) -> int:
        """Run the job on the user's terminal, and return its exit status."""

    def run_bootstrap(self, job: BootstrapJob) -> str | None:
        """Run the script. Return None if it passed, and else what it printed."""

    def close(self) -> None: ...
