"""What aarch64 instructions do to the stack.

The common ones are recognised by their bits, for speed; the few that size a large frame, by their text.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lab.checks.machinecode.arm_features import disassemble, words
from lab.checks.machinecode.frames import Frame, FrameStep, Op, Value, set_from, walk

_SP = 31
_BRANCHES = frozenset(bytes.fromhex("14151617 94959697 34353637 b4b5b6b7 54 d6d7 d4"))
# addvl and addpl; add and sub of a constant; and; add and sub of a register
_ARITHMETIC = frozenset(bytes.fromhex("04 91d1 92 8bcb"))
_COMPARE = 0xEB
_PAIR_SIZE = {0xA8: 8, 0xA9: 8, 0x28: 4, 0x29: 4, 0x2C: 4, 0x2D: 4, 0x6C: 8, 0x6D: 8, 0xAC: 16, 0xAD: 16}
_SINGLE = frozenset(bytes.fromhex("f8 b8 fc bc 3c"))
_RELEVANT = _BRANCHES | _ARITHMETIC | _PAIR_SIZE.keys() | _SINGLE | {_COMPARE}
_READS_FIRST_OPERAND = re.compile(r"st|cm[pn]|ccm|tst|[ct]bn?z|prfm")
_ELEMENT_BYTES = {"b": 1, "h": 2, "w": 4, "d": 8}
_LOOK_BACK = 48


def frame(code: bytes, lengths: Mapping[str, int]) -> Frame:
    """Return the frame of a function, on a CPU with these vector `lengths`. One that it lacks is 128 bits."""
    registers = _Registers(words(code), lengths.get("SVE", 128) // 8, lengths.get("SME", 128) // 8)
    steps: list[FrameStep] = []
    records, frame_pointers = set(), set()
    for index, word in enumerate(registers.words):
        top = word >> 24
        if top not in _RELEVANT:
            continue
        if top in _BRANCHES:
            steps.append(_branch(4 * index, word))
        elif top in _ARITHMETIC:
            if word & 31 == _SP and (step := registers.step(index)):
                steps.append(step)
            elif word & 0xFFC003FF == 0x910003FD:  # add x29, sp, #n
                frame_pointers.add(word >> 10 & 0xFFF)
        elif word >> 5 & 31 != _SP:
            continue
        elif top in _PAIR_SIZE:
            distance, writes_back = _signed(word >> 15, 7) * _PAIR_SIZE[top], word >> 23 & 1
            if writes_back:
                steps.append(FrameStep(4 * index, Op.GROW, -distance))
            if word & 0xFF407C1F == 0xA900781D:  # stp x29, x30
                records.add(0 if writes_back else distance)
        elif top in _SINGLE and word & 0x00200400 == 0x400:
            steps.append(FrameStep(4 * index, Op.GROW, -_signed(word >> 12, 9)))
        elif word & 0xFFE0FFFF == 0xEB2063FF:  # cmp sp, xN
            steps.append(set_from(4 * index, registers.value(f"x{word >> 16 & 31}", index), Op.PROBE))
    return walk(steps, size=len(code), entry_depth=0, has_frame_pointer=bool(records & frame_pointers))


def _branch(offset: int, word: int) -> FrameStep:
    top = word >> 24
    if top & 0xFC == 0x94:
        return FrameStep(offset, Op.CALL)
    if top & 0xFC == 0x14:
        return FrameStep(offset, Op.JUMP, 0, offset + 4 * _signed(word, 26))
    if top == 0xD4:  # svc goes on; brk does not
        return FrameStep(offset, Op.STOP if word >> 21 & 7 else Op.BRANCH)
    if top in (0xD6, 0xD7):
        return FrameStep(offset, {0: Op.INDIRECT, 1: Op.CALL}.get(word >> 21 & 7, Op.STOP))
    return FrameStep(offset, Op.BRANCH, 0, offset + 4 * _signed(word >> 5, 14 if top & 0x7E == 0x36 else 19))


@dataclass(frozen=True)
class _Registers:
    """Works out what a register holds from the instructions just before."""

    words: Sequence[int]
    vector_bytes: int
    streaming_bytes: int

    def step(self, index: int) -> FrameStep | None:
        """Return the effect on the stack of the instruction at `index`, which writes register 31."""
        word = self.words[index]
        if word & 0xBF8003E0 == 0x910003E0:  # add or sub sp, sp, #n
            amount = (word >> 10 & 0xFFF) << (12 if word >> 22 & 1 else 0)
            return FrameStep(4 * index, Op.GROW, amount if word >> 30 & 1 else -amount)
        mnemonic, operands = self._parse(index)
        if operands[:1] != ["sp"] or "x29" in operands:
            return None
        value = self._result(index, mnemonic, operands, max(index - _LOOK_BACK, 0))
        if mnemonic == "add" and value is None:
            return None
        return set_from(4 * index, value)

    def value(self, operand: str, index: int, earliest: int | None = None) -> Value | None:
        earliest = max(index - _LOOK_BACK, 0) if earliest is None else earliest
        if operand == "sp":
            return Value(0, 4 * index)
        if operand in ("xzr", "wzr") or operand.startswith("#"):
            return Value(_signed(int(operand[1:], 0), 64) if operand[0] == "#" else 0)
        while (index := index - 1) >= earliest:
            word = self.words[index]
            if word >> 26 == 5 and -8 <= _signed(word, 26) < 0:
                index += _signed(word, 26)  # a probe loop, which counts the frame's size down
            elif word >> 26 == 0x25:
                return None
            elif str(word & 31) == operand[1:]:
                mnemonic, operands = self._parse(index)
                writes = operands[:1] in ([f"x{word & 31}"], [f"w{word & 31}"])
                if writes and not _READS_FIRST_OPERAND.match(mnemonic):
                    return self._result(index, mnemonic, operands, earliest)
        return None

    def _parse(self, index: int) -> tuple[str, list[str]]:
        mnemonic, _, operands = (disassemble(self.words[index]) or "").partition(" ")
        return mnemonic, operands.split(", ")

    def _result(self, index: int, mnemonic: str, operands: list[str], earliest: int) -> Value | None:
        """Return the value that the instruction at `index` writes, if it is known."""
        scale = 1
        if modifier := re.fullmatch(r"(lsl|mul|[su]xtx)(?: #(\w+))?", operands[-1]):
            number, operands = int(modifier[2] or "0", 0), operands[:-1]
            scale = number if modifier[1] == "mul" else 1 << number
        if counted := re.fullmatch(r"(cnt|inc|dec)([bhwd])", mnemonic):
            count = scale * self.vector_bytes // _ELEMENT_BYTES[counted[2]]
            if counted[1] == "cnt":
                return Value(count)
            return _plus(self.value(operands[0], index, earliest), count if counted[1] == "inc" else -count)
        if not all(re.fullmatch(r"[xw](\d+|zr)|sp|#-?(0x[0-9a-f]+|\d+)", operand) for operand in operands):
            return None
        sources = operands if mnemonic == "movk" else operands[1:]
        first, *others = [self.value(text, index, earliest) for text in sources] or [None]
        if first is None or any(other is None or other.anchor is not None for other in others):
            return None
        numbers = [other.amount for other in others if other is not None]
        match mnemonic, numbers:
            case "mov", []:
                return first
            case "add" | "sub", [number]:
                return _plus(first, number * scale * (1 if mnemonic == "add" else -1))
            case "addvl" | "addpl", [number]:
                return _plus(first, number * self.vector_bytes // (1 if mnemonic == "addvl" else 8))
            case "addsvl" | "addspl", [number]:
                return _plus(first, number * self.streaming_bytes // (1 if mnemonic == "addsvl" else 8))
            case "and", [mask] if first.anchor is not None:
                # The stack is aligned to 16 already, so aligning it to 64 takes at most 48 bytes.
                return _plus(first, min(mask + 16, 0))
        if first.anchor is not None:
            return None
        match mnemonic, numbers:
            case "movk", [number]:
                return Value(first.amount & ~(0xFFFF * scale) | number * scale)
            case "rdvl", []:
                return Value(first.amount * self.vector_bytes)
            case "rdsvl", []:
                return Value(first.amount * self.streaming_bytes)
            case "neg", []:
                return Value(-first.amount * scale)
            case "lsl", [number] if 0 <= number < 64:
                return Value(first.amount << number)
            case "lsr" | "asr", [number] if 0 <= number < 64:
                return Value(first.amount >> number)
            case "mul", [number]:
                return Value(first.amount * number)
            case "madd" | "msub", [number, addend]:
                return Value(addend + first.amount * number * (1 if mnemonic == "madd" else -1))
        return None


def _plus(value: Value | None, amount: int) -> Value | None:
    return None if value is None else Value(value.amount + amount, value.anchor)


def _signed(number: int, bits: int) -> int:
    """The low `bits` of `number`, as two's complement."""
    number &= (1 << bits) - 1
    return number - (1 << bits) if number >> (bits - 1) else number
