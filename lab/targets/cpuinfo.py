"""The kernel's descriptions of a CPU: this machine's, and a target's for `/proc` and `/sys`."""

import os
import platform
from pathlib import Path

from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Observed

SVE_LENGTH = "/proc/sys/abi/sve_default_vector_length"
# Where the kernel's name for a feature is not the compilers'.
_KERNEL_NAMES = {
    "neon": "asimd",
    "crc": "crc32",
    "lse": "atomics",
    "fp16": "asimdhp",
    "fp16fml": "asimdfhm",
    "rdm": "asimdrdm",
    "dotprod": "asimddp",
    "rcpc": "lrcpc",
    "pauth": "paca",
    "sse3": "pni",
    "sse4.1": "sse4_1",
    "sse4.2": "sse4_2",
    "lzcnt": "abm",
    "pclmul": "pclmulqdq",
    "sha": "sha_ni",
}
# Flags that come with a feature, and that programs look for too.
_COMPANIONS = {
    "sse2": "fpu tsc cx8 cmov mmx fxsr sse syscall lm",
    "cx16": "lahf_lm",
    "avx": "xsave",
    # QEMU lists neither the kernel's event stream nor a hint that does nothing. archspec asks for both.
    "neon": "evtstrm",
    "bf16": "dgh",
}


def this_machine() -> Observed:
    """Return this machine's CPU from /proc, so that a dry run needs no image. The probe confirms it."""
    arch = {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine().lower(), platform.machine())
    paths = Path("/proc/cpuinfo"), Path(SVE_LENGTH)
    info, sve_length = (path.read_text(errors="replace") if path.exists() else "" for path in paths)
    return described(arch, info, sve_length, os.sysconf("SC_PAGE_SIZE"))


def described(arch: str, cpuinfo: str, sve_length: str, page_size: int) -> Observed:
    """Return the CPU that the texts of `/proc/cpuinfo` and SVE_LENGTH describe."""
    fields: dict[str, str] = {}
    for line in cpuinfo.splitlines():
        name, _, value = line.partition(":")
        fields.setdefault(name.strip().lower(), value.strip())
    flags = set(f"{fields.get('flags', '')} {fields.get('features', '')}".split())
    if "altivec" in fields.get("cpu", ""):
        flags |= {"altivec", "vsx"}
    if "v" in fields.get("isa", "").partition("_")[0][4:]:
        flags.add("rvv")
    known = ARCHITECTURES[arch].features if arch in ARCHITECTURES else ()
    midr = None
    if "cpu part" in fields:
        midr = int(fields["cpu implementer"], 16) << 24 | 0xF << 16 | int(fields["cpu part"], 16) << 4
    return Observed(
        arch=arch,
        features=tuple(name for name in known if _KERNEL_NAMES.get(name, name) in flags),
        sve_bits=8 * int(sve_length) if "sve" in flags and sve_length else None,
        page_size=page_size,
        midr=midr,
        model=fields.get("model name", ""),
    )


def cpuinfo(cpu: Observed, seen: str, count: int) -> str:
    """`/proc/cpuinfo` for `count` cores of an emulated CPU. `seen` has the flags that the probe read."""
    words = " ".join(f"{_KERNEL_NAMES.get(name, name)} {_COMPANIONS.get(name, '')}" for name in cpu.features)
    flags = " ".join(dict.fromkeys(f"{seen} {words}".split()))
    blocks = []
    for number in range(count):
        fields: dict[str, object] = {"processor": number}
        if cpu.arch == "x86_64":
            fields |= {"vendor_id": "AuthenticAMD", "model name": cpu.model, "physical id": 0}
            fields |= {"siblings": count, "core id": number, "cpu cores": count, "flags": flags}
        elif cpu.midr is not None:
            fields |= {
                "BogoMIPS": "100.00",
                "Features": flags,
                "CPU implementer": f"{cpu.midr >> 24 & 0xFF:#04x}",
                "CPU architecture": 8,
                "CPU variant": f"{cpu.midr >> 20 & 0xF:#x}",
                "CPU part": f"{cpu.midr >> 4 & 0xFFF:#05x}",
                "CPU revision": cpu.midr & 0xF,
            }
        else:
            fields |= {"cpu": cpu.model or cpu.arch, "features": flags}
        blocks.append("".join(f"{name}\t: {value}\n" for name, value in fields.items()) + "\n")
    return "".join(blocks)


def sysfs(cpu: Observed, count: int) -> dict[str, str]:
    """The files of `/sys/devices/system/cpu`, by their path in it."""
    all_cpus = f"0-{count - 1}" if count > 1 else "0"
    files = dict.fromkeys(("online", "possible", "present"), all_cpus)
    files |= {"offline": "", "kernel_max": str(count - 1)}
    for number in range(count):
        core = {
            "online": "1",
            "topology/physical_package_id": "0",
            "topology/core_id": str(number),
            "topology/core_siblings_list": all_cpus,
            "topology/core_siblings": _mask((1 << count) - 1),
            "topology/package_cpus_list": all_cpus,
            "topology/thread_siblings_list": str(number),
            "topology/thread_siblings": _mask(1 << number),
            "topology/core_cpus_list": str(number),
        }
        if cpu.midr is not None:
            core["regs/identification/midr_el1"] = f"{cpu.midr:#018x}"
        files |= {f"cpu{number}/{name}": text for name, text in core.items()}
    return {name: text + "\n" for name, text in files.items()}


def _mask(bits: int) -> str:
    """Format a CPU mask as the kernel does: 32-bit hex words with commas between."""
    words = [f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in range(0, bits.bit_length(), 32)]
    return ",".join(reversed(words))
