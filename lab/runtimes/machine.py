"""One running VM: QEMU in the sandbox, with a channel to each agent that `libexec/init.c` starts."""

import fcntl
import os
import queue
import re
import selectors
import shlex
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lab.errors import Interrupted, LabError
from lab.runtimes.agent import Agent
from lab.runtimes.job import Job, Mount
from lab.runtimes.sandbox import Sandbox

KVM = "/dev/kvm"

_GET_API_VERSION = 0xAE00
_TIME_TO_BOOT = 600.0
_KEPT_CONSOLE = 1 << 14


@dataclass(frozen=True, kw_only=True)
class Board:
    """QEMU's Debian package and machine options for one architecture, and its kernels."""

    package: str
    options: tuple[str, ...]
    console: str
    kernels: Mapping[int, str | None]
    """Debian's package for each page size, or None where the lab builds the kernel."""


BOARDS = {
    "aarch64": Board(
        package="qemu-system-arm",
        options=("-machine", "virt,gic-version=max"),
        console="ttyAMA0",
        kernels={4096: "linux-image-arm64", 16384: "linux-image-arm64-16k", 65536: None},
    ),
    "x86_64": Board(
        package="qemu-system-x86",
        options=("-machine", "q35"),
        console="ttyS0",
        kernels={4096: "linux-image-amd64"},
    ),
}


@dataclass(frozen=True)
class BootFiles:
    """The files that a VM boots from."""

    qemu: tuple[Path, ...]
    """The layers of an image that has qemu-system."""
    kernel: Path
    initrd: Path
    libexec: Path


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """A VM's CPU, memory and ports."""

    arch: str
    cpu: str | None
    """QEMU's `-cpu` option; None for the machine's own, by KVM."""
    sve_bits: int | None
    cpus: int
    memory: int
    ports: int
    """The most jobs at once."""


def has_kvm() -> bool:
    with suppress(OSError), open(KVM, "r+b", buffering=0) as device:
        return fcntl.ioctl(device, _GET_API_VERSION) == 12
    return False


def _command(hardware: Hardware, files: BootFiles, ports: list[int]) -> list[str]:
    board = BOARDS[hardware.arch]
    # The default length is a setting of user mode's. Here it is the kernel's, which init.c sets.
    cpu = [part for part in (hardware.cpu or "host").split(",") if "-default-vector" not in part]
    # With mitigations, an emulated kernel spends its time flushing what does not exist.
    line = f"console={board.console} quiet panic=-1 cryptomgr.notests lab_ports={len(ports)}"
    line += " mitigations=off" if hardware.cpu else ""
    line += f" lab_sve={hardware.sve_bits // 8}" if hardware.sve_bits else ""
    words = [f"qemu-system-{hardware.arch}", *board.options, "-accel", "tcg" if hardware.cpu else "kvm"]
    words += ["-cpu", ",".join(cpu), "-smp", str(hardware.cpus), "-m", f"{hardware.memory >> 20}M"]
    words += ["-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-append", line]
    words += [
        "-kernel",
        f"/host{files.kernel.resolve()}",
        "-initrd",
        f"/host{files.initrd.resolve()}",
    ]
    words += ["-netdev", "user,id=net", "-device", "virtio-net-pci,netdev=net,romfile="]
    for tag in ("kept", "live"):
        share = f"local,path=/host,mount_tag={tag},security_model=none,multidevs=remap,readonly=on"
        words += ["-virtfs", share]
    words += ["-device", f"virtio-serial-pci,max_ports={len(ports) + 1}"]
    for fd in ports:
        words += ["-chardev", f"socket,id=port{fd},fd={fd}", "-device", f"virtserialport,chardev=port{fd}"]
    return words


class _Port:
    """The channel to one agent, through a virtio serial port."""

    def __init__(self, machine: "Machine") -> None:
        self._machine = machine
        self._ours, self.theirs = socket.socketpair()

    def read(self) -> bytes:
        return self._ours.recv(1 << 18)

    def write(self, data: bytes) -> None:
        self._ours.sendall(data)

    def close(self) -> None:
        with suppress(OSError):
            self._ours.shutdown(socket.SHUT_RDWR)
        self._ours.close()

    def lost(self) -> LabError:
        return self._machine.failure()


class Machine:
    """A booted VM, which lends each job one of its agents."""

    def __init__(self, sandbox: Sandbox, files: BootFiles, hardware: Hardware, stop: threading.Event) -> None:
        self.boot_files, self.hardware, self._stop = files, hardware, stop
        self._console = bytearray()
        self._ending = threading.Event()
        ports = [_Port(self) for _ in range(hardware.ports)]
        self._agents = [Agent(port) for port in ports]
        self._idle: queue.LifoQueue[Agent] = queue.LifoQueue()
        # A thread of its own, since bubblewrap dies with the thread that started it.
        self._thread = threading.Thread(target=self._run_qemu, args=(sandbox, ports), daemon=True)
        self._thread.start()
        try:
            deadline = time.monotonic() + _TIME_TO_BOOT
            for agent in self._agents:
                while not agent.poll(0.1):
                    if stop.is_set():
                        raise Interrupted
                    if time.monotonic() > deadline:
                        raise self.failure(f"the VM did not boot in {_TIME_TO_BOOT:g} s")
                agent.become_owner_of("/scratch")
                self._idle.put(agent)
        except BaseException:
            self.close()
            raise

    def _run_qemu(self, sandbox: Sandbox, ports: list[_Port]) -> None:
        numbers = [port.theirs.fileno() for port in ports]
        job = Job(
            script='ulimit -n "$(ulimit -Hn)"; exec '
            + shlex.join(_command(self.hardware, self.boot_files, numbers)),
            root=Mount("/", self.boot_files.qemu),
            mounts=(Mount("/host", (Path("/"),)),),
            env={"PATH": "/usr/bin"},
            network=True,
        )
        devices = () if self.hardware.cpu else (KVM,)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            with sandbox.started(job, (), devices, numbers, **streams) as (child, report):
                for port in ports:
                    port.theirs.close()
                assert child.stdout is not None
                self._listen([child.stdout.fileno(), report])
        except (LabError, OSError) as error:
            self._console += str(error).encode()
        finally:
            for port in ports:
                port.theirs.close()

    def _listen(self, descriptors: list[int]) -> None:
        with selectors.DefaultSelector() as selector:
            for descriptor in descriptors:
                selector.register(descriptor, selectors.EVENT_READ)
            while selector.get_map() and not self._ending.is_set():
                for key, _ in selector.select(0.1):
                    if not (chunk := os.read(key.fd, 4096)):
                        selector.unregister(key.fd)
                    elif not chunk.startswith(b"end "):
                        self._console = (self._console + chunk)[-_KEPT_CONSOLE:]

    def failure(self, what: str = "the VM has stopped") -> LabError:
        self._thread.join(1)
        lines = self._console.decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if re.search(r"^(lab|qemu\S*|bwrap):|^error |Kernel panic", line)]
        return LabError(":\n".join([what, *filter(None, ["\n".join(causes[:3] or lines[-5:])])]))

    @contextmanager
    def agent(self) -> Iterator[Agent]:
        agent = None
        while agent is None:
            if self._stop.is_set():
                raise Interrupted
            if not self._agents:
                raise self.failure()
            with suppress(queue.Empty):
                agent = self._idle.get(timeout=0.1)
        try:
            yield agent
        finally:
            if agent.busy:
                self._agents.remove(agent)
                agent.close()
            else:
                self._idle.put(agent)

    def close(self) -> None:
        self._ending.set()
        self._thread.join()
        for agent in list(self._agents):
            agent.close()
