"""What the sanitizers need under QEMU, and what they can't do there."""

import mmap
from collections.abc import Iterable, Mapping
from pathlib import Path

NO_LEAK_CHECK = "Leaks were not looked for, since LeakSanitizer can't run under QEMU."


def checks_leaks(programs: Iterable[Path]) -> bool:
    """Return whether any of the programs or libraries was built with AddressSanitizer or LeakSanitizer."""
    for path in programs:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            # The names of imported symbols are near the start.
            if any(
                data.find(mark, 0, 1 << 24) >= 0 for mark in (b"__asan_init", b"liblsan.so", b"__lsan_init")
            ):
                return True
    return False


def under_emulation(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` for a job whose programs run under QEMU."""
    # LeakSanitizer stops the threads with ptrace, which QEMU lacks. This variable wins over ASAN_OPTIONS.
    return {**env, "LSAN_OPTIONS": ":".join(filter(None, [env.get("LSAN_OPTIONS"), "detect_leaks=0"]))}
