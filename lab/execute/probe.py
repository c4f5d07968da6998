"""Prove that a target's checks will run on the CPU that it names."""

import json
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from lab.errors import LabError
from lab.execute.tools import Tools, input_mounts
from lab.images.emulators import Emulators, folder_for
from lab.images.image import Image
from lab.results.progress import Progress
from lab.runtimes.choice import Runtimes
from lab.runtimes.job import CpuFiles, Emulation, Job, Mount, Runtime
from lab.system.cores import usable_cores
from lab.targets import cpuinfo
from lab.targets.choose import Cpu, mismatch
from lab.targets.model import Observed

_SOURCE = Path(__file__).parents[1] / "targets" / "probe"


@dataclass(frozen=True)
class Probed:
    """What the probe saw of a CPU, and the runtime that it ran in."""

    cpu: Cpu
    runtime: Runtime
    observed: Observed
    flags: str
    """The kernel's or QEMU's names for all of an Arm CPU's features."""
    qemu: Path | None
    """The cache entry of its emulator, unless that is the runtime's own."""

    @property
    def emulator(self) -> str | None:
        if self.qemu:
            return (self.qemu / "version").read_text().strip()
        return self.runtime.emulator() if self.cpu.emulated else None

    @property
    def problem(self) -> str | None:
        difference = mismatch(self.cpu, self.observed)
        return difference and f"the CPU is not {self.cpu.name}: {difference}"

    def cpu_files(self, count: int | None) -> CpuFiles | None:
        """Return the `/proc` and `/sys` files of `count` such CPUs, or None to keep the machine's."""
        if not self.cpu.emulated and count is None:
            return None
        return _cpu_files(self.observed, self.flags, count or usable_cores())


def on_cpu(job: Job, cpu: Cpu, qemu: Path | None) -> Job:
    """Return `job`, with its foreign programs run as `cpu` by the emulators in the cache entry `qemu`."""
    if not cpu.emulated:
        return replace(job, emulation=None)
    emulation = Emulation(cpu.target.arch, cpu.target.qemu or "")
    if not qemu:
        return replace(job, emulation=emulation)
    mount = Mount("/lab/qemu", (folder_for(cpu.target, qemu),))
    return replace(job, emulation=replace(emulation, folder=mount.where), mounts=(*job.mounts, mount))


@dataclass(frozen=True)
class Probes:
    """Runs the probe once on each CPU."""

    runtimes: Runtimes
    tools: Tools
    progress: Progress
    uses_backport: bool

    def get(self, cpu: Cpu, image: Image) -> Probed:
        key = ("probe", cpu.target, cpu.emulated, self.uses_backport)
        return self.tools.memo.get(key, lambda: self._announced(self._probe(cpu, image, self.qemu(cpu))))

    def is_user_mode(self, cpu: Cpu) -> bool:
        return cpu.emulated and self.runtimes.for_target(cpu.target).name != "vm"

    def qemu(self, cpu: Cpu) -> Path | None:
        """Return the cache entry of the emulator for `cpu`, unless that is the runtime's own."""
        if not (self.uses_backport and self.is_user_mode(cpu)):
            return None
        return self.tools.memo.get("backport", Emulators(self.tools.images).backport)

    def recorder(self, cpu: Cpu, image: Image) -> Path:
        """Return the folder of the emulator with the plugin. It is another program, so it is probed too."""
        entry = self.qemu_with_plugin(cpu.target.arch)
        if cpu.emulated:
            probe = partial(self._probe, cpu, image, entry)
            if problem := self.tools.memo.get(("probe", cpu.target, entry), probe).problem:
                raise LabError(problem)
        return folder_for(cpu.target, entry)

    def qemu_with_plugin(self, arch: str) -> Path:
        make = partial(Emulators(self.tools.images).with_plugin, arch)
        return self.tools.memo.get(("plugin", arch), make)

    def _probe(self, cpu: Cpu, image: Image, qemu: Path | None) -> Probed:
        tools = self.tools.compilers_for(image)
        program = self.tools.made_once(
            "probe", '$CC -O1 -static -o "$OUT/probe" /lab/in/source/probe.c', {"source": _SOURCE}, tools
        )
        runtime, output, printed = self.runtimes.for_target(cpu.target), bytearray(), bytearray()
        job = Job(
            # As a child with an empty environment: the hardest way in which a check can start a program.
            script="(exec -c /lab/in/probe/probe)",
            root=Mount("/", image.layers),
            mounts=input_mounts({"probe": program}),
            target=cpu.target,
            timeout=600,
        )
        exit = runtime.run(on_cpu(job, cpu, qemu), output.extend, printed.extend)
        if not exit.ok:
            cause = (
                self.tools.faults.find(image) or output.decode(errors="replace").strip()[-500:] or exit.reason
            )
            raise LabError(f"{cpu.name} can't be run here: {cause}")
        fields = json.loads(printed)
        features = cpu.target.known_among(tuple(fields["features"]))
        flags = fields.pop("flags", "")
        return Probed(cpu, runtime, Observed(**fields | {"features": features}), flags, qemu)

    def _announced(self, probed: Probed) -> Probed:
        cpu, features = probed.cpu, probed.observed.features
        if not probed.problem and (
            unlisted := [name for name in features if name not in cpu.target.features]
        ):
            self.progress.say(
                f"{cpu.name} also has {', '.join(unlisted)}. "
                "A selector sees only the target's own `features`."
            )
        return probed


@cache
def _cpu_files(observed: Observed, flags: str, count: int) -> CpuFiles:
    return CpuFiles(
        cpuinfo.cpuinfo(observed, flags, count), cpuinfo.sysfs(observed, count), observed.sve_bits
    )
