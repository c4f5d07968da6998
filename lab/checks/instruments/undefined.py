"""`undefined`: UndefinedBehaviorSanitizer."""

from typing import ClassVar

from lab.checks.instruments.sanitizer import COMMON_FLAGS, LEAVE_SIGNALS, TO_FILES, Sanitizer


class Undefined(Sanitizer):
    """Finds signed overflow, bad shifts, misaligned accesses and other undefined behaviour."""

    name = "undefined"
    # GCC leaves out casts of floats, which x86 and Arm do differently.
    # The check of virtual pointers needs type information for every class, and fails links that lack it.
    compiler_flags = f"-fsanitize=undefined,float-cast-overflow -fno-sanitize=vptr {COMMON_FLAGS}"
    variable = "UBSAN_OPTIONS"
    # Clang's summary would take the place of the line that says what went wrong.
    options = "print_stacktrace=1:print_summary=0"
    library = "libubsan.so"
    symbol = b"ubsan"
    build_env: ClassVar = {variable: f"print_stacktrace=1:print_summary=0:{LEAVE_SIGNALS}:{TO_FILES}"}
