"""Checks in a full VM, one for each target: a real kernel, with its own page size and view of the CPU.

Builds and the lab's own tools stay in the sandbox. The VM reads the job's folders from this machine, and
keeps what the job writes in memory until the job ends.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from lab.cache.store import Cache
from lab.config.fields import parse_size
from lab.errors import LabError, UsageError
from lab.results.exit import Exit
from lab.runtimes.agent import Agent
from lab.runtimes.copies import with_copied_changes
from lab.runtimes.job import BootstrapJob, Emulation, Job, Sink
from lab.runtimes.machine import BOARDS, BootFiles, Hardware, Machine, has_kvm
from lab.runtimes.remote import Launch, with_layers
from lab.runtimes.sandbox import Sandbox
from lab.system.memo import Memo
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import is_exactly
from lab.targets.model import Observed, Target

_WITHOUT_16K = ("cortex-a35", "cortex-a53", "cortex-a57", "cortex-a72", "a64fx")
_MOST_EMULATED_CPUS = 8
_MOST_CPUS = 255
_NEARLY_FULL = 4 << 20


class GuestSupplier(Protocol):
    """Provides a VM's boot files, and a shell of its architecture. `images.guests` implements it."""

    def boot_files(self, arch: str, page_size: int) -> BootFiles: ...

    def stand_ins(self, layers: tuple[Path, ...], arch: str) -> tuple[Path, ...]: ...


def _memory() -> int:
    if not (setting := os.environ.get("LAB_VM_MEMORY")):
        return min(4 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    try:
        size = int(parse_size(setting))
    except ValueError as error:
        raise UsageError(f"LAB_VM_MEMORY: {error}") from None
    if size < 256 << 20:
        raise UsageError(f"LAB_VM_MEMORY: `{setting}` is too little to boot; write it like 8G")
    return size


@dataclass(eq=False)
class Vm:
    """Runs each target's checks in a VM that is booted at first use, and all else in the sandbox."""

    cache: Cache
    sandbox: Sandbox
    supplier: GuestSupplier
    announce: Callable[[str], AbstractContextManager[object]]
    name = "vm"

    def __post_init__(self) -> None:
        self._memory = _memory()
        self._by_target = Memo()
        self._machines: list[Machine] = []
        self.arch = self.sandbox.arch

    def machine(self) -> Observed:
        return self.sandbox.machine()

    def emulator(self) -> str:
        return self.sandbox.emulator()  # Both come from one Debian source package.

    def run_bootstrap(self, job: BootstrapJob) -> str | None:
        return self.sandbox.run_bootstrap(job)

    def close(self) -> None:
        for machine in self._machines:
            machine.close()

    def refusal(self, target: Target) -> str | None:
        if target.arch not in BOARDS:
            return f"the lab has VMs for {' and '.join(BOARDS)} only"
        size = self._page_size(target)
        if size not in (sizes := BOARDS[target.arch].kernels):
            return (
                f"the lab's {target.arch} kernels have pages of {' or '.join(f'{n >> 10}k' for n in sizes)}"
            )
        if size == 16384 and (model := (target.qemu or "").partition(",")[0]) in _WITHOUT_16K:
            return f"a {model} has no 16k pages"
        if (target.cpus or 1) > _MOST_CPUS:
            return f"a VM has at most {_MOST_CPUS} CPUs"
        if self._is_own(target) and not has_kvm():
            example = ARCHITECTURES[target.arch].default_target
            return f"a VM of the machine's own CPU needs /dev/kvm; name an emulated one, such as {example}"
        return None

    def run(self, job: Job, output: Sink, stdout: Sink | None = None) -> Exit:
        if not self._belongs_in_vm(job):
            return self.sandbox.run(job, output, stdout)
        with self._launch(job) as launch:
            kills = _oom_kills(launch.agent)
            exit = launch.run(output, stdout)
            if not exit.ok and not exit.stopped:
                full = launch.agent.free_space("/scratch") < _NEARLY_FULL
                if full or _oom_kills(launch.agent) > kills:
                    raise LabError("the VM ran out of memory", hint="Give it more, as in LAB_VM_MEMORY=8G.")
            return exit

    def interact(self, job: Job) -> int:
        if "/lab/debug" in job.files:
            raise LabError("--gdb needs QEMU's user mode, and this target runs in a VM")
        if not self._belongs_in_vm(job):
            return self.sandbox.interact(job)
        with self._launch(job) as launch:
            return launch.interact()

    def _is_own(self, target: Target) -> bool:
        return is_exactly(target, self.machine())

    def _page_size(self, target: Target) -> int:
        return target.page_size or (self.machine().page_size if self._is_own(target) else 4096)

    def _belongs_in_vm(self, job: Job) -> bool:
        """Return whether `job` runs on its target's CPU, unlike a native tool beside an emulated target."""
        if job.target is None or self._is_own(job.target) != (job.emulation is None):
            return False
        if job.emulation and job.emulation.options:
            raise LabError(
                "`expect_isa` needs QEMU's user mode, and this target runs in a VM",
                hint="Run this check with --runtime sandbox, on a target with no `page_size`.",
            )
        return True

    def _boot(self, target: Target) -> Machine:
        if refusal := self.refusal(target):
            raise LabError(f"{target.name} can't run in a VM: {refusal}")
        boot_files = self.supplier.boot_files(target.arch, self._page_size(target))
        own, cores = self._is_own(target), len(os.sched_getaffinity(0))
        hardware = Hardware(
            arch=target.arch,
            cpu=None if own else target.qemu,
            sve_bits=target.sve_bits,
            cpus=target.cpus or min(cores, _MOST_CPUS if own else _MOST_EMULATED_CPUS),
            memory=self._memory,
            ports=min(30, cores + 4),
        )
        with self.announce(f"boot a VM for {target.name}"):
            self._machines.append(machine := Machine(self.sandbox, boot_files, hardware, self.cache.stop))
        return machine

    @contextmanager
    def _launch(self, job: Job) -> Iterator[Launch]:
        assert job.target is not None
        arch, machine = job.target.arch, self._by_target.get(job.target, partial(self._boot, job.target))
        watch = ("watch", str(ARCHITECTURES[arch].elf_machine)) if job.emulation else ()
        layers = (*self.supplier.stand_ins(job.root.layers, arch), *job.root.layers)
        job = replace(
            job,
            root=replace(job.root, layers=layers),
            # Here it is the machine's programs that are foreign: a compiler, say, or a generator.
            emulation=None if arch == self.arch else Emulation(self.arch, ARCHITECTURES[self.arch].build_cpu),
            cpu_files=None if job.cpus in (None, machine.hardware.cpus) else job.cpu_files,
        )

        def place(folder: Path) -> str:
            return f"{'/kept' if self.cache.seal_of(folder) else '/live'}{folder.resolve()}"

        with (
            machine.agent() as agent,
            with_copied_changes(agent, with_layers(job, place), "/scratch", self.cache) as remote,
        ):
            yield Launch(agent, remote, place(machine.boot_files.libexec), arch, self.cache.stop, watch)


def _oom_kills(agent: Agent) -> int:
    found = re.search(r"^oom_kill (\d+)", agent.read("/proc/vmstat"), re.MULTILINE)
    return int(found[1]) if found else 0
