"""Build each layer of an image once, and find it again."""

import json
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from lab.cache.sharing import share_copies
from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.images import bootstrap, host_tools, oci
from lab.images.definition import TOOLS_IMAGE, Definition, load_definition
from lab.images.dockerfile import parse
from lab.images.image import PATH, Image, ImageRequest, pinned_to, read_packages
from lab.images.installer import Installer
from lab.images.layer import Layer
from lab.images.layers import environment_layers, host_tools_layer, stages
from lab.images.stages import StageBuilder
from lab.images.toolchain_layers import toolchain_layers
from lab.images.toolchains import Family
from lab.results.model import ImageInfo
from lab.runtimes import tarballs
from lab.runtimes.job import BootstrapJob, Mount, Runtime
from lab.runtimes.sandbox import Sandbox
from lab.system.digests import digest, file_digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.platform import Platform

Announce = Callable[[str], AbstractContextManager[object]]

LIBEXEC = Path(__file__).parents[1] / "runtimes" / "libexec"


@dataclass(eq=False)
class Images:
    """Builds images and libexec, or finds them in the cache."""

    cache: Cache
    runtime: Callable[[], Runtime]
    announce: Announce
    twins: host_tools.Twins
    families: tuple[Family, ...]
    other_machine: str | None = None
    """The architecture of the host that they are for, if it is another. They are then made under QEMU."""

    def __post_init__(self) -> None:
        self._libexec: Path | None = None
        self._by_layers: dict[tuple[Path, ...], Image] = {}
        self.installer = Installer(self.cache, self.runtime)

    def get(self, request: ImageRequest) -> Image:
        def obtain(key: str, make: Callable[[Path], None], about: str) -> Path:
            return self.cache.entry("images", key, make, verify=False, about=about)

        image = self._stack(request, obtain)
        assert image is not None
        _check_cross_compiler(image)
        self._by_layers[image.layers] = image
        return image

    def as_recorded(self, request: ImageRequest, recorded: Iterable[ImageInfo]) -> Image:
        """Return the image with the `recorded` package versions, for a replay, if they can still be had."""
        image = self.get(request)
        alike = [one for one in recorded if (one.name, one.arch) == (image.name, image.arch)]
        if alike and all(one.digest != image.digest for one in alike):
            # The replay goes on, and names each version that differs.
            with suppress(LabError, UsageError):
                nearest = min(alike, key=lambda one: len(one.packages.items() ^ image.packages.items()))
                return self.get(pinned_to(request, image, nearest.packages))
        return image

    def for_machine(self, arch: str) -> "Images":
        own = arch == self.runtime().arch
        return replace(self, other_machine=None if own else arch)

    def cached(self, request: ImageRequest) -> Image | None:
        return self._stack(request, lambda key, *_: self.cache.find("images", key, verify=False))

    def made_of(self, folders: tuple[Path, ...]) -> Image | None:
        return self._by_layers.get(folders)

    def tools(self, arch: str | None = None, packages: tuple[str, ...] = ()) -> Image:
        """Return the image that the lab builds its own programs in."""
        platform = Platform.of(self.machine, arch or self.machine)
        return self.get(ImageRequest(definition=self._tools_definition, platform=platform, packages=packages))

    def compilers_for(self, image: Image) -> Image:
        """Return `tools` for the architecture of `image`. A hybrid root spares the cross layer."""
        if image.platform.has_foreign_twins and image.definition == self._tools_definition:
            return self.get(ImageRequest(definition=image.definition, platform=image.platform))
        return self.tools(image.arch)

    def libexec(self) -> Path:
        """Return the folder of the lab's static programs and emulators, which work in any image."""
        if self._libexec is None:
            tools = self.tools()
            key = digest(tools.digest, libexec_sources())
            self._libexec = self.cache.entry("tools", key, partial(self._build_libexec, tools))
        return self._libexec

    @cached_property
    def _tools_definition(self) -> Definition:
        return load_definition(TOOLS_IMAGE)

    @property
    def machine(self) -> str:
        return self.other_machine or self.runtime().arch

    @cached_property
    def _bootstrapper(self) -> Runtime:
        """The runtime for bootstrap jobs. The sandbox spares an engine the import of a whole image."""
        if isinstance(self.runtime(), Sandbox):
            return self.runtime()
        sandbox = Sandbox(self.cache, self.libexec)
        return sandbox if sandbox.arch == self.runtime().arch and not sandbox.problem else self.runtime()

    def _stack(
        self, request: ImageRequest, obtain: Callable[[str, Callable[[Path], None], str], Path | None]
    ) -> Image | None:
        definition, platform = request.definition, request.platform
        if platform.is_hybrid and not definition.suite:
            raise UsageError(
                f"`build_mode: hybrid` needs an image with a Debian `suite`, and {definition.title} has none",
                hint="Set `build_mode` to cross or emulated.",
            )
        debian = (definition.suite, definition.mirror, definition.packages, definition.first_tools)
        key = digest(*([definition.base] if definition.base else debian), platform.root, platform.build)
        about = f"{definition.title} for {platform.root}"
        if (entry := obtain(key, partial(self._build_base, definition, platform.root), about)) is None:
            return None
        env = self._read(entry, "env") if definition.base else {}
        image = self._with_entry(Image(definition=definition, platform=platform, env=env), entry)
        if not image.has("/bin/bash", follow=True):
            raise UsageError(f"{image.name} has no /bin/bash", hint="Steps and checks are run by bash.")
        twins: dict[str, str] = {}
        seen: dict[str, str] = {}

        def add_twins(_: ImageRequest, image: Image) -> Layer | None:
            seen.update(fresh := dict(image.packages.items() - seen.items()))
            wanted = host_tools.wanted(fresh, platform, self.twins) if platform.is_hybrid else {}
            twins.update(new := dict(wanted.items() - twins.items()))
            return (
                host_tools_layer(new, platform, self.twins, host_tools.among(image.packages)) if new else None
            )

        def layers() -> Iterator[Layer | None]:
            # Host tools come first, so that they speed up each later install.
            for stage in (add_twins, *(one for each in stages() for one in (each, add_twins))):
                yield stage(request, image)
            yield from environment_layers(request, image)
            yield from toolchain_layers(request, self.families, lambda: image)

        for layer in filter(None, layers()):
            below = (platform.root, platform.build) if layer.stands_alone else (entry.name, image.digest)
            key = digest(*below, layer.script, layer.env, layer.files)
            if (
                entry := obtain(key, partial(self._build_layer, image, layer), f"a layer: {layer.label}")
            ) is None:
                return None
            image = self._with_entry(image, entry)
        links_conda = any(name.endswith(":target") for name in request.conda)
        image = replace(image, compiler=request.compiler, second_compiler=request.second_compiler)
        return replace(image, conda_python=request.conda_python, links_conda=links_conda)

    def _with_entry(self, image: Image, entry: Path) -> Image:
        packages = {**image.packages, **self._read(entry, "packages")}
        return replace(image, entries=(entry, *image.entries), packages=packages)

    def _read(self, entry: Path, name: str) -> dict[str, str]:
        try:
            return dict(json.loads((entry / f"{name}.json").read_bytes()))
        except (OSError, ValueError):
            self.cache.discard(entry)
            raise LabError("a cached image was damaged, and has been removed", hint="Run again.") from None

    def _build_base(self, definition: Definition, arch: str, folder: Path) -> None:
        if isinstance(self._bootstrapper, Sandbox):
            self._bootstrapper.check()
        here = self.runtime().arch
        if definition.suite and arch != here and self.runtime().name == "apptainer":
            raise LabError(
                f"Apptainer can't make Debian for {arch}, which takes mounts of its own",
                hint="Leave `build_mode` at cross, or name a docker:// image.",
            )
        tools = self.for_machine(here).tools() if definition.suite and arch != here else None
        packages = (*definition.packages, *(definition.first_tools if arch == self.machine else ()))
        debian = bootstrap.Bootstrap(definition, packages, arch, folder, self.cache)
        with self.announce(f"build the image {definition.title} for {arch} (once; it takes minutes)"):
            if definition.base:
                (folder / "env.json").write_text(json.dumps(self._unpack(definition, arch, folder / "root")))
            elif tools:
                with self.cache.scratch() as scratch:
                    # Unpacking and the packages' scripts would take four times as long under QEMU.
                    installers = dict.fromkeys(host_tools.INSTALLERS.split(), "")
                    layer = host_tools_layer(installers, Platform.of(here, arch, "hybrid"), self.twins, ())
                    self.for_machine(here)._made_beside(definition, layer, scratch)
                    debian.emulated(tools, self.installer, scratch / host_tools.HOST[1:])
            elif (
                method := bootstrap.method(in_sandbox=self._bootstrapper.name == "sandbox")
            ) == "mmdebstrap":
                debian.with_mmdebstrap()
            elif method == "mirror":
                debian.from_mirror(self._bootstrapper)
            else:
                debian.from_registry(self._bootstrapper)
        (folder / "packages.json").write_text(json.dumps(read_packages(folder / "root")))

    def _unpack(self, definition: Definition, arch: str, root: Path) -> dict[str, str]:
        title, cache = definition.title, self.cache
        if "@sha256:" not in title:
            raise LabError(f"the image {title} has not been pinned")
        if definition.archive is None:
            return oci.pull(title, title, arch, root, cache)
        if (stored := cache.find("inputs", definition.archive)) is None:
            hint = "Replay it from its whole bundle."
            raise LabError(f"the run does not hold the image {title}", hint=hint)
        if definition.dockerfile is None:
            return oci.pull(stored / "data", title, arch, root, cache)

        def pull(name: str, folder: Path) -> dict[str, str]:
            reference = dict(definition.parents)[name]
            return oci.pull(reference, reference, arch, folder, cache)

        with cache.scratch() as context, cache.scratch() as scratch, (stored / "data").open("rb") as stream:
            tarballs.unpack(stream, context)
            dockerfile = parse(definition.dockerfile, title.rpartition("@")[0])
            tree = StageBuilder(dockerfile, context, arch, pull, self.installer, cache, scratch).build()
            tree.root.rename(root)
        return tree.env

    def _build_libexec(self, tools: Image, folder: Path) -> None:
        script, env = "source /lab/in/build.sh", {"PATH": PATH}
        if self.other_machine:
            log = self.installer.produce(script, tools, folder, env, {}, None, [Mount("/lab/in", (LIBEXEC,))])
        else:
            inputs = {"/lab/in": LIBEXEC}
            job = BootstrapJob(script=script, root=tools.layers[0], env=env, inputs=inputs, out=folder)
            log = self._bootstrapper.run_bootstrap(job)
        if log is not None:
            raise LabError(f"can't build the lab's tools: {log}", hint="`lab doctor` checks this machine.")

    def _build_layer(self, below: Image, layer: Layer, folder: Path) -> None:
        # Manuals are left out, and some packages' scripts expect their folder.
        (folder / ("root/usr/share/man/man1" if below.definition.suite else "root")).mkdir(parents=True)
        root, emulate = folder / "root", below.arch if layer.emulate else None
        if layer.arrange:
            versions = self._made_beside(below.definition, layer, root, emulate)
        else:
            with self.announce(layer.label):
                log = self.installer.install(layer.script, below, root, layer.env, layer.files, (), emulate)
                if log is not None:
                    raise layer.error(log)
            versions = read_packages(root)
            share_copies(folder, self._most_alike(versions.items() - below.packages.items()))
        (folder / "packages.json").write_text(json.dumps(versions))

    def _most_alike(self, added: Set[tuple[str, str]]) -> list[Path]:
        """Return the layer in the cache that added most of the same packages, if there is one."""
        found = []
        for file in (self.cache.root / "images").glob("*/packages.json"):
            with suppress(OSError, ValueError):
                theirs = json.loads(file.read_bytes()).items()
                # A layer lists the packages of those below it too, and is younger.
                found.append((len(added & theirs), -file.stat().st_mtime, file.parent.name))
        entry = self.cache.find("images", max(found)[2], verify=False) if found and max(found)[0] else None
        return [entry] if entry else []

    def _made_beside(
        self, definition: Definition, layer: Layer, root: Path, emulate: str | None = None
    ) -> dict[str, str]:
        """Make `layer` in `root` from the lab's own image, with the mirror of `definition`."""
        assert layer.arrange
        request = ImageRequest(
            definition=self._tools_definition,
            platform=Platform.of(self.machine, emulate or self.machine),
            pip=layer.needs,
            conda_python=layer.python,
            conda=(f"python={layer.python}", "pip") if emulate else (),
        )
        tools = self.get(request)
        with self.announce(layer.label), self.cache.scratch() as out:
            place = replace(tools, definition=definition)
            log = self.installer.produce(layer.script, place, out, layer.env, layer.files, emulate)
            if log is not None:
                raise layer.error(log)
            return layer.arrange(out, root)


def libexec_sources() -> list[str]:
    return [file_digest(path) for path in sorted(LIBEXEC.iterdir())]


def _check_cross_compiler(image: Image) -> None:
    compiler = f"{ARCHITECTURES[image.arch].triplet}-gcc"
    folders = image.env.get("PATH", PATH).split(":")
    if image.platform.is_cross and not any(image.has(f"{folder}/{compiler}") for folder in folders):
        raise UsageError(
            f"the image {image.name} has no cross compiler for {image.arch} ({compiler})",
            hint="Set `build_mode: emulated` to run its own compiler in QEMU, or add one under `packages`.",
        )
