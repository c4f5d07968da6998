"""Checks in a full VM, one for each target: a real kernel, with its own page size and view of the CPU.

Builds and the lab's own tools stay in the sandbox. The VM reads the job's folders from this machine, and
keeps what the job writes in memory until the job ends.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from lab.cache.store import Cache
from lab.config.fields import parse_size
from lab.errors import LabError, UsageError
from lab.results.exit import Exit
from lab.runtimes.agent import Agent
from lab.runtimes.copies import changes_carried
from lab.runtimes.job import Bare, Emulation, Job, Sink
from lab.runtimes.machine import BOARDS, Hardware, Machine, Parts, has_kvm
from lab.runtimes.remote import Launch, with_layers
from lab.runtimes.sandbox import Sandbox
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import is_exactly
from lab.targets.model import Observed, Target

_WITHOUT_16K = ("cortex-a35", "cortex-a53", "cortex-a57", "cortex-a72", "a64fx")
_MOST_EMULATED_CPUS = 8
_MOST_CPUS = 255
_NEARLY_FULL = 4 << 20


class Supplier(Protocol):
    def parts(self, arch: str, page_size: int) -> Parts: ...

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


class Vm:
    name = "vm"

    def __init__(
        self,
        cache: Cache,
        sandbox: Sandbox,
        supplier: Supplier,
        announce: Callable[[str], AbstractContextManager[object]],
    ) -> None:
        self._cache = cache
        self._sandbox = sandbox
        self._supplier = supplier
        self._announce = announce
        self._memory = _memory()
        self._machines: dict[Target, Machine | LabError] = {}
        self._booting: dict[Target, threading.Lock] = {}
        self.arch = sandbox.arch

    def machine(self) -> Observed:
        return self._sandbox.machine()

    def emulator(self) -> str:
        return self._sandbox.emulator()  # Both come from one Debian source package.

    def bare(self, bare: Bare) -> str | None:
        return self._sandbox.bare(bare)

    def close(self) -> None:
        for machine in self._machines.values():
            if isinstance(machine, Machine):
                machine.close()

    def refusal(self, target: Target) -> str | None:
        if target.arch not in BOARDS:
            return f"the lab has VMs for {' and '.join(BOARDS)} only"
        size = self._page_size(target)
        if size not in (sizes := BOARDS[target.arch].kernels):
            return f"Debian's {target.arch} kernels have pages of {' or '.join(f'{n >> 10}k' for n in sizes)}"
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
            return self._sandbox.run(job, output, stdout)
        with self._launch(job) as launch:
            kills = _kills_for_memory(launch.agent)
            exit = launch.run(output, stdout)
            if not exit.ok and not exit.stopped:
                full = launch.agent.free_space("/scratch") < _NEARLY_FULL
                if full or _kills_for_memory(launch.agent) > kills:
                    raise LabError("the VM ran out of memory", hint="Give it more, as in LAB_VM_MEMORY=8G.")
            return exit

    def interact(self, job: Job) -> int:
        if "/lab/debug" in job.files:
            raise LabError("--gdb needs QEMU's user mode, and this target runs in a VM")
        if not self._belongs_in_vm(job):
            return self._sandbox.interact(job)
        with self._launch(job) as launch:
            return launch.interact()

    def _is_own(self, target: Target) -> bool:
        return is_exactly(target, self.machine())

    def _page_size(self, target: Target) -> int:
        return target.page_size or (self.machine().page_size if self._is_own(target) else 4096)

    def _belongs_in_vm(self, job: Job) -> bool:
        """Not a tool that runs on the machine's CPU beside an emulated target, nor the reverse."""
        if job.target is None or self._is_own(job.target) != (job.emulation is None):
            return False
        if job.emulation and job.emulation.options:
            raise LabError(
                "`expect_isa` needs QEMU's user mode, and this target runs in a VM",
                hint="Run this check with --runtime sandbox, on a target with no `page_size`.",
            )
        return True

    def booted(self, target: Target) -> Machine:
        with self._booting.setdefault(target, threading.Lock()):
            if target not in self._machines:
                try:
                    self._machines[target] = self._boot(target)
                except LabError as error:
                    self._machines[target] = error
        if isinstance(machine := self._machines[target], LabError):
            raise LabError(machine.message, hint=machine.hint)
        return machine

    def _boot(self, target: Target) -> Machine:
        if refusal := self.refusal(target):
            raise LabError(f"{target.name} can't run in a VM: {refusal}")
        parts, cores = (
            self._supplier.parts(target.arch, self._page_size(target)),
            len(os.sched_getaffinity(0)),
        )
        own = self._is_own(target)
        hardware = Hardware(
            arch=target.arch,
            cpu=None if own else target.qemu,
            sve_bits=target.sve_bits,
            cpus=target.cpus or min(cores, _MOST_CPUS if own else _MOST_EMULATED_CPUS),
            memory=self._memory,
            ports=min(30, cores + 4),
        )
        with self._announce(f"boot a VM for {target.name}"):
            return Machine(self._sandbox, parts, hardware, self._cache.stop)

    @contextmanager
    def _launch(self, job: Job) -> Iterator[Launch]:
        assert job.target is not None
        arch, machine = job.target.arch, self.booted(job.target)
        watch = ("watch", str(ARCHITECTURES[arch].elf_machine)) if job.emulation else ()
        job = replace(
            job,
            root=replace(
                job.root, layers=(*self._supplier.stand_ins(job.root.layers, arch), *job.root.layers)
            ),
            # Here it is the machine's programs that are foreign: a compiler, say, or a generator.
            emulation=None if arch == self.arch else Emulation(self.arch, ARCHITECTURES[self.arch].build_cpu),
            cpu_files=None if job.cpus in (None, machine.hardware.cpus) else job.cpu_files,
        )
        with launched(machine, job, self._cache, watch) as launch:
            yield launch


@contextmanager
def launched(machine: Machine, job: Job, cache: Cache, extra: tuple[str, ...] = ()) -> Iterator[Launch]:
    """The job as it is, with the VM for its machine."""

    def place(folder: Path) -> str:
        return f"{'/kept' if cache.seal_of(folder) else '/live'}{folder.resolve()}"

    with (
        machine.agent() as agent,
        changes_carried(agent, with_layers(job, place), "/scratch", cache) as there,
    ):
        yield Launch(agent, there, place(machine.parts.libexec), machine.hardware.arch, cache.stop, extra)


def _kills_for_memory(agent: Agent) -> int:
    found = re.search(r"^oom_kill (\d+)", agent.read("/proc/vmstat"), re.MULTILINE)
    return int(found[1]) if found else 0
