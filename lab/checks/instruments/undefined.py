"""`undefined`: UndefinedBehaviorSanitizer."""

from typing import ClassVar

from lab.checks.instruments.sanitizer import COMMON_FLAGS, TO_FILES, Sanitizer


class Undefined(Sanitizer):
    """Finds signed overflow, bad shifts, misaligned accesses and other undefined behaviour."""

    name = "undefined"
    # The check of virtual pointers needs type information for every class, and fails links that lack it.
    compiler_flags = f"-fsanitize=undefined -fno-sanitize=vptr {COMMON_FLAGS}"
    variable = "UBSAN_OPTIONS"
    options = "halt_on_error=1:print_stacktrace=1"
    symbol = b"ubsan"
    build_env: ClassVar = {variable: f"print_stacktrace=1:{TO_FILES}"}
