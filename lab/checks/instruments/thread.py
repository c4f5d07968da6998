"""`thread`: ThreadSanitizer."""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from shlex import quote
from typing import ClassVar

from lab.checks.instruments.sanitizer import COMMON_FLAGS, LEAVE_SIGNALS, Sanitizer
from lab.checks.instruments.sanitizer_reports import site_of
from lab.checks.kind import Cell
from lab.checks.observer import Setup
from lab.logs.excerpt_headlines import Frame, own_frame, without_system_callers
from lab.results.faults import Fault
from lab.results.instrumented import Findings
from lab.targets.choose import Cpu

# With this much address space, QEMU puts stacks and libraries where the sanitizer's 39-bit layout has them.
_ADDRESS_SPACE = ("-R", hex(1 << 40))
_QUIET = "report_thread_leaks=0:report_signal_unsafe=0:detect_deadlocks=0:die_after_fork=0"
_ACCESS = re.compile(r"(?im)^  (?:previous )?(?:atomic )?(?:read|write) of size .*\n((?: {4}.*\n?)*)")
_MODULE = re.compile(r"\((/[^()]*)\+0x[0-9a-f]+\)")
_FOLLOWED = re.compile(
    r"(lib)?python3\.\d+(\.so.*)?|(lib(c|m|pthread|tsan|gcc_s|stdc\+\+|c\+\+(abi)?|gfortran)\.so|ld-).*"
)
"""What these order, they order by calls that the sanitizer sees, as Python does by its global lock."""
_FREES_EXCEPTION = re.compile(
    r"(?:exception_ptr::|_error::~|__cxa_end_catch).*/lib(?:stdc|c)\+\+(?:abi)?\.so"
)
"""But the C++ library counts an exception's owners by atomic instructions of its own."""
_HIDES = (
    "A race hides any other in the same eight bytes from `thread`, so run it again once this one is mended."
)
_ON_ARM = (
    "Nothing orders these two accesses. x86 keeps most loads and stores in order anyway, "
    "but on Arm a thread can see them in another order, and so read stale data."
)


class Thread(Sanitizer):
    """Finds accesses by two threads that no lock, acquire or release puts in order."""

    name = "thread"
    compiler_flags = f"-fsanitize=thread {COMMON_FLAGS}"
    slowdown = 10
    blames_crashes = False  # It crashes by itself on what it lacks, such as `thrd_create`.
    variable = "TSAN_OPTIONS"
    options = f"{_QUIET}:allocator_may_return_null=1:stack_trace_format='    #%n %f %S (%m+%o)'"
    quiet_exit = "exitcode=0:abort_on_error=1"  # Its own fatal errors would exit with that 0 too.
    library = "libtsan.so"
    symbol = b"__tsan_init"
    build_env: ClassVar = {
        variable: f"{_QUIET}:report_bugs=0:{LEAVE_SIGNALS}",
        "QEMU_RESERVED_VA": _ADDRESS_SPACE[1],
    }

    def obstacle(self, cpu: Cpu) -> str | None:
        is_possible = not cpu.emulated or cpu.target.arch == "aarch64"
        return None if is_possible else f"ThreadSanitizer can't run on emulated {cpu.target.arch}"

    def prepare(self, cell: Cell) -> Setup:
        return replace(super().prepare(cell), qemu_options=_ADDRESS_SPACE)

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        found = super().read(cell, log, records)
        if not found.faults:
            return found
        libraries = cell.ask("find /build /prefix -name '*.so*' -type f").splitlines()
        unfollowed = cache(partial(_unfollowed, cell))
        faults, doubts, unjudged = [], [], []
        for fault in found.faults:
            modules = (*_MODULE.findall(fault.report), *libraries) if _ACCESS.search(fault.report) else ()
            if _FREES_EXCEPTION.search("".join(_ACCESS.findall(fault.report))):
                what: str | None = "the C++ library's count of an exception's owners"
            else:
                what = next(filter(None, map(unfollowed, modules)), None)
            if what:
                doubts.append(f"it can't follow {what}, which may be what orders the {fault.headline}")
                unjudged.append(f"`thread` gave no verdict on a race, since it can't follow {what}")
            else:
                faults.append(replace(fault, report=without_system_callers(fault.report)))
        found = replace(found, unjudged=tuple(unjudged))
        if faults or not doubts:
            notes = tuple(f"`thread` gives no verdict on one report: {doubt}." for doubt in doubts[:1])
            return replace(found, faults=tuple(faults), notes=(*notes, _HIDES))
        return replace(found, faults=(), idle=doubts[0])

    def fault_of(self, report: list[str]) -> Fault | None:
        text, fault = "\n".join(report).partition("\n=====")[0], super().fault_of(report)
        stacks = _ACCESS.findall(text)
        if not fault or not stacks:
            return fault
        # Which of the two came first is chance.
        frames = sorted(
            {own_frame(one.splitlines()) or Frame("code with no symbols") for one in stacks}, key=str
        )
        kind = report[0].partition("Sanitizer: ")[2].partition(" (")[0]
        cause = f"{kind} between {' and '.join(map(str, frames))}" if frames[1:] else f"{kind} in {frames[0]}"
        site = site_of(kind, frames, report)
        return replace(fault, headline=cause, cause=cause, report=f"{_ON_ARM}\n{text}", site=site)


def _unfollowed(cell: Cell, module: str) -> str:
    """Return a fence or an atomic instruction in the program or library `module`, if it has any."""
    if _FOLLOWED.fullmatch(name := PurePosixPath(module).name):
        return ""
    program = quote(Path(__file__).with_name("unfollowed.awk").read_text())
    what = cell.ask(f"$OBJDUMP -d --no-show-raw-insn {quote(module)} | awk {program}").strip()
    return what and f"{what} of {name}"
