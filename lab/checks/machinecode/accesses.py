"""Say in words what memory access an instruction makes."""

import re

from lab.checks.machinecode import isa

_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
_SVE = re.compile(r"(?:ld|st)(?:nt|ff|nf)?(\d)s?([bhwdq]) \{ ?z\d+\.([bhsdq])[^\[]*\[([^\]]*)")
_NEON = re.compile(r"\bv\d+\.(\d+)([bhsd])")
_ARM_SCALAR = re.compile(r"(?:ld|st)\w*?(p|s?[bhw])? ([bhsdqwx])(?:\d+|zr),")
_X86_VECTOR = re.compile(r"v?(?:movu|mova|movdq|movnt|p?maskmov|lddqu|\w+p[sd] ).*%([xyz])mm")
_X86_WIDTHS = {"x": "16-byte SSE", "y": "32-byte AVX", "z": "64-byte AVX-512"}


def describe_access(arch: str, code: bytes, vector_bytes: int, direction: str) -> tuple[str, str]:
    """Return words such as `32-byte SVE load`, and the text of the first instruction in `code`.

    `direction` is `load`, `store`, or `access` where only the instruction can tell.
    """
    if not (instruction := isa.decode(arch, code)):
        return direction, ""
    text = instruction.text
    if arch == "aarch64":
        direction = {"ld": "load", "st": "store"}.get(text[:2], direction)
        width = _arm_width(text, vector_bytes)
    else:
        match = _X86_VECTOR.match(text)
        width = _X86_WIDTHS[match[1]] if match else ""
    return f"{width} {direction}".lstrip(), text


def _arm_width(text: str, vector_bytes: int) -> str:
    if match := _SVE.match(text):
        registers, in_memory, element, address = match.groups()
        size = int(registers) * vector_bytes * _BYTES[in_memory] // _BYTES[element]
        return "SVE indexed" if "z" in address else f"{size}-byte SVE"
    if re.search(r"\bz\d", text):
        return f"{vector_bytes}-byte SVE" if text[:4] in ("ldr ", "str ") else "SVE"
    if registers := _NEON.findall(text):
        size = sum(int(lanes) * _BYTES[element] for lanes, element in registers)
        return "NEON" if text.split()[0].endswith("r") else f"{size}-byte NEON"
    if match := _ARM_SCALAR.match(text):
        suffix, register = match.groups()
        size = _BYTES[register] * 2 if suffix == "p" else _BYTES[(suffix or register)[-1]]
        return f"{size}-byte{' NEON' * (register == 'q')}"
    return ""
