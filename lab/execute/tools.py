"""Run the lab's own scripts, once for all cells and runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.execute.faults import Faults
from lab.execute.view import keep_plain, writable
from lab.images.image import Image
from lab.images.store import Images
from lab.runtimes.job import Emulation, Job, Mount, Runtime
from lab.system.digests import digest, tree_digest
from lab.system.memo import Memo
from lab.targets.architectures import ARCHITECTURES
from lab.toolchains import environment


def build_emulation(image: Image) -> Emulation | None:
    """Return the emulation for a job that belongs to no one target, but may start the image's programs."""
    if not image.platform.is_foreign:
        return None
    return Emulation(image.arch, ARCHITECTURES[image.arch].build_cpu)


def input_mounts(inputs: Mapping[str, Path]) -> tuple[Mount, ...]:
    return tuple(Mount(f"/lab/in/{name}", (folder,)) for name, folder in inputs.items())


@dataclass(frozen=True)
class Tools:
    """Makes the lab's own programs and tables, such as the probe and the `ulp` meter."""

    cache: Cache
    images: Images
    runtime: Runtime
    faults: Faults
    memo: Memo

    def image(self, arch: str | None = None) -> Image:
        """Return the image that the lab builds its own programs for `arch` in."""
        return self.memo.get(("tools", arch), lambda: self.images.tools(arch))

    def compilers_for(self, image: Image) -> Image:
        """Return the lab's own image with a compiler for the programs that are to run in `image`."""
        return self.memo.get(("compilers", image.layers), lambda: self.images.compilers_for(image))

    def made_once(self, name: str, script: str, inputs: Mapping[str, Path], image: Image) -> Path:
        """Run `script` unless the cache has its result, and return the folder that was its `$OUT`."""

        def make(folder: Path) -> None:
            (folder / "out").mkdir()
            env, output = environment.variables(image, {}, None, 0), bytearray()
            with self.cache.scratch() as scratch:
                job = Job(
                    script=script,
                    root=Mount("/", image.layers),
                    mounts=(
                        *writable({"/build": ()}, scratch),
                        Mount("/out", changes=folder / "out"),
                        *input_mounts(inputs),
                    ),
                    files=environment.toolchain_files(image, env),
                    env=env,
                    cwd="/build",
                    emulation=build_emulation(image),
                    timeout=24 * 3600,
                )
                exit = self.runtime.run(job, output.extend)
            if not exit.ok:
                cause = (
                    self.faults.find(image) or output[-1000:].decode(errors="replace").strip() or exit.reason
                )
                raise LabError(f"the lab's own {name} failed: {cause}")
            keep_plain(folder / "out")

        key = digest(
            script, {label: self._contents(folder) for label, folder in inputs.items()}, image.digest
        )
        return self.memo.get(("tool", key), lambda: self.cache.entry("made", key, make)) / "out"

    def _contents(self, folder: Path) -> str:
        return folder.parent.name if folder.parents[1] == self.cache.root / "made" else tree_digest(folder)
