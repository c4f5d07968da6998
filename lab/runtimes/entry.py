"""Turn a job into operations for `libexec/enter.c`, and its report into an Exit."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.errors import LabError, UsageError, unknown
from lab.results.exit import Exit, Stopped
from lab.runtimes.fakeroot import seccomp_filter
from lab.runtimes.job import Job, Mount
from lab.runtimes.tarballs import inside
from lab.system.files import remove_tree
from lab.targets.architectures import ARCHITECTURES

Locate = Callable[[Path], str]

DOCTOR_HINT = "`lab doctor` checks this machine."
NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts")
_TOP, _ROOT = "/stage/top", "/stage/root"  # /stage must be a tmpfs where `enter` starts.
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
        yield from ("bind", f"{_ROOT}/lab/cpuinfo", f"{_ROOT}/proc/cpuinfo")
    else:
        yield from ("bind", "/sys/devices/system/cpu", f"{_ROOT}/sys/devices/system/cpu")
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
    for name, value in job.env.items():
        yield from ("env", f"{name}={value}")


def command(job: Job) -> tuple[str, ...]:
    return ("--", "/bin/bash", "-eo", "pipefail", "-c", job.script)


def _system_accounts(job: Job, path: str) -> str:
    """Return the image's own users or groups, such as `games`, to which a package may give its files."""
    places = (inside(layer, path) for layer in job.root.layers)
    file = next((place for place in places if place.is_file()), None)
    lines = file.read_text(errors="replace").splitlines() if file else []
    return "".join(f"{line}\n" for line in lines if re.match(r"[^:]+:[^:]*:[1-9]\d{0,2}:", line))


def added_files(job: Job) -> dict[str, str]:
    files = {} if job.root.changes else dict(_USER_FILES)
    for path in ("/etc/passwd", "/etc/group") if files else ():
        files[path] += _system_accounts(job, path)
    if emulation := job.emulation:
        kind = "cpuinfo/" if job.cpu_files and emulation.arch == "aarch64" else ""  # See programs.sh.
        lines = (f"/lab/libexec/{kind}qemu-{emulation.arch}", "-cpu", emulation.cpu, *emulation.options)
        files["/lab/emulator"] = "\n".join(lines)
    if job.cpu_files:
        files["/lab/cpuinfo"] = job.cpu_files.cpuinfo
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
    """A private table, even an empty one, also keeps the machine's own emulators out of the job."""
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
    samples: list[tuple[float, int]] = []
    for line in report.splitlines():
        word, _, rest = line.partition(" ")
        if word == "error":
            raise LabError(f"the job could not be set up: {rest}", hint=DOCTOR_HINT)
        if word == "rss":
            samples.append((float(rest.split()[0]), int(rest.split()[1])))
        elif word == "limit" and rest.startswith("memory"):
            stopped = Stopped("memory", int(rest.split()[1]))
        elif word == "limit":
            stopped = Stopped("processes", job.max_processes)
        elif word == "end":
            wait_status, elapsed, peak, emulated = rest.split()
            code = os.waitstatus_to_exitcode(int(wait_status))
            return Exit(
                status=code if code >= 0 else 128 - code,
                signal=signal_name(-code) if code < 0 and not stopped else None,
                stopped=stopped,
                seconds=float(elapsed),
                peak_rss=int(peak),
                rss=tuple(samples),
                used_emulator=emulated == "1",
            )
    return Exit(status=137, stopped=stopped, seconds=seconds, rss=tuple(samples)) if stopped else None


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"SIG{number}")
