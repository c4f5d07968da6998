"""Run a crashed command once more, to learn where it died."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.machinecode import isa
from lab.checks.observer import FailedCommand, Observer
from lab.errors import LabError
from lab.execute import core_file
from lab.execute.context import RunContext
from lab.execute.script_files import script
from lab.execute.view import keep_plain
from lab.images.image import ImageRequest
from lab.logs.excerpt_signals import signal_mentioned
from lab.runtimes.job import Job, Mount, Runtime
from lab.system.text import printable
from lab.targets.model import Target

CRASHES = {"SIGSEGV": 11, "SIGILL": 4, "SIGBUS": 7, "SIGFPE": 8, "SIGABRT": 6, "SIGTRAP": 5}
GDB = "gdb-multiarch -q -nx -iex 'set debuginfod enabled off' -iex 'set auto-load off'"

_FRAME = re.compile(r"#\d+ +(?:0x[0-9a-f]+ in )?(.+?) \(")
_IN_THE_SYSTEM = re.compile(r" from (/usr)?/lib| at (\.\.?/|/usr/)")
_KEPT_OUTPUT = 1 << 16


@dataclass(frozen=True)
class Crash:
    """Where a program died, as the debugger saw it."""

    backtrace: str
    program: str | None
    function: str | None
    """The innermost one that is the software's own."""
    place: str | None
    code: bytes
    signal: str | None = None
    features: tuple[str, ...] = ()
    """Those of the CPU, which may be more than its target lists."""

    def illegal_instruction(self, target: Target) -> str:
        """Return the end of the reason `killed by SIGILL`: the place, instruction and feature."""
        where = f" in {self.place}" if self.place else ""
        if not (instruction := isa.decode(target.arch, self.code)):
            return where
        lacking = [name for name in instruction.features if name not in self.features]
        needs = f" needs {lacking[0]}, which this CPU lacks" if lacking else ""
        return f"{where}: `{instruction.text}`{needs}"


class Backtraces(Observer[Crash | None]):
    """Runs the first command that crashes again, for a backtrace. That also confirms a suspected crash."""

    def __init__(self, context: RunContext, request: ImageRequest) -> None:
        self._context, self._request = context, request
        self._lock, self._has_seen_signal = threading.Lock(), False
        self._crash: Crash | None = None

    def on_failure(self, cell: Cell, command: FailedCommand) -> None:
        signal = command.signal or suspected_signal(command.exit.status, command.error)
        with self._lock:
            if command.exit.stopped or self._has_seen_signal or self._crash:
                return
            self._has_seen_signal = bool(command.signal)
        if signal not in CRASHES:
            return
        cell.progress("getting a backtrace")
        # A missing backtrace must not turn the software's failure into the lab's.
        with suppress(LabError), command.afresh() as job, self._context.cache.scratch() as scratch:
            job = replace(job, timeout=3 * command.exit.seconds + 120)
            with_gdb = partial(root_with_gdb, self._context, self._request)
            if crash := _diagnose(job, command.runtime, scratch, with_gdb):
                self._crash = replace(crash, signal=signal, features=cell.target.features)

    def read(self, cell: Cell, log: Path, records: Path) -> Crash | None:
        return self._crash


def root_with_gdb(context: RunContext, request: ImageRequest) -> Mount:
    image = context.image(request)
    is_usable = not image.platform.has_foreign_root and image.has("/usr/bin/gdb-multiarch")
    return Mount("/", (image if is_usable else context.images.tools(image.arch)).layers)


def suspected_signal(status: int, error: str) -> str | None:
    """The signal that may have killed a program under a wrapper, from the wrapper's status and its error."""
    # A shell passes on 128 + N, and Python's `sys.exit(returncode)` 256 - N.
    by_status = (name for name, number in CRASHES.items() if status in (128 + number, 256 - number))
    signal = next(by_status, None) or signal_mentioned(error)
    return signal if signal in CRASHES else None


def _diagnose(job: Job, runtime: Runtime, scratch: Path, with_gdb: Callable[[], Mount]) -> Crash | None:
    """Run `job`, which must have its own mounts, to its crash. `with_gdb` gives an image with GDB."""
    output = bytearray()

    def listen(chunk: bytes) -> None:
        output.extend(chunk)
        del output[:-_KEPT_OUTPUT]

    job = replace(
        job,
        env={**job.env, "LAB_CRASHING": job.script},
        files={**job.files, "/lab/crash.gdb": script("crash.gdb")},
        mounts=(*job.mounts, Mount("/lab/crash", changes=scratch)),
        sample_memory=False,
    )
    if job.emulation is None:
        runtime.run(
            replace(job, script=f'/lab/libexec/catch "$LAB_CRASHING" {GDB} -batch -x /lab/crash.gdb -p'),
            listen,
        )
        return _read(output.decode(errors="replace"), None)
    if not runtime.run(replace(job, script=script("keep-core.sh")), lambda _: None).ok:
        if with_gdb() != job.root:
            return None
        # A wrapper may remove the folder with the core, and QEMU writes none for RISC-V.
        files = {**job.files, "/lab/debug": "/", "/lab/continue.gdb": script("continue.gdb")}
        runtime.run(replace(job, script=script("attach.sh"), files=files), listen)
        return _read(output.decode(errors="replace"), None)
    keep_plain(scratch)
    if not (scratch / "core").is_file():
        return None
    core_file.mend(scratch / "core")
    program = (
        (scratch / "program").read_text(errors="replace").strip() if (scratch / "program").is_file() else ""
    )
    # The debugger itself is not emulated, and must not load the target's libraries.
    look = f'{GDB} -batch -x /lab/crash.gdb "$LAB_CRASHING" /lab/crash/core'
    env = {"PATH": "/usr/bin:/bin", "HOME": "/tmp", "LAB_CRASHING": program}
    runtime.run(replace(job, script=look, root=with_gdb(), env=env, emulation=None, timeout=300), listen)
    return _read(output.decode(errors="replace"), program)


def _read(output: str, program: str | None) -> Crash | None:
    pieces = re.split(
        r"^\[lab\] (\w+)\n", printable(output[output.rfind("[lab] program\n") :]), flags=re.MULTILINE
    )
    parts = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    # GDB marks a signed return address, which would make one crash look like two.
    lines = parts.get("backtrace", "").replace(" [PAC] ", " ").splitlines()
    frames = [line for line in lines if line.startswith("#")]
    if not frames:
        return None
    names = (match[1] for line in frames if not _IN_THE_SYSTEM.search(line) and (match := _FRAME.match(line)))
    listed = re.search(r"^\* .* (/.*?) *$", parts.get("program", ""), re.MULTILINE)
    program = program or (listed[1] if listed else None)
    symbol = re.match(r"(.+?)(?: \+ (\d+))? in section \S+(?: of (.*))?", parts.get("place", ""))
    place = None
    if symbol:
        line = re.search(r" at (\S+:\d+)$", frames[0])
        file = line[1] if line else symbol[3] or program or ""
        place = f"{symbol[1]}+{int(symbol[2] or 0):#x} ({Path(file).name})"
    return Crash(
        backtrace="\n".join(frames),
        program=program,
        function=next((name for name in names if name != "??"), None),
        place=place,
        code=bytes(int(byte, 16) for byte in re.findall(r"\t0x([0-9a-f]{2})\b", parts.get("code", ""))),
    )
