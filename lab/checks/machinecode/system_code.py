"""Recognise the code that the C library and the compiler's runtime choose by CPU, inside a user's program."""

import re
from functools import cache

_LIBRARY = re.compile(r"(libc|libm|libpthread|libgcc_s|libatomic|ld)(-[\w.-]+)?\.so(\.\d+)*")
_FUNCTION = re.compile(
    r"__(w?mem|str|stp|wc[sp]|rawmemchr|bzero)\w*_(sve|a64fx|mops|vector|zbb|zbkb|avx|evex|sse|ssse3|erms)\w*"
    r"|__(ieee754_)?(a?(sin|cos|tan)h?|sincos|atan2|exp(2|m1)?|log(2|1p)?|pow|fma|ceil|floor|trunc|rint"
    r"|nearbyint|roundeven|branred)f?_(fma[34]?|avx2?|sse41)"
    r"|_dl_\w+|__libc_(mtag|arm_za)_\w+|__lll_\w+_elision|_Unwind_\w+|uw_\w+|execute_stack_op"
    r"|_(int|mid)_(realloc|memalign)|__libc_(malloc|calloc|realloc|free)\d?|__malloc_usable_size"
    r"|__(libgcc_)?arm_(tpidr2_\w+|za_disable|sme_state|get_current_vg)"
)


@cache
def is_system_library(path: str) -> bool:
    return bool(_LIBRARY.fullmatch(path.rpartition("/")[2]))


def is_system_function(name: str) -> bool:
    """Whether static linking brought this function, which runs only where the CPU allows it."""
    return bool(_FUNCTION.fullmatch(name.partition(".")[0]))


def is_guarded(arch: str, code: bytes, offset: int) -> bool:
    """Whether the instruction at `offset` is one that compilers only emit behind a test of the CPU."""
    if arch == "x86_64":
        return code[offset : offset + 3] == b"\x0f\x01\xd0"  # xgetbv is itself part of that test
    if arch != "aarch64":
        return False
    # -moutline-atomics: `ldrb w16, [x16, flag]` and `cbz w16, fallback` come before the LSE instruction.
    load, branch = (int.from_bytes(code[at : at + 4], "little") for at in (offset - 8, offset - 4))
    return offset >= 8 and load & 0xFFC003FF == 0x39400210 and branch & 0xFF00001F == 0x34000010
