"""Read from QEMU's log the code that a process ran, and whether it is the software's or the C library's."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from lab.checks.machinecode.isa import decode
from lab.checks.machinecode.system_code import is_c_library, is_system_function

# in_asm shows each block when it is about to run for the first time. Only strace names the libraries, and
# only the trace events show where QEMU itself put the program and the loader.
LOG_ITEMS = "in_asm,strace,trace:target_mmap,trace:target_mmap_complete"

_BYTES = re.compile(r"0x([0-9a-f]+):  ((?:[0-9a-f]{2} ?)+?)(?:  |$)")
_OPEN = re.compile(r' open(?:at)?\([^"]*"([^"]*)".* = (\d+)$')
_MAP = re.compile(r"target_mmap start=\w+ len=(\w+) prot=(\w+) flags=\w+ fd=(-?\d+)")
_MAPPED = re.compile(r"target_mmap_complete retaddr=(\w+)")
_ILLEGAL = re.compile(r"--- SIGILL .*si_addr=(0x[0-9a-f]+)")
_PROT_EXEC = 4

Owner = Literal["software", "system", "either"]


@dataclass(frozen=True, slots=True)
class Block:
    """A translation block: a run of instructions that QEMU was about to execute."""

    code: bytes
    owner: Owner
    """`either` in a stripped static program, where nothing marks the C library's part."""
    location: str
    """The function or the library, where the log names one."""


@dataclass(frozen=True)
class _Mapping:
    """An executable file mapping of the guest process."""

    addresses: range
    path: str | None
    """None for what QEMU loaded before the first instruction."""


class _AddressSpace:
    """Follows the executable mappings of one process."""

    def __init__(self) -> None:
        self.mappings: list[_Mapping] = []
        self.files: dict[str, str] = {}
        self.pending: tuple[int, str | None] | None = None
        self.started = False
        self.loader = range(0)
        self.stripped_static = range(0)

    def read(self, line: str) -> None:
        if match := _MAP.search(line):
            size, protection, descriptor = match.groups()
            executable = int(protection, 16) & _PROT_EXEC and descriptor != "-1"
            self.pending = (int(size, 16), self.files.get(descriptor)) if executable else None
        elif self.pending and (match := _MAPPED.search(line)):
            start = int(match[1], 16)
            self.mappings.insert(0, _Mapping(range(start, start + self.pending[0]), self.pending[1]))
            self.pending = None
        elif match := _OPEN.search(line):
            self.files[match[2]] = match[1]

    def block(self, address: int, code: bytes, symbol: str) -> Block:
        mapping = next((mapping for mapping in self.mappings if address in mapping.addresses), None)
        if not self.started and mapping:
            # A dynamic program starts in its loader, which was mapped after it.
            if mapping is not self.mappings[-1]:
                self.loader = mapping.addresses
            elif not symbol:
                self.stripped_static = mapping.addresses
        self.started = True
        path = mapping.path or "" if mapping else ""
        owner: Owner = "either" if address in self.stripped_static else "software"
        if address in self.loader or is_c_library(path) or is_system_function(symbol):
            owner = "system"
        return Block(code, owner, symbol or path.rpartition("/")[2] or ("" if mapping else "generated code"))


def blocks(arch: str, lines: Iterable[str]) -> Iterator[Block]:
    """Each block that ran, without the instruction that raised SIGILL, if one did."""
    # A RISC-V instruction is printed as one number.
    printed = _as_printed(lines, step=-1 if arch == "riscv64" else 1)
    return _in_memory_order(printed) if arch == "aarch64" else printed


def _in_memory_order(printed: Iterable[Block]) -> Iterator[Block]:
    """Fix the byte order, guessed from the first blocks: QEMU 10.0 prints bytes only for a64fx."""
    evidence = 0
    for block in printed:
        swapped = array("I", block.code[: len(block.code) & ~3])
        swapped.byteswap()
        evidence = evidence or _plausibility(swapped.tobytes()) - _plausibility(block.code)
        if evidence:
            yield replace(block, code=swapped.tobytes()) if evidence > 0 else block


def _plausibility(code: bytes) -> int:
    ends_in_branch = bool(code) and code[-1] & 0x1C == 0x14
    return 2 * ends_in_branch + sum(
        bool(decode("aarch64", code[at : at + 4])) for at in range(0, len(code), 4)
    )


def _as_printed(lines: Iterable[str], step: int) -> Iterator[Block]:
    space = _AddressSpace()
    symbol, start, code = "", 0, bytearray()
    for line in lines:
        if line.startswith("0x"):
            if match := _BYTES.match(line):
                start = start if code else int(match[1], 16)
                code += bytes.fromhex(match[2])[::step]
        elif line.startswith("IN:"):
            if code:
                yield space.block(start, bytes(code), symbol)
            symbol, code = line[3:].strip(), bytearray()
        elif match := _ILLEGAL.search(line):
            # Some libraries learn what the CPU has by trying an instruction under a signal handler.
            if (offset := int(match[1], 16) - start) >= 0:
                del code[offset:]
        else:
            space.read(line)
    if code:
        yield space.block(start, bytes(code), symbol)
