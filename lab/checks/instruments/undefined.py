"""`undefined`: UndefinedBehaviorSanitizer."""

from typing import ClassVar

from lab.checks.instruments.sanitizer import COMMON_FLAGS, TO_FILES, Sanitizer


class Undefined(Sanitizer):
    """Finds signed overflow, bad shifts, misaligned accesses and other undefined behaviour."""

    name = "undefined"
    # The check of virtual pointers needs type information for every class, and fails links that lack it.
    compiler_flags = f"-fsanitize=undefined -fno-sanitize=vptr {COMMON_FLAGS}"
    variable = "UBSAN_OPTIONS"
    # Clang's summary would take the place of the line that says what went wrong.
    options = "halt_on_error=1:print_stacktrace=1:print_summary=0"
    library = "libubsan.so"
    symbol = b"ubsan"
    build_env: ClassVar = {variable: f"print_stacktrace=1:print_summary=0:{TO_FILES}"}
