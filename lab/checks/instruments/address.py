"""`address`: AddressSanitizer."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from lab.checks.instruments.sanitizer import COMMON_FLAGS, LEAVE_SIGNALS, PRELOADED, TO_FILES, Sanitizer
from lab.checks.kind import Cell
from lab.results.instrumented import Findings


class Address(Sanitizer):
    """Finds accesses outside heap, stack and global objects, use after free, and leaks."""

    name = "address"
    compiler_flags = f"-fsanitize=address -fsanitize-recover=address -fno-omit-frame-pointer {COMMON_FLAGS}"
    variable = "ASAN_OPTIONS"
    options = "allocator_may_return_null=1"
    repeats = "suppress_equal_pcs=0"
    library = "libasan.so"
    symbol = b"__asan_init"
    # The build's own generators and tests run too, and must not stop it.
    build_env: ClassVar = {
        variable: f"{options}:detect_leaks=0:halt_on_error=0:verify_asan_link_order=0:"
        f"{LEAVE_SIGNALS}:{TO_FILES}"
    }

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        notes = []
        if "sve" in cell.target.features:
            notes.append("`address` does not see SVE's loads and stores; `guard-pages` does.")
        if cell.emulated or PRELOADED in self.which:
            where = "under QEMU" if cell.emulated else "in a program that was built without it"
            notes.append(f"`address` can't look for leaks {where}.")
        return replace(super().read(cell, log, records), notes=tuple(notes))
