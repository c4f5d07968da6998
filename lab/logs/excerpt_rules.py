"""What errors look like in the output of compilers, build tools, test runners and QEMU."""

import re
from enum import IntEnum
from functools import cached_property


class Rank(IntEnum):
    """How much a line says about why something failed. The first line of the best rank is the error."""

    EMULATOR = 0
    CERTAIN = 1
    LIKELY = 2
    VAGUE = 3
    SUMMARY = 4


class Rule:
    """How to recognise one kind of error line, and the lines that belong with it.

    The line holds one of `words`, which `|` separates. Seven bytes or more let a block be ruled out without
    a search. `pattern` matches from the line's start; its group `cause`, if any, names the fault. `lead` and
    `trail` match the lines above and below that belong to the error; None takes a few, whatever they are.
    `message` matches the lines right below that hold the message, where the error line only announces it.
    `needs` must be found in the lines below, or the line is no such error.
    `skip` matches from the line's start to the error's own line, where that has no word to be found by.
    """

    def __init__(
        self,
        rank: Rank,
        words: str,
        pattern: str,
        *,
        lead: str | None = None,
        trail: str | None = None,
        message: str | None = None,
        needs: str = "",
        skip: bytes = b"",
    ) -> None:
        self.rank, self.needs, self.skip = rank, needs, skip
        self.words = words.encode().split(b"|")
        self._pattern, self._lead, self._trail, self._message = pattern, lead, trail, message

    # Compiled on first use, which a run with no failure is spared.
    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self._pattern)

    @property
    def lead(self) -> re.Pattern[str] | None:
        return re.compile(self._lead) if self._lead else None

    @property
    def trail(self) -> re.Pattern[str] | None:
        return re.compile(self._trail) if self._trail else None

    @property
    def message(self) -> re.Pattern[str] | None:
        return re.compile(self._message) if self._message else None


_MARGIN = r"(?: *+(?:\d++|\+\+\+))? ++\|"
QUOTED_SOURCE = re.compile(rf"{_MARGIN}|[^:]*+(?::\d++){{1,2}}: (?:warning|note|remark): |\++ ")
"""Lines that may hold an error's words without being one: quoted code, warnings and `set -x`."""
PROGRESS = re.compile(
    r"\[ *\d+(?:%|[\d,]* ?/ ?[\d,]+)\] |g?make(?:\[\d+\])?: (?:Entering|Leaving) directory"
    # Bazel's --verbose_failures puts a command's environment between its target and its error.
    r"|(?:  \(cd |  exec env |    \w+=).* \\$"
)
_MAKE_ERROR = r"g?make(?:\[\d+\])?: [^\n]*Error \d+"
MAKE_STATUS = re.compile(rf"^{_MAKE_ERROR}( \(ignored\))?".encode(), re.MULTILINE)
ENDING = re.compile(
    rf"{_MAKE_ERROR}|(?:ERROR )?STOP *\d*$|Error termination\. Backtrace:"
    r"|#\d+ +0x\w+ in |at \S+:\d+$|Note: The following floating-point exceptions"
)
"""What make and Fortran's run-time library add when a program has failed."""
PASS = re.compile(
    r"(?!.*(?i:fail|\bnot\b))(?:(?P<row>.*?)\W*\b(?i:pass(?:ed)?|ok)\W*$|\W*(?i:pass(?:ed)?|ok)\b)"
)
"""A line that ends or starts with the status of a pass."""
ERROR_WORD = re.compile(r"(?i)fail|error|wrong|mismatch|expected|differ|invalid|cannot|can't|unable|\bnot\b")
_FIGURE = r".*\w (?i:error)s?(?: ?[:=])? +[-+]?\d"
SAYS_LITTLE = re.compile(
    rf"\W*\w+\W*$|{_FIGURE}|.*\b\d+ (?i:(?:tests? |checks? |cases? )?fail|error)"
    r"|.*\b(?:PASS(?:ED)?|ok|OK)\W*$|collect2: error: ld returned|.*linker command failed|FAILED: |.* -o \S"
)
"""Lines that name no fault: one word, a measured error, a count, a pass, a command or its status."""

_PLACE = r"[^:]++(?::\d++){1,2}:"
_COMMAND = r"FAILED: |ERROR: .* failed: |Use --sandbox_debug|.* -o \S"
_CHAIN = (
    r"In (?:file included from|(?:\w+ ){0,3}(?:function|constructor|destructor))| +(?:from|inlined from) "
    rf"|[^:]++: (?:In|At) |{_PLACE}   |{_MARGIN}|.*: Assembler messages:|{_COMMAND}"
)
_NOTES = (
    rf"\s|In file included from|{_PLACE} (?:note: |  )|compilation terminated|\d+ (?:errors?|warnings? and)"
)
_LINKER = r"(?:\S*[/-])?(?:ld(?:\.\w+)?|mold|collect2)"
_LINK_LINES = rf"{_LINKER}: |>>> |.*: (?:undefined reference|first defined here|in function)"
_COMPILER = r"(?:\S*[/-])?(?:gcc|g\+\+|cc|c\+\+|gfortran|f951|clang(?:\+\+)?|cc1\w*|lto1|collect2)(?:-\d+)?"
_QEMU = r"(?:\S*/)?qemu(?:-[\w-]+)?: "
_QEMU_SOURCE = r"(?:\S*/)?(?:accel/tcg|tcg|linux-user|target/(?:arm|i386|ppc|s390x|riscv))/[\w./-]+:\d+:"
_ANY = r"(?!g?make(?:\[\d+\])?: |ninja: )"

DIAGNOSTIC = Rule(
    Rank.CERTAIN,
    " error: |: Error: |: sorry, unimplemented: ",
    rf"(?!\{{standard input){_PLACE} "
    r"(?:(?:fatal |internal compiler )?error|Error|sorry, unimplemented): ",
    lead=_CHAIN,
    trail=_NOTES,
)

CMAKE = Rule(Rank.CERTAIN, "CMake Error", r"CMake Error\b", trail=r"\s|$|Call Stack", message=r"  \S")
SANITIZER = Rule(
    Rank.CERTAIN,
    "Sanitizer: ",
    r"(?:==\d+== ?)?(?:ERROR|WARNING|SUMMARY): (?P<cause>\w+Sanitizer: .*?)(?: on (?:unknown )?address.*)?$",
    trail=r"(?!Shadow bytes)" + _ANY,
)
_UNDEFINED_BEHAVIOUR = Rule(
    Rank.CERTAIN, ": runtime error: ", rf"{_PLACE} runtime error: ", trail=rf"\s|{_PLACE} note|SUMMARY"
)
SANITIZERS = (SANITIZER, _UNDEFINED_BEHAVIOUR)

RUSTC = Rule(
    Rank.CERTAIN,
    "\nerror: |\nerror[E",
    r"error(?:\[E\d+\])?: ",
    lead=r"(?!)",
    trail=r"\s|\d+ +[|+~-]|\.\.\.|note: |help: |expected ",
    message=r" +--> ",
    needs=r"\A(?:\n(?!error|warning).+){0,2}\n +--> ",
)
CARGO = Rule(
    Rank.LIKELY, "\nerror: ", r"error: ", lead=r"(?!)", trail=r"\s|$|Caused by", needs=r"\A\n\nCaused by:"
)
PANIC = Rule(
    Rank.CERTAIN,
    " panicked at ",
    r".*?thread '.*' (?:\(\d+\) )?(?P<cause>panicked at .*)",
    trail=r"(?!note: run with)",
    message=r"(?!note: |stack backtrace).",
)

GTEST = Rule(
    Rank.CERTAIN,
    ": Failure",
    r"(?:[^:]++:\d+|unknown file): Failure$",
    trail=r"(?!\[ RUN|\[-----)",
    message=r"(?!\[ |[^:]++:\d+: Failure$).",
)

QEMU = Rule(
    Rank.EMULATOR,
    "QEMU internal SIG|qemu: fatal: |unhandled CPU exception"
    "|target_mmap late|: Assertion |assertion failed"
    "|code should not be reached|unable to find CPU model"
    "|Unable to find a guest_base|Unable to reserve 0x|requires more than reserved virtual"
    "|can't apply global|Could not open '/lib|: cannot enable sve",
    rf"{_QEMU}(?:QEMU |fatal: |unhandled CPU|\S+:\d+: \w+: Assertion "
    rf"|unable to find CPU|can't apply global"
    r"|cannot enable sve|.*Unable to (?:find a guest_base|reserve)"
    r"|.*: requires more than reserved virtual address space"
    r"|Could not open '/lib(?:64)?/ld(?:-linux|64))"
    rf"|(?:Bail out! )?ERROR:{_QEMU_SOURCE}|\S+: {_QEMU_SOURCE} \w+: Assertion |\S+: QEMU internal SIG",
)
SHADOW_MEMORY = Rule(
    Rank.EMULATOR,
    "unsupported VMA range|can not mmap the shadow memory",
    r"FATAL: \w+Sanitizer(?:: unsupported VMA| can not mmap the shadow memory)",
)
LEAK_SANITIZER = Rule(
    Rank.EMULATOR, "LeakSanitizer has encountered a fatal error", r"==\d+==LeakSanitizer has encountered"
)

DIFF = Rule(
    Rank.VAGUE, "\n@@ -", r"@@ -[\d,]+ \+[\d,]+ @@", lead=r"--- |\+\+\+ ", trail=r"[-+ @\\]", message=r"[-+ ]"
)

RULES = (
    QEMU,
    SHADOW_MEMORY,
    LEAK_SANITIZER,
    DIAGNOSTIC,
    # gfortran puts the place and the source first.
    Rule(Rank.CERTAIN, " at (1)", r"(?:Fatal )?Error: ", lead=rf"\s|$|{_PLACE}$|{_COMMAND}", trail=r"\s"),
    Rule(
        Rank.CERTAIN,
        "undefined reference to|multiple definition of|undefined symbol: |duplicate symbol: |: cannot find "
        "|relocation truncated|recompile with -fPIC|file in wrong format|unable to find library",
        rf"(?:{_LINKER}: |\S+:\S*: ).*?(?P<cause>(?:undefined reference to|multiple definition of) [^;]*"
        r"|(?:undefined|duplicate) symbol: .*|cannot find (?:-l|\S+: No such).*|relocation truncated"
        r"|recompile with -fPIC|file in wrong format|unable to find library.*)",
        lead=f"{_LINK_LINES}|{_COMMAND}",
        trail=_LINK_LINES,
    ),
    CMAKE,
    Rule(
        Rank.CERTAIN,
        "configure: error: |: ERROR: |ninja: error: |.  Stop.",
        r"configure: error: |\S*meson\.build:\d+:\d+: ERROR: |ninja: error: |\S+ \*\*\* .*\.  Stop\.",
    ),
    *SANITIZERS,
    Rule(
        Rank.CERTAIN,
        "free(): |alloc(): |double free or|corrupted |_chunk(): "
        "|_consolidate(): | ***: terminated|Fatal glibc error",
        r".*?(?P<cause>\b(?:free|malloc|realloc|munmap_chunk|mremap_chunk|malloc_consolidate)\(\): "
        r"(?:invalid|double free|corrupt|unaligned|unsorted|mismatching|memory corr|too many|\w+bin).*"
        r"|double free or corruption.*|corrupted (?:size vs\.|double-linked).*|\*\*\* .* \*\*\*: terminated"
        r"|Fatal glibc error.*)",
    ),
    Rule(Rank.CERTAIN, ": Assertion ", r"(?:[^:]++: )?(?P<cause>[^:]++:\d+: .*Assertion .* failed)"),
    Rule(Rank.CERTAIN, "terminate called ", r"terminate called ", message=r" +what\(\)"),
    Rule(
        Rank.CERTAIN,
        "error while loading shared|symbol lookup error|' not found (required by",
        r"\S+: (?:error while loading shared|symbol lookup error|\S+: version )",
    ),
    Rule(Rank.CERTAIN, "Fatal Python error", r".*?(?P<cause>Fatal Python error: .*)", trail=_ANY),
    Rule(Rank.CERTAIN, "\nE   ", r"E   +\S", lead=r"(?!=+ |_+ .* _+$).|$", trail=r"E\b|$|\S+:\d+: "),
    GTEST,
    Rule(Rank.CERTAIN, " Check failed: ", r"F.*?(?P<cause>Check failed: .*)"),
    RUSTC,
    CARGO,
    PANIC,
    Rule(Rank.CERTAIN, " has overflowed its stack", r"thread '.*(?P<cause>has overflowed its stack)"),
    # Go's compiler, vet and assembler.
    Rule(
        Rank.CERTAIN,
        ".go:|.s:|go.mod:|go.work:",
        r"(?:vet: )?\S*(?:\.go:\d+:\d+|\.s:\d+|go\.(?:mod|work):\d+(?::\d+)?): (?!warning|note|Warning)",
        lead=r"# ",
        trail=r"\s|\S+:\d+:",
    ),
    Rule(
        Rank.CERTAIN,
        "\npanic: |\nfatal error: |\nSIGILL: |\nSIGSEGV: |\nSIGBUS: |\nSIGABRT: ",
        r"(?P<cause>(?:panic|fatal error|SIG[A-Z]+): (?!.*errors emitted).*?)(?: \[recovered.*)?$",
        lead=r"(?!)",
        trail=r"(?!\[lab\]|exit status)",
    ),
    Rule(
        Rank.LIKELY,
        "Error: |Exception: ",
        r" *+[\w.]+(?:Error|Exception): ",  # pip and others indent their child's output.
        lead=r"\s|Traceback \(most",
    ),
    Rule(
        Rank.LIKELY,
        "Traceback (most recent call last)",
        r" *+(?![\w.]+(?:Error|Exception): )[\w.]+(?:: |$)",
        lead=r"\s|Traceback \(most",
        skip=rb"( *)Traceback.*\n(?:\1 .*\n)++",
    ),
    Rule(
        Rank.LIKELY,
        "\nnot ok |:FAILED |\nFAIL: |:FAIL: |Bail out!|\n[FAIL",
        r"\[FAIL(?:ED)?\] |not ok (?!.*(?i:# *todo))|\d+:(?P<cause>FAILED .*)"
        r"|(?:\S+:\d+:\w+:)?FAIL: |Bail out!",
    ),
    Rule(
        Rank.LIKELY,
        "\ngo: |\nfound packages |\npattern |\npackage |: import cycle",
        r"go: (?!downloading|finding|found|added|upgraded|warning|creating|to add)|found packages "
        r"|(?:pattern|package) \S+: |.*: import cycle not allowed",
    ),
    Rule(Rank.LIKELY, ": Error: ", r"\{standard input\}:\d+: Error: ", lead=_CHAIN),
    Rule(
        Rank.LIKELY,
        ": error: |fatal error: ",
        rf"(?!.*(?:ld returned|linker command failed))(?:{_COMPILER}|{_LINKER}"
        rf"|<command.line>): (?P<cause>.*)",
    ),
    Rule(
        Rank.VAGUE,
        "error: |Error: |ERROR: |fatal: |FATAL: |\nERROR |\nFAILED |command not found|: not found"
        "|No such file or directory|Permission denied|Exec format error|unbound variable|syntax error",
        r"(?!collect2: |.*linker command failed|--|checking |.*(?i:warning)|.*[\"=]error: |FAILED: )"
        rf"(?!{_FIGURE})",
    ),
    DIFF,
    # ninja puts a command's output below its line, and make above.
    Rule(Rank.SUMMARY, "\nFAILED: ", r"FAILED: ", trail=_ANY, message=r"(?!ninja: |FAILED: |\[\d+/\d+\] )."),
    Rule(Rank.SUMMARY, ": *** [", r"g?make(?:\[\d+\])?: \*\*\* \["),
)
