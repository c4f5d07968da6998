"""What the sanitizers need under QEMU, and what they can't do there."""

import mmap
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

_MARKS = {"address": (b"__asan_init",), "leak": (b"liblsan.so", b"__lsan_init"), "thread": (b"__tsan_init",)}


def used_by(programs: Iterable[Path]) -> tuple[str, ...]:
    """Return the sanitizers that any of the programs or libraries was built with."""
    found = set()
    for path in programs:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            # The names of imported symbols are near the start.
            found |= {
                name for name, marks in _MARKS.items() if any(data.find(m, 0, 1 << 25) >= 0 for m in marks)
            }
    return tuple(sorted(found))


def under_emulation(env: Mapping[str, str], arch: str, used: Collection[str] = ()) -> dict[str, str]:
    """Return `env` for a job whose programs for `arch` run under QEMU."""
    # LeakSanitizer stops the threads with ptrace, which QEMU lacks. This variable wins over ASAN_OPTIONS.
    added = {"LSAN_OPTIONS": ":".join(filter(None, [env.get("LSAN_OPTIONS"), "detect_leaks=0"]))}
    if "thread" in used and arch == "aarch64":
        # ThreadSanitizer knows Arm's address spaces of 39, 42 and 48 bits, and not the 47 of an x86_64 host.
        added["QEMU_RESERVED_VA"] = "1024G"
    return {**env, **added}


def notes(used: Collection[str]) -> tuple[str, ...]:
    """Return what a reader must know of a check that passed under QEMU with these sanitizers."""
    leaks = {"address", "leak"} & set(used)
    return ("Leaks were not looked for, since LeakSanitizer can't run under QEMU.",) if leaks else ()
