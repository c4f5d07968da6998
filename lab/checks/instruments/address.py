"""`address`: AddressSanitizer."""

from lab.checks.instruments.sanitizer import Sanitizer


class Address(Sanitizer):
    """Finds accesses outside heap, stack and global objects, and use after free."""

    name = "address"
    compiler_flags = "-fsanitize=address -fno-omit-frame-pointer -g1"
    variable = "ASAN_OPTIONS"
    options = "allocator_may_return_null=1"
