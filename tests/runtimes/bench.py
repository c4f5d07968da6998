"""A runtime with the default image and a few small programs, driven job by job as the executor does."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.images.guests import Guests
from lab.images.store import Images
from lab.results.exit import Exit
from lab.runtimes.choice import Runtimes
from lab.runtimes.job import Emulation, Job, Mount
from lab.system.digests import digest, file_digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.choose import choose
from lab.targets.table import known_targets
from lab.toolchains.languages import FAMILIES, TWINS

ROOT = Path(__file__).parents[2]
SOURCES = [ROOT / "lab/targets/probe/probe.c", *sorted((ROOT / "tests/data/conformance").glob("*.c"))]


@dataclass
class Ran:
    exit: Exit
    output: str


class Bench:
    def __init__(self, runtime):
        self.cache = Cache(cache_root())
        self.images = Images(self.cache, lambda: self.runtimes.main, nullcontext, TWINS, FAMILIES)
        self.guests = Guests(self.cache, self.images, lambda: self.runtimes.main, nullcontext)
        self.runtimes = Runtimes(runtime, self.cache, self.images.libexec, self.guests, nullcontext)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.runtimes.close()
        self.cache.__exit__(*error)

    def cpu(self, target):
        return choose([target], known_targets(), self.runtimes.main.machine())[0]

    def programs(self, arch):
        def build(folder):
            compiler = f"{ARCHITECTURES[arch].triplet}-gcc"
            job = Job(
                script=f'for c in /in/*.c; do {compiler} -static -o "/out/$(basename "$c" .c)" "$c"; done;'
                f"{compiler} -o /out/dynamic-probe /in/probe.c",
                root=Mount("/", self.images.tools(arch).layers),
                mounts=(Mount("/out", changes=folder), Mount("/tmp", changes=self.cache.new_folder())),
                files={f"/in/{path.name}": path.read_text() for path in SOURCES},
                env={"PATH": "/usr/bin"},
            )
            said = bytearray()
            assert self.runtimes.main.run(job, said.extend).ok, said.decode()

        return self.cache.entry("tools", digest("conformance", arch, *map(file_digest, SOURCES)), build)

    def job(self, script, target="aarch64/sve256", *, mounts=(), **options):
        cpu = self.cpu(target)
        arch = cpu.target.arch
        settings = {
            "root": Mount("/", self.images.tools(arch).layers),
            "mounts": (Mount("/programs", (self.programs(arch),)), *mounts),
            "env": {"PATH": "/programs:/usr/bin"},
            "target": cpu.target,
            "emulation": Emulation(arch, cpu.target.qemu) if cpu.emulated else None,
            "timeout": 300,
        }
        return Job(script=script, **settings | options)

    def runtime(self, job):
        return self.runtimes.for_target(job.target)

    def run(self, script, target="aarch64/sve256", *, stdout=None, heard=None, **options):
        job, said = self.job(script, target, **options), bytearray()

        def hear(chunk):
            said.extend(chunk)
            if heard:
                heard(said)

        return Ran(self.runtime(job).run(job, hear, stdout), said.decode(errors="replace"))
