"""Run a job through an agent. Every path in such a job is a path where the agent is."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import Interrupted, LabError
from lab.results.exit import Exit, Stopped
from lab.runtimes import entry
from lab.runtimes.agent import Agent, words
from lab.runtimes.job import Job, Mount, Sink
from lab.runtimes.streams import Keyboard, overrun

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
_TIME_TO_DIE = 60.0


def with_layers(job: Job, place: Callable[[Path], str]) -> Job:
    def moved(mount: Mount) -> Mount:
        return replace(mount, layers=tuple(Path(place(layer)) for layer in mount.layers))

    return replace(job, root=moved(job.root), mounts=tuple(map(moved, job.mounts)))


def _base_operations(job: Job) -> Iterator[str]:
    """Yield the operations that set up what bubblewrap does in the sandbox: /stage, /proc and /dev."""
    yield from ("mount", "tmpfs", "/stage", "mode=755", "mount", "proc", "/proc", "", "hostname", "lab")
    for name in _DEVICES:
        yield from ("file", f"/stage/dev/{name}", "", "bind", f"/dev/{name}", f"/stage/dev/{name}")
    for name, target in _LINKS.items():
        yield from ("link", target, f"/stage/dev/{name}")
    yield from ("dir", "/stage/dev/shm", "dir", "/stage/dev/pts")
    yield from ("mount", "devpts", "/stage/dev/pts", "newinstance,ptmxmode=0666")
    yield from ("bind", "/stage/dev", "/dev")
    if not job.network:
        yield "loopback"
    for work in filter(None, map(entry.work_folder, (job.root, *job.mounts))):
        yield from ("dir", str(work))


@dataclass(frozen=True)
class Launch:
    """A job that is ready to start through an agent."""

    agent: Agent
    job: Job
    libexec: str
    arch: str
    """The architecture of the kernel that the agent runs on."""
    stop: threading.Event
    extra: Sequence[str] = ()
    """More operations for `enter`."""

    def run(self, output: Sink, stdout: Sink | None) -> Exit:
        report, began = bytearray(), time.monotonic()
        sinks: dict[str, list[Sink]] = {"1": [output, *filter(None, [stdout])], "2": [output]}
        sinks["3"] = [report.extend]
        self._start("s" if stdout else "")
        printed, stopped, killed = 0, None, 0.0
        while (frame := self.agent.poll(0.1)) is None or frame[0] != "K":
            if frame:
                printed += len(frame[1])
                for sink in sinks[frame[0]]:
                    sink(frame[1])
            if self.stop.is_set():
                raise Interrupted
            if not stopped and (stopped := overrun(self.job, printed, time.monotonic() - began)):
                killed = time.monotonic()
                self.agent.send("x")
            if stopped and time.monotonic() > killed + _TIME_TO_DIE:
                raise LabError("the job's container or VM has stopped answering")
        return self._exit(report, stopped, time.monotonic() - began)

    def interact(self) -> int:
        report = bytearray()
        with Keyboard() as keyboard:
            self._start("t" if keyboard.is_terminal else "is", ("terminal",) * keyboard.is_terminal)
            while (frame := self.agent.poll(0.01)) is None or frame[0] != "K":
                if frame and frame[0] == "3":
                    report += frame[1]
                elif frame:
                    keyboard.show(int(frame[0]), frame[1])
                if size := keyboard.new_size():
                    self.agent.send("w", size)
                if (typed := keyboard.typed()) is not None:
                    self.agent.send("0", typed)
                if self.stop.is_set():
                    raise Interrupted
        return self._exit(report, None, 0).status

    def _start(self, options: str, extra: Sequence[str] = ()) -> None:
        places: dict[Path, str] = {}

        def locate(folder: Path) -> str:
            # Short names, since overlayfs takes commas and colons in a path for separators.
            return places.setdefault(folder, f"/stage/m/{len(places)}")

        job = self.job
        operations = list(entry.operations(job, Path(self.libexec), self.arch, locate))
        binds = [word for path, short in places.items() for word in ("dir", short, "bind", path, short)]
        command = (*_base_operations(job), *binds, *operations, *self.extra, *extra, *entry.command(job))
        self.agent.send("R", words(options + "n" * job.network, f"{self.libexec}/enter", 3, *command))

    def _exit(self, report: bytearray, stopped: Stopped | None, seconds: float) -> Exit:
        if exit := entry.read_report(report.decode(errors="replace"), self.job, stopped, seconds):
            return exit
        raise LabError("the job's first process was killed", hint=entry.DOCTOR_HINT)
