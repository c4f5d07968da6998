"""What a VM is made of: QEMU, a Debian kernel, and the lab's programs and a shell for its architecture."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.images.image import Image
from lab.images.installer import PATH, script, tail
from lab.images.store import LIBEXEC, Announce, Images, libexec_sources
from lab.runtimes.job import Job, Mount, Runtime
from lab.runtimes.machine import BOARDS, Parts
from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES


class Guests:
    def __init__(
        self, cache: Cache, images: Images, runtime: Callable[[], Runtime], announce: Announce
    ) -> None:
        self._cache = cache
        self._images = images
        self._runtime = runtime
        self._announce = announce
        self._stand_ins: dict[tuple[tuple[Path, ...], str], tuple[Path, ...]] = {}

    def parts(self, arch: str, page_size: int) -> Parts:
        board, tools = BOARDS[arch], self._images.tools(arch)
        kernel = self.kernel(arch, board.kernels[page_size], self._images.tools())
        key = digest(tools.digest, kernel.name, libexec_sources())
        boot = self._cache.entry("tools", key, partial(self._assemble, tools, kernel))
        qemu = self._images.tools(packages=(board.package,))
        return Parts(qemu.layers, kernel / "vmlinuz", boot / "initrd", boot / "libexec")

    def kernel(self, arch: str, package: str, image: Image) -> Path:
        env = {"KERNEL": package, "DEBIAN_ARCH": ARCHITECTURES[arch].debian}
        env["EMULATED"] = image.own_arch if arch != image.own_arch else ""
        return self._produced(f"fetch the kernel {package}", "kernel.sh", image, env)

    def stand_ins(self, layers: tuple[Path, ...], arch: str) -> tuple[Path, ...]:
        """Layers to put on top, so that the image's shell and common tools are programs of `arch`."""
        if (layers, arch) not in self._stand_ins:
            image = self._images.made_of(layers)
            needed = image and image.own_arch != arch and image.definition.suite
            self._stand_ins[layers, arch] = self._make_stand_ins(image, arch) if image and needed else ()
        return self._stand_ins[layers, arch]

    def _make_stand_ins(self, image: Image, arch: str) -> tuple[Path, ...]:
        # Python is left alone if it has to load extensions that the scenario installed for the machine.
        pattern = f"usr/**/*-packages/**/*.cpython-*-{image.own_arch}-*.so"
        keep = any(any(layer.glob(pattern)) for layer in image.layers[:-1])
        env = {"DEBIAN_ARCH": ARCHITECTURES[arch].debian, "TRIPLET": ARCHITECTURES[arch].triplet}
        env["KEEP_PYTHON"] = "1" if keep else ""
        return (self._produced(f"fetch a shell and tools for {arch}", "stand-ins.sh", image, env) / "root",)

    def _produced(self, label: str, name: str, image: Image, env: dict[str, str]) -> Path:
        text = script("unpack.sh", name)

        def make(folder: Path) -> None:
            with self._announce(label):
                if (said := self._images.installer.produce(text, image, folder, env, {})) is not None:
                    raise LabError(f"can't {label}:\n{tail(said)}")

        return self._cache.entry("images", digest(image.digest, text, env), make)

    def _assemble(self, tools: Image, kernel: Path, folder: Path) -> None:
        said = bytearray()
        with self._cache.scratch() as scratch:
            inputs = (Mount("/lab/in", (LIBEXEC,)), Mount("/lab/kernel", (kernel,)))
            job = Job(
                script="source /lab/in/build-guest.sh",
                root=Mount("/", tools.layers),
                mounts=(*inputs, Mount("/tmp", changes=scratch), Mount("/out", changes=folder)),
                env={"PATH": PATH, "CC": f"{ARCHITECTURES[tools.arch].triplet}-gcc"},
            )
            if not self._runtime().run(job, said.extend).ok:
                raise LabError(f"can't build the VM's programs:\n{tail(said.decode(errors='replace'))}")
