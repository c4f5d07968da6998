"""`undefined`: UndefinedBehaviorSanitizer."""

from lab.checks.instruments.sanitizer import Sanitizer


class Undefined(Sanitizer):
    """Finds signed overflow, bad shifts, misaligned accesses and other undefined behaviour."""

    name = "undefined"
    # The check of virtual pointers needs type information for every class, and fails links that lack it.
    compiler_flags = "-fsanitize=undefined -fno-sanitize=vptr -g1"
    variable = "UBSAN_OPTIONS"
    options = "halt_on_error=1:print_stacktrace=1"
    symbol = b"ubsan"
