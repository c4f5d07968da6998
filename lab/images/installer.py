"""Run a script as an image's administrator, with this site's way to Debian and PyPI."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lab.cache.store import Cache
from lab.config import mirrors
from lab.images.definition import Definition
from lab.images.image import Image
from lab.runtimes.job import Emulation, Job, Mount, Runtime
from lab.targets.architectures import ARCHITECTURES

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def script(*names: str) -> str:
    return "".join((Path(__file__).with_name("scripts") / name).read_text() for name in names)


def tail(log: str) -> str:
    return "\n".join(log.strip().splitlines()[-12:])


def sources_line(definition: Definition, keyrings: Sequence[str] = ()) -> str:
    """Without `keyrings`, apt trusts the keys of the image that it runs in."""
    options = f"[signed-by={','.join(keyrings)}] " if keyrings else ""
    return f"deb {options}{definition.mirror or mirrors.debian_mirror()} {definition.suite} main"


def environment(own: Mapping[str, str]) -> dict[str, str]:
    fixed = {"LC_ALL": "C.UTF-8", "APT_CONFIG": "/lab/site/apt.conf", "PIP_CERT": mirrors.CERTIFICATES}
    return {"PATH": PATH, "HOME": "/tmp"} | fixed | mirrors.download_environment() | dict(own)


@contextmanager
def site_folder(cache: Cache, definition: Definition | None, files: Mapping[str, str]) -> Iterator[Path]:
    """For /lab/site. It is there only during an install, so that no password in it stays in the image."""
    certificates = mirrors.certificates()
    made = {"certificates.crt": certificates.read_text(errors="replace") if certificates else "", **files}
    settings = {"Acquire::https::CaInfo": mirrors.CERTIFICATES} if certificates else {}
    if definition:
        settings |= {"Dir::State::Lists": "/tmp/lists", "Dir::Cache": "/tmp"}
    if definition and definition.suite:
        settings["Dir::Etc::SourceList"] = "/lab/site/sources.list"
        made["sources.list"] = sources_line(definition) + "\n"
    made["apt.conf"] = mirrors.apt_settings() + "".join(
        f'{name} "{value}";\n' for name, value in settings.items()
    )
    with cache.scratch() as folder:
        for name, text in made.items():
            (folder / name).write_text(text)
        yield folder


class Installer:
    """Each method returns None if the script passed, and else what it printed."""

    def __init__(self, cache: Cache, runtime: Callable[[], Runtime]) -> None:
        self._cache = cache
        self._runtime = runtime

    def install(
        self,
        text: str,
        image: Image,
        changes: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
        mounts: Sequence[Mount] = (),
        emulate: str | None = None,
    ) -> str | None:
        with site_folder(self._cache, image.definition, files) as folder, self._cache.scratch() as scratch:
            (scratch / "tmp").mkdir()
            job = Job(
                script=text,
                root=Mount("/", image.layers, changes),
                mounts=(Mount("/tmp", changes=scratch / "tmp"), Mount("/lab/site", (folder,)), *mounts),
                env=environment({**image.env, **env}),
            )
            return self._run(job, emulate or image.own_arch)

    def produce(
        self,
        text: str,
        image: Image,
        out: Path,
        env: Mapping[str, str],
        files: Mapping[str, str],
        emulate: str | None = None,
        inputs: Sequence[Mount] = (),
    ) -> str | None:
        """Keep only what the script writes to /out."""
        with self._cache.scratch() as scratch:
            (scratch / "root").mkdir()
            return self.install(
                text, image, scratch / "root", env, files, [Mount("/out", changes=out), *inputs], emulate
            )

    def run_as_written(
        self, text: str, root: Path, arch: str, changes: Path, env: Mapping[str, str], cwd: str
    ) -> str | None:
        """For a Dockerfile, whose steps expect to find /tmp and apt's lists where they left them."""
        with site_folder(self._cache, None, {}) as folder:
            mounts = (Mount("/lab/site", (folder,)),)
            job = Job(
                script=text, root=Mount("/", (root,), changes), mounts=mounts, env=environment(env), cwd=cwd
            )
            return self._run(job, arch)

    def _run(self, job: Job, arch: str) -> str | None:
        runtime, said = self._runtime(), bytearray()
        emulation = None if arch == runtime.arch else Emulation(arch, ARCHITECTURES[arch].build_cpu)
        exit = runtime.run(replace(job, emulation=emulation, network=True, timeout=4 * 3600), said.extend)
        return None if exit.ok else said.decode(errors="replace") or exit.reason
