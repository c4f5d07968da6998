"""Turn a job into operations for `libexec/enter.c`, and its report into an Exit."""

import os
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from lab.errors import LabError, UsageError, unknown
from lab.results.exit import Exit, Stopped, Stray
from lab.runtimes.fakeroot import seccomp_filter
from lab.runtimes.job import Job, Mount
from lab.runtimes.tarballs import inside
from lab.system.files import remove_tree
from lab.targets.architectures import ARCHITECTURES, BY_ELF_MACHINE

Locate = Callable[[Path], str]

DOCTOR_HINT = "`lab doctor` checks this machine."
NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_TOP, _ROOT = "/stage/top", "/stage/root"  # /stage must be a tmpfs where `enter` starts.
_ARCH_FILE = "/lab/arch"
_USER_FILES = {
    "/etc/passwd": "root:x:0:0::/root:/bin/bash\nlab:x:1000:1000::/home/lab:/bin/bash\n"
    "nobody:x:65534:65534::/:\n",
    "/etc/group": "root:x:0:\nlab:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost lab\n::1 localhost\n",
}


def binfmt_rule(arch: str, interpreter: str) -> str:
    """Return a rule for 64-bit executables and PIEs of `arch`, but for the lab's own (marked in byte 15)."""
    facts = ARCHITECTURES[arch]
    data = b"\x01" if facts.endian == "little" else b"\x02"
    magic = b"\x7fELF\x02" + data + b"\x01" + bytes(9)
    magic += (2).to_bytes(2, facts.endian) + facts.elf_machine.to_bytes(2, facts.endian)
    mask = b"\xff" * 7 + bytes(8) + b"\xff" + (0xFFFE).to_bytes(2, facts.endian) + b"\xff\xff"
    escaped = ["".join(f"\\x{byte:02x}" for byte in part) for part in (magic, mask)]
    return f":lab:M::{escaped[0]}:{escaped[1]}:{interpreter}:PF"


def binfmt_method() -> str:
    """Return how foreign programs reach QEMU: `kernel`, `ptrace`, or `auto` for the first that works."""
    method, methods = os.environ.get("LAB_BINFMT") or "auto", ("auto", "kernel", "ptrace")
    if method not in methods:
        raise UsageError(unknown("LAB_BINFMT", method, methods))
    return method


def work_folder(mount: Mount) -> Path | None:
    """Return the mount's work folder, which overlayfs needs empty and on the changes' file system."""
    return mount.changes.with_name(f"{mount.changes.name}.work") if mount.changes and mount.layers else None


@contextmanager
def work_folders(job: Job) -> Iterator[None]:
    with ExitStack() as stack:
        for work in filter(None, map(work_folder, (job.root, *job.mounts))):
            work.mkdir()
            stack.callback(remove_tree, work)
        yield


def operations(job: Job, libexec: Path, arch: str, locate: Locate) -> Iterator[str]:
    """Yield the operations that set up `job`. `locate` maps a folder to its path where `enter` starts."""
    mounts = (Mount("/lab/libexec", (libexec,)), *job.mounts)
    mount_points = ("/proc", "/dev", "/sys/devices/system/cpu", "/lab/binfmt", "/lab/run")
    for name in (*mount_points, *(mount.where for mount in mounts)):
        yield from ("dir", _TOP + name)
    for name, text in added_files(job).items():
        yield from ("file", _TOP + name, text)
    for name in NETWORK_FILES if job.network else ():
        yield from ("copy", name, _TOP + name)
    yield from ("dir", _ROOT)
    yield from _overlay(_ROOT, job.root, locate, (_TOP,))
    for mount in mounts:
        yield from _mount(mount, locate)
    yield from ("bind", "/proc", f"{_ROOT}/proc", "bind", "/dev", f"{_ROOT}/dev")
    # Where the lab runs as root, the kernel would let a job write these even without capabilities.
    for name in ("sys", "sysrq-trigger", "irq", "bus"):
        yield from ("cover", f"{_ROOT}/proc/{name}")
    yield from ("mount", "tmpfs", f"{_ROOT}/lab/run", "size=64m")
    if job.cpu_files:
        # Past the overlay, so that their times tell whether they were read.
        yield from ("bind", f"{_TOP}/lab/cpuinfo", f"{_ROOT}/proc/cpuinfo")
        yield from ("bind", f"{_TOP}/sys/devices/system/cpu", f"{_ROOT}/sys/devices/system/cpu")
        yield from ("try-bind", f"{_TOP}/lab/abi", f"{_ROOT}/proc/sys/abi")
    else:
        yield from ("bind", "/sys/devices/system/cpu", f"{_ROOT}/sys/devices/system/cpu")
    if job.strays and job.strays.refuse:
        yield from ("try-bind", _ROOT + _ARCH_FILE, f"{_ROOT}/proc/sys/kernel/arch")
    yield from _binfmt(job)
    yield from ("root", _ROOT, "cd", job.cwd)
    yield from ("filter", seccomp_filter(arch).hex()) if job.root.changes else ("user",)
    yield from process_settings(job)


def process_settings(job: Job) -> Iterator[str]:
    yield from ("limits", str(job.max_memory or 0), str(job.max_processes))
    if job.cpus:
        yield from ("cpus", str(job.cpus))
    if job.sample_memory:
        yield "sample"
    if strays := job.strays:
        yield from (
            "strays",
            str(ARCHITECTURES[strays.arch].elf_machine),
            "refuse" if strays.refuse else "note",
        )
        for folder in strays.spared:
            yield from ("strays-in", f"!{folder}")
        # `enter` names a program that is only in memory by the last two.
        for folder in (*(f"{folder}/" for folder in strays.folders), "/dev/", "/unknown"):
            yield from ("strays-in", folder)
    if job.tells_requests and job.emulation:
        yield from ("requests", str(ARCHITECTURES[job.emulation.arch].ptrace_call))
    for path in job.submodules:
        yield from ("submodule", path)
    for folder in job.lifts:
        yield from ("lift", folder)
    if job.tells_lookups:
        yield "aloud"
    if job.tells_writes:
        yield "writes"
    for name, value in job.env.items():
        yield from ("env", f"{name}={value}")


def command(job: Job) -> tuple[str, ...]:
    return ("--", "/bin/bash", "-eo", "pipefail", "-c", job.script)


@lru_cache(maxsize=64)
def _system_accounts(layers: tuple[Path, ...], path: str) -> str:
    """Return the image's own users or groups, such as `games`, to which a package may give its files."""
    places = (inside(layer, path) for layer in layers)
    file = next((place for place in places if place.is_file()), None)
    lines = file.read_text(errors="replace").splitlines() if file else []
    return "".join(f"{line}\n" for line in lines if re.match(r"[^:]+:[^:]*:[1-9]\d{0,2}:", line))


def added_files(job: Job) -> dict[str, str]:
    files = {} if job.root.changes else dict(_USER_FILES)
    for path in ("/etc/passwd", "/etc/group") if files else ():
        files[path] += _system_accounts(job.root.layers, path)
    if emulation := job.emulation:
        kind = "cpuinfo/" if job.cpu_files and emulation.arch == "aarch64" else ""  # See programs.sh.
        lines = (f"{emulation.folder}/{kind}qemu-{emulation.arch}", "-cpu", emulation.cpu, *emulation.options)
        logging = ("-d", "unimp", "-D", "/dev/null") if job.tells_requests else ()  # See facts.c.
        files["/lab/emulator"] = "\n".join([*lines, *logging])
    if job.strays and job.strays.refuse:
        files[_ARCH_FILE] = f"{job.strays.arch}\n"
    if job.cpu_files:
        files["/lab/cpuinfo"] = job.cpu_files.cpuinfo
        if bits := job.cpu_files.sve_bits:
            files["/lab/abi/sve_default_vector_length"] = f"{bits // 8}\n"
        files |= {f"/sys/devices/system/cpu/{name}": text for name, text in job.cpu_files.sysfs.items()}
    return files | dict(job.files)


def _mount(mount: Mount, locate: Locate) -> Iterator[str]:
    where = _ROOT + mount.where
    if not mount.layers and mount.changes:
        yield from ("bind", locate(mount.changes), where)
    elif len(mount.layers) == 1 and not mount.changes:
        yield from ("bind", locate(mount.layers[0]), where, "protect", where)
    else:
        yield from _overlay(where, mount, locate)


def _overlay(where: str, mount: Mount, locate: Locate, above: tuple[str, ...] = ()) -> Iterator[str]:
    options = "userxattr,lowerdir=" + ":".join([*above, *map(locate, mount.layers)])
    if (work := work_folder(mount)) and mount.changes:
        # Without `volatile`, unmounting flushes the whole disk.
        parent = locate(mount.changes.parent)
        options += f",volatile,upperdir={parent}/{mount.changes.name},workdir={parent}/{work.name}"
    yield from ("mount", "overlay", where, options)


def _binfmt(job: Job) -> Iterator[str]:
    """Yield the words that give a job its own binfmt table.

    Even an empty one keeps the machine's emulators out.
    """
    table = f"{_ROOT}/lab/binfmt"
    if job.emulation:
        rule = binfmt_rule(job.emulation.arch, f"{_ROOT}/lab/libexec/exec")
        elf_machine = ARCHITECTURES[job.emulation.arch].elf_machine
        yield from ("emulate", binfmt_method(), table, rule, str(elf_machine))
    else:
        yield from ("try-mount", "binfmt_misc", table, "")
    # The table lasts only while it is mounted, so it stays, out of the job's reach.
    yield from ("mount", "tmpfs", table, "size=4k", "protect", table)


def read_report(report: str, job: Job, stopped: Stopped | None, seconds: float) -> Exit | None:
    """Return the Exit in a report. None if the report is cut short, which is never the command's doing."""
    said: dict[str, list[str]] = defaultdict(list)
    for line in report.split("\n"):
        word, _, rest = line.partition(" ")
        said[word].append(rest)
    if errors := said["error"]:
        raise LabError(f"the job could not be set up: {errors[0]}", hint=DOCTOR_HINT)
    for limit, _, amount in (text.partition(" ") for text in said["limit"]):
        stopped = (
            Stopped("memory", int(amount)) if limit == "memory" else Stopped("processes", job.max_processes)
        )
    so_far = Exit(
        status=137,
        stopped=stopped,
        seconds=seconds,
        rss=tuple((float(time), int(size)) for time, size in map(str.split, said["rss"])),
        strays=tuple(map(_stray, said["stray"])),
        requests=frozenset(said["request"]),
        sought=tuple(dict.fromkeys(said["sought"])),
        wanted_network=bool(said["unreachable"]) and not job.network,
        asked=frozenset(
            what for what, word in (("cpu", "cpu-files"), ("length", "length-file")) if said[word]
        ),
        wrote=tuple(map(os.path.normpath, said["wrote"])),
        lifted=tuple(said["lifted"]),
        least_free=min(map(int, said["free"]), default=None),
    )
    if not said["end"]:
        return so_far if stopped else None
    wait_status, elapsed, peak, emulated = said["end"][0].split()
    code = os.waitstatus_to_exitcode(int(wait_status))
    return replace(
        so_far,
        status=code if code >= 0 else 128 - code,
        signal=signal_name(-code) if code < 0 and not stopped else None,
        seconds=float(elapsed),
        peak_rss=int(peak),
        used_emulator=emulated == "1",
    )


def _stray(text: str) -> Stray:
    machine, is_host_tool, path = text.split(" ", 2)
    return Stray(path, BY_ELF_MACHINE.get(int(machine), "another architecture"), is_host_tool == "1")


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"SIG{number}")
