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
from lab.runtimes.job import BootstrapJob, Job, Sink
from lab.runtimes.prerequisites import NAMESPACES, sandbox_problem
from lab.runtimes.streams import pump, relay_terminal
from lab.system import process
from lab.targets.cpuinfo import this_machine
from lab.targets.model import Observed, Target

Command = tuple[list[str], list[str]]
"""The command that starts `enter`, and the operations that follow its first argument."""

_NETWORK = [word for name in entry.NETWORK_FILES for word in ("--ro-bind-try", name, name)]


@cache
def _bubblewrap() -> str:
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
    """Run bubblewrap with `arguments`, faking the success of changes of owner and user.

    `env` adds to the user's environment. With None, the environment is empty.
    """
    with cache.scratch() as folder:
        (folder / "filter").write_bytes(seccomp_filter(arch))
        box = [_bubblewrap(), *NAMESPACES, "--seccomp", "9", *arguments]
        cleared = ["env", "-i"] if env is None else []  # RHEL's bubblewrap 0.4 has no --clearenv.
        argv = ["sh", "-c", 'exec "$@" 9<"$0"', str(folder / "filter"), *cleared, *box]
        return process.run(argv, env=env, timeout=4 * 3600, check=False, stop=cache.stop)


class Sandbox:
    """Runs each job in namespaces of its own, on overlay mounts of its layers."""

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
        report, head = bytearray(), bytearray()

        def keep_head(chunk: bytes) -> None:
            head.extend(chunk[: max(0, 1000 - len(head))])

        began = time.monotonic()
        # One pipe keeps the two streams in order, so a second is used only where it is needed.
        errors = subprocess.PIPE if stdout else subprocess.STDOUT
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        with self.started(job, (), **streams) as (child, fd):
            assert child.stdout is not None
            sinks: dict[int, list[Sink]] = {fd: [report.extend], child.stdout.fileno(): [output, keep_head]}
            if stdout and child.stderr:
                sinks[child.stdout.fileno()].append(stdout)
                sinks[child.stderr.fileno()] = [output, keep_head]
            stopped = pump(child, sinks, job, self._cache.stop)
        exit = entry.read_report(report.decode(errors="replace"), job, stopped, time.monotonic() - began)
        if exit is None:
            message = self._startup_error(head.decode(errors="replace"))
            raise LabError(message or "the sandbox failed: it was killed", hint=entry.DOCTOR_HINT)
        return exit

    def _startup_error(self, output: str) -> str | None:
        return f"the sandbox failed: {output[:500].strip()}" if output.startswith("bwrap:") else None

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
            raise LabError("the sandbox failed", hint=entry.DOCTOR_HINT)
        return exit.status

    def run_bootstrap(self, job: BootstrapJob) -> str | None:
        self.check()
        box = [word for pair in job.env.items() for word in ("--setenv", *pair)]
        for path in job.root.iterdir():
            if path.is_symlink():
                box += ["--symlink", os.readlink(path), f"/{path.name}"]
            else:
                box += ["--ro-bind" if job.out else "--bind", str(path), f"/{path.name}"]
        box += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        box += [word for place, folder in job.inputs.items() for word in ("--ro-bind", str(folder), place)]
        box += ["--bind", str(job.out), "/out"] if job.out else []
        box += _NETWORK if job.network else ["--unshare-net"]
        box += ["/bin/bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{job.script}"]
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
        """Yield the running sandbox, and its report's descriptor. The job inherits the `shared` ones."""
        self.check()
        with ExitStack() as stack:
            enter, operations = self._prepare(job, extra, devices, stack)
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            try:
                argv = [*enter, str(writer), *operations]
                child = subprocess.Popen(
                    argv, env={}, pass_fds=[writer, *shared], start_new_session=True, **streams
                )
            finally:
                os.close(writer)
            stack.enter_context(child)
            stack.callback(child.kill)
            yield child, reader

    def _prepare(self, job: Job, extra: Sequence[str], devices: Sequence[str], stack: ExitStack) -> Command:
        """Make the job's folders, which last as long as `stack`, and return its command."""
        libexec, places = self._libexec(), dict[Path, str]()

        def locate(folder: Path) -> str:
            # Short names, since overlayfs takes commas and colons in a path for separators.
            return places.setdefault(folder, f"/m/{len(places)}")

        operations = [*entry.operations(job, libexec, self.arch, locate), *extra, *entry.command(job)]
        outside = [_bubblewrap(), *NAMESPACES, "--as-pid-1", "--unshare-uts", "--hostname", "lab"]
        outside += [] if job.network else ["--unshare-net"]
        outside += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/stage"]
        outside += ["--ro-bind", "/sys/devices/system/cpu", "/sys/devices/system/cpu"]
        outside += [*_NETWORK, *(word for device in devices for word in ("--dev-bind", device, device))]
        read_only = {layer for mount in job.mounts if len(mount.layers) == 1 for layer in mount.layers}
        for folder, place in places.items():
            outside += ["--ro-bind" if folder in read_only else "--bind", str(folder), place]
        stack.enter_context(entry.work_folders(job))
        return [*outside, f"{locate(libexec)}/enter"], operations
