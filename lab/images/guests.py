"""What a VM is made of: QEMU, a Debian kernel, and the lab's programs and a shell for its architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.images.image import PATH, Image
from lab.images.installer import quoted, script
from lab.images.store import LIBEXEC, Announce, Images, libexec_sources
from lab.runtimes.job import Job, Mount, Runtime
from lab.runtimes.machine import BOARDS, BootFiles
from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES


@dataclass(eq=False)
class Guests:
    """Makes and caches the files that VMs need."""

    cache: Cache
    images: Images
    runtime: Callable[[], Runtime]
    announce: Announce
    _stand_ins: dict[tuple[tuple[Path, ...], str], tuple[Path, ...]] = field(default_factory=dict)

    def boot_files(self, arch: str, page_size: int) -> BootFiles:
        board, tools = BOARDS[arch], self.images.tools(arch)
        package = board.kernels[page_size]
        kernel = self.kernel(arch, package, self.images.tools()) if package else self._built_kernel(tools)
        key = digest(tools.digest, kernel.name, libexec_sources())
        boot = self.cache.entry("tools", key, partial(self._assemble, tools, kernel))
        qemu = self.images.tools(packages=(board.package,))
        return BootFiles(qemu.layers, kernel / "vmlinuz", boot / "initrd", boot / "libexec")

    def kernel(self, arch: str, package: str, image: Image) -> Path:
        env = {"KERNEL": package, "DEBIAN_ARCH": ARCHITECTURES[arch].debian}
        env["EMULATED"] = image.platform.root if arch != image.platform.root else ""
        return self._produced(f"fetch the kernel {package}", "kernel.sh", image, env)

    def _built_kernel(self, tools: Image) -> Path:
        label = "build a kernel with 64 KiB pages (once; it takes minutes)"
        env = {"EMULATED": tools.platform.root if tools.platform.is_cross else ""}
        return self._produced(label, "kernel-64k.sh", tools, env)

    def stand_ins(self, layers: tuple[Path, ...], arch: str) -> tuple[Path, ...]:
        """Return layers to put on top of `layers`, so that the shell and common tools are of `arch`."""
        if (layers, arch) not in self._stand_ins:
            image = self.images.made_of(layers)
            needed = image and image.platform.root != arch and image.definition.suite
            self._stand_ins[layers, arch] = self._make_stand_ins(image, arch) if image and needed else ()
        return self._stand_ins[layers, arch]

    def _make_stand_ins(self, image: Image, arch: str) -> tuple[Path, ...]:
        # Python is left alone if it has to load extensions that the scenario installed for the machine.
        pattern = f"usr/**/*-packages/**/*.cpython-*-{image.platform.root}-*.so"
        keep = any(any(layer.glob(pattern)) for layer in image.layers[:-1])
        env = {"DEBIAN_ARCH": ARCHITECTURES[arch].debian, "TRIPLET": ARCHITECTURES[arch].triplet}
        env["KEEP_PYTHON"] = "1" if keep else ""
        return (self._produced(f"fetch a shell and tools for {arch}", "stand-ins.sh", image, env) / "root",)

    def _produced(self, label: str, name: str, image: Image, env: dict[str, str]) -> Path:
        text = script("unpack.sh", name)

        def make(folder: Path) -> None:
            with self.announce(label):
                if (log := self.images.installer.produce(text, image, folder, env, {})) is not None:
                    raise LabError(f"can't {label}:{quoted(log)}")

        return self.cache.entry("images", digest(image.digest, text, env), make, about=f"a layer: {label}")

    def _assemble(self, tools: Image, kernel: Path, folder: Path) -> None:
        log = bytearray()
        with self.cache.scratch() as scratch:
            inputs = (Mount("/lab/in", (LIBEXEC,)), Mount("/lab/kernel", (kernel,)))
            job = Job(
                script="source /lab/in/build-guest.sh",
                root=Mount("/", tools.layers),
                mounts=(*inputs, Mount("/tmp", changes=scratch), Mount("/out", changes=folder)),
                env={"PATH": PATH, "CC": f"{ARCHITECTURES[tools.arch].triplet}-gcc"},
            )
            if not self.runtime().run(job, log.extend).ok:
                raise LabError(f"can't build the VM's programs:{quoted(log.decode(errors='replace'))}")
