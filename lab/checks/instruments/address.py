"""`address`: AddressSanitizer."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from lab.checks.instruments.instrument import Setup
from lab.checks.instruments.sanitizer import COMMON_FLAGS, TO_FILES, Sanitizer
from lab.checks.kind import Cell
from lab.results.instrumented import Findings
from lab.results.symptoms import output_lines

_PRELOADED = "preloaded"
"""The pass for a program such as Python, which lacks the sanitizer and loads a library that has it."""
_NOT_FIRST = "ASan runtime does not come first"


class Address(Sanitizer):
    """Finds accesses outside heap, stack and global objects, use after free, and leaks."""

    name = "address"
    compiler_flags = f"-fsanitize=address -fsanitize-recover=address -fno-omit-frame-pointer {COMMON_FLAGS}"
    variable = "ASAN_OPTIONS"
    options = "allocator_may_return_null=1"
    symbol = b"__asan_init"
    # The build's own generators and tests run too, and must not stop it.
    build_env: ClassVar = {
        variable: f"{options}:detect_leaks=0:halt_on_error=0:verify_asan_link_order=0:{TO_FILES}"
    }

    def prepare(self, cell: Cell, which: str) -> Setup:
        setup = super().prepare(cell, which)
        if _PRELOADED not in which:
            return setup
        # By soname, so that the build machine's shell finds its own. It needs libstdc++ to pass on a throw.
        soname = cell.ask("$OBJDUMP -p $($CC -print-file-name=libasan.so) | sed -n 's/ *SONAME *//p'").strip()
        env = {"LD_PRELOAD": f"{soname} libstdc++.so.6", "LSAN_OPTIONS": "detect_leaks=0"}
        return replace(setup, env={**setup.env, **env})

    def read(self, cell: Cell, which: str, log: Path, records: Path) -> Findings:
        if not which and any(_NOT_FIRST in line for line in output_lines(log)):
            return Findings(is_void=True, next_pass=_PRELOADED)
        notes = []
        if "sve" in cell.target.features:
            notes.append("`address` does not see SVE's loads and stores; `guard-pages` does.")
        if cell.emulated or _PRELOADED in which:
            where = "under QEMU" if cell.emulated else "in a program that was built without it"
            notes.append(f"`address` can't look for leaks {where}.")
        return replace(super().read(cell, which, log, records), notes=tuple(notes))
