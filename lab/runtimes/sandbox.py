"""The built-in runtime: bubblewrap makes the namespaces, and `libexec/enter.c` the file system in them."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lab.cache.store import Cache
from lab.errors import LabError
from lab.results.exit import Exit
from lab.runtimes import entry
from lab.runtimes.fakeroot import seccomp_filter
from lab.runtimes.job import Bare, Job, Sink
from lab.runtimes.prerequisites import NAMESPACES, sandbox_problem
from lab.runtimes.streams import pump, relay_terminal
from lab.system import process
from lab.targets.cpuinfo import this_machine
from lab.targets.model import Observed, Target

_NETWORK = [word for name in entry.NETWORK_FILES for word in ("--ro-bind-try", name, name)]


@cache
def bubblewrap() -> str:
    if path := shutil.which("bwrap"):
        return path
    raise LabError("bubblewrap is not installed", hint="`lab doctor` says how to install it.")


def page_size_refusal(target: Target, machine: Observed) -> str | None:
    if target.page_size not in (None, machine.page_size):
        return "only a full VM can have another page size than this machine's; use --runtime vm"
    return None


def as_administrator(
    arguments: Sequence[str], arch: str, cache: Cache, env: Mapping[str, str] | None
) -> process.Completed:
    """Plain bubblewrap, in which changes of owner and user seem to succeed.

    `env` adds to the user's environment. With None, the environment is empty.
    """
    with cache.scratch() as folder:
        (folder / "filter").write_bytes(seccomp_filter(arch))
        box = [bubblewrap(), *NAMESPACES, "--seccomp", "9", *arguments]
        cleared = ["env", "-i"] if env is None else []  # RHEL's bubblewrap 0.4 has no --clearenv.
        argv = ["sh", "-c", 'exec "$@" 9<"$0"', str(folder / "filter"), *cleared, *box]
        return process.run(argv, env=env, timeout=4 * 3600, check=False, stop=cache.stop)


class Sandbox:
    name = "sandbox"

    def __init__(self, cache: Cache, libexec: Callable[[], Path]) -> None:
        """`libexec` is called at the first job, so that a dry run builds nothing."""
        self._cache = cache
        self._libexec = libexec
        self._machine = this_machine()
        self.arch = self._machine.arch

    @cached_property
    def problem(self) -> LabError | None:
        return sandbox_problem(self._cache)

    def close(self) -> None:
        """Nothing runs between jobs."""

    def machine(self) -> Observed:
        return self._machine

    def refusal(self, target: Target) -> str | None:
        return page_size_refusal(target, self._machine)

    def emulator(self) -> str:
        return (self._libexec() / "version").read_text().strip()

    def run(self, job: Job, output: Sink, stdout: Sink | None = None) -> Exit:
        report, said = bytearray(), bytearray()

        def first_words(chunk: bytes) -> None:
            said.extend(chunk[: max(0, 500 - len(said))])

        began = time.monotonic()
        # One pipe keeps the two streams in order, so a second is used only where it is needed.
        errors = subprocess.PIPE if stdout else subprocess.STDOUT
        with self.started(job, (), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as (
            child,
            fd,
        ):
            assert child.stdout is not None
            sinks: dict[int, list[Sink]] = {fd: [report.extend], child.stdout.fileno(): [output, first_words]}
            if stdout and child.stderr:
                sinks[child.stdout.fileno()].append(stdout)
                sinks[child.stderr.fileno()] = [output, first_words]
            stopped = pump(child, sinks, job, self._cache.stop)
        exit = entry.read_report(report.decode(errors="replace"), job, stopped, time.monotonic() - began)
        if exit is None:
            cause = said.decode(errors="replace").strip() if said.startswith(b"bwrap:") else "it was killed"
            raise LabError(f"the sandbox failed: {cause}", hint="`lab doctor` checks this machine.")
        return exit

    def interact(self, job: Job) -> int:
        with ExitStack() as stack:
            if sys.stdin.isatty():
                master, slave = os.openpty()
                stack.callback(os.close, master)
                started = self.started(job, ("terminal",), stdin=slave, stdout=slave, stderr=slave)
                _, fd = stack.enter_context(started)
                os.close(slave)
                relay_terminal(master)
            else:
                _, fd = stack.enter_context(self.started(job, ()))
            report = b"".join(iter(lambda: os.read(fd, 4096), b""))
        exit = entry.read_report(report.decode(errors="replace"), job, None, 0)
        if exit is None:
            raise LabError("the sandbox failed", hint="`lab doctor` checks this machine.")
        return exit.status

    def bare(self, bare: Bare) -> str | None:
        self.check()
        box = [word for pair in bare.env.items() for word in ("--setenv", *pair)]
        for path in bare.root.iterdir():
            if path.is_symlink():
                box += ["--symlink", os.readlink(path), f"/{path.name}"]
            else:
                box += ["--ro-bind" if bare.out else "--bind", str(path), f"/{path.name}"]
        box += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        box += [word for place, folder in bare.inputs.items() for word in ("--ro-bind", str(folder), place)]
        box += ["--bind", str(bare.out), "/out"] if bare.out else []
        box += _NETWORK if bare.network else ["--unshare-net"]
        box += ["/bin/bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{bare.script}"]
        done = as_administrator(box, self.arch, self._cache, None)
        return done.complaint if done.status else None

    def check(self) -> None:
        if self.problem:
            raise LabError(self.problem.message, hint=self.problem.hint)

    @contextmanager
    def started(
        self,
        job: Job,
        extra: tuple[str, ...],
        devices: Sequence[str] = (),
        shared: Sequence[int] = (),
        **streams: Any,
    ) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
        """The running sandbox, and the descriptor of its report. The job inherits the `shared` ones."""
        self.check()
        libexec, places = self._libexec(), dict[Path, str]()

        def locate(folder: Path) -> str:
            # Short names, since overlayfs takes commas and colons in a path for separators.
            return places.setdefault(folder, f"/m/{len(places)}")

        operations = [
            *entry.operations(job, libexec, self._machine.arch, locate),
            *extra,
            *entry.command(job),
        ]
        outside = [bubblewrap(), *NAMESPACES, "--as-pid-1", "--unshare-uts", "--hostname", "lab"]
        outside += [] if job.network else ["--unshare-net"]
        outside += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/stage"]
        outside += ["--ro-bind", "/sys/devices/system/cpu", "/sys/devices/system/cpu"]
        outside += [*_NETWORK, *(word for device in devices for word in ("--dev-bind", device, device))]
        read_only = {layer for mount in job.mounts if len(mount.layers) == 1 for layer in mount.layers}
        for folder, place in places.items():
            outside += ["--ro-bind" if folder in read_only else "--bind", str(folder), place]
        with ExitStack() as stack:
            stack.enter_context(entry.work_folders(job))
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            try:
                argv = [*outside, f"{locate(libexec)}/enter", str(writer), *operations]
                child = subprocess.Popen(
                    argv, env={}, pass_fds=[writer, *shared], start_new_session=True, **streams
                )
            finally:
                os.close(writer)
            stack.enter_context(child)
            stack.callback(child.kill)
            yield child, reader
