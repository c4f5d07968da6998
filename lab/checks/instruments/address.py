"""`address`: AddressSanitizer."""

from typing import ClassVar

from lab.checks.instruments.sanitizer import Sanitizer


class Address(Sanitizer):
    """Finds accesses outside heap, stack and global objects, and use after free."""

    name = "address"
    compiler_flags = "-fsanitize=address -fsanitize-recover=address -fno-omit-frame-pointer -g1"
    variable = "ASAN_OPTIONS"
    options = "allocator_may_return_null=1"
    symbol = b"__asan_init"
    # The build's own generators and tests run too, and must not stop it.
    build_env: ClassVar = {"ASAN_OPTIONS": "detect_leaks=0:halt_on_error=0:verify_asan_link_order=0"}
